"""Scoring one video: what must be read from it, and the scores that those readings make."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor, Future
from statistics import fmean
from typing import Any

from memtax.core.errors import InputError, MemtaxError
from memtax.core.protocol import Frame
from memtax.media.read import Source, name_of
from memtax.metrics.camera.check import CameraWatcher
from memtax.metrics.columns import CAMERA_COLUMNS, GAIN
from memtax.metrics.engine.comparison import FramePairs, Indices, VideoOptions
from memtax.metrics.engine.defects import DefectChecks
from memtax.metrics.engine.kept_frames import KeptFrames
from memtax.metrics.engine.memory import MemoryScorer
from memtax.metrics.engine.pairs import PairScorer, Prepared, mean_readings
from memtax.metrics.engine.pipeline import Readings, Reads
from memtax.metrics.engine.truth import Truth, TruthFacts, TruthScorer
from memtax.metrics.engine.whole_video import WholeVideoMetrics
from memtax.metrics.memory.gain import GainWatcher
from memtax.metrics.metric import Metric
from memtax.metrics.profiles import Size
from memtax.metrics.scores import CameraCheck, PerFrame, Phase, Scores
from memtax.metrics.settings import Scoring

_NO_CLOSURE = "the commanded path does not end at its first pose, and there is no ground truth"


class VideoScorer:
    """Its `reads` go through the pipeline, and then `scores` puts the result together."""

    def __init__(
        self,
        video: Source,
        frames: int,
        truth: Truth | None,
        comparison: FramePairs,
        scoring: Scoring,
        options: VideoOptions,
    ) -> None:
        self._truth, self._comparison, self._scoring, self._options = truth, comparison, scoring, options
        self._is_closure = comparison.closure_reference is not None
        self._memory = MemoryScorer(frames, comparison, scoring, options)
        self._camera: CameraWatcher | None = None
        if options.camera or self._memory.has_work:
            flow = bool(self._memory.plan.revisits)
            self._camera = CameraWatcher(frames, options.commanded, closure=self._is_closure, flow=flow)
        self._whole_video = WholeVideoMetrics(scoring, comparison)
        self._gain: GainWatcher | None = None
        self._truth_scorer: TruthScorer | None = None
        # Without a truth, both frames of a pair are the video's own, and they are measured at the end.
        pairs = set(comparison.whole).union(*comparison.phases.values()) if truth else set()
        self.reads = Reads(video, frames, pairs, self._open)

    @property
    def keeps_frames(self) -> bool:
        return self._memory.has_work or self._whole_video.needs_all_frames

    def _open(self, frame: Frame, truth_frame: Frame | None) -> None:
        reads, options = self.reads, self._options
        reads.size = _scoring_size(reads.video, (frame.shape[1], frame.shape[0]), self._scoring)
        self._lens = options.commanded.lens_for(frame)
        own_indices, truth_indices = self._frames_to_keep()
        self._kept = KeptFrames(own_indices, self._scoring, reads.size)
        self._truths_kept = KeptFrames(truth_indices, self._scoring, reads.size)
        every_frame = bool(self._camera) or not self._is_closure
        self._defects = DefectChecks(reads, options, self._truth, truth_frame, every_frame=every_frame)
        self._gain = self._memory.gain_watcher(reads.frames)

        watchers = [*self._defects.watchers, self._kept, self._camera, self._gain, *self._whole_video.watchers]
        reads.watchers = [watcher for watcher in watchers if watcher is not None]
        reads.truth_watchers = [self._truths_kept] if self.keeps_frames else []
        if self._truth and not self._is_closure:
            views = self._memory.gain_watcher(self._truth.frames)
            # Without poses, the truth's own camera is the command.
            tracks_the_truth = views or (options.camera and options.commanded.poses is None)
            track = options.commanded if tracks_the_truth else None
            self._truth_scorer = self._truth.scorer(reads.frames, reads.size)
            self._truth_scorer.join(reads, self._comparison.phases, still=options.still, track=track, views=views)

    def _frames_to_keep(self) -> tuple[set[int], set[int]]:
        """Of the video, and of its truth."""
        pairs, search = self._comparison.whole, self._memory.search
        own = {0, *search.frames} if search else set()
        if self._whole_video.needs_all_frames:
            return own | set(range(self.reads.frames)), {0, *(partner for _, partner in pairs)}
        if not self._truth:
            own |= {index for pair in pairs for index in pair}
        return own, {self._comparison.closure_partner}

    def scores(self, scorer: PairScorer, pool: Executor) -> Scores | MemtaxError:
        """This waits for work on the scorer's pool, so it must not run there."""
        try:
            if self.reads.error:
                raise self.reads.error
            return self._scores(scorer, pool)
        except MemtaxError as error:
            return error
        finally:
            for watcher in (*self.reads.watchers, *self.reads.truth_watchers):
                if isinstance(watcher, KeptFrames):
                    watcher.pictures.clear()
            self._gain, self.reads.watchers, self.reads.truth_watchers = None, (), ()

    def _scores(self, scorer: PairScorer, pool: Executor) -> Scores:
        reads, comparison, scoring = self.reads, self._comparison, self._scoring
        own_pairs = [] if self._truth else comparison.whole
        # The pool prepares their frames while it works on the memory scores, so that no core waits.
        preparing = {frame: pool.submit(self._prepared, scorer, frame) for pair in own_pairs for frame in pair}
        facts = self._truth_scorer.facts() if self._truth_scorer else TruthFacts()
        memory_scores = self._memory_scores(scorer, pool, facts) if self._options.gain else {}
        readings = _readings_of(own_pairs, preparing, scorer, pool) if own_pairs else reads.readings
        for (frame, _), reading in readings.items():
            for metric in scoring.pairwise:
                _require_number(reads.video, metric, reading[metric.name], f" at frame {frame}")

        numbers: dict[str, Any] = mean_readings([readings[pair] for pair in comparison.whole])
        numbers |= self._whole_video_scores(pool)
        nulls = dict(self._whole_video.nulls)
        if not comparison.whole:
            nulls |= {metric.name: _NO_CLOSURE for metric in scoring.pairwise}
        camera = self._camera.check(facts.poses) if self._camera and self._options.camera else None
        if camera and camera.errors:
            numbers |= _camera_errors(camera.errors, comparison.closure_frame)
        elif camera:
            nulls |= {column.name: _why_no_camera_error(camera, facts) for column in CAMERA_COLUMNS}
        numbers |= memory_scores | dict.fromkeys(nulls)

        findings = self._defects.findings(comparison, self._truth_scorer, has_gain=self._gain is not None)
        caveats = [metric.caveat for metric in scoring.metrics if metric.caveat and metric.name not in nulls]
        per_frame = self._per_frame(readings)
        return Scores(
            **numbers,
            warnings=findings.warnings + caveats,
            defects=findings.defects,
            cropped=findings.cropped,
            frames=reads.frames,
            comparison="closure" if self._is_closure else "all",
            closure_reference=comparison.closure_reference,
            reference_frames=self._truth.file_frames if self._truth and not self._is_closure else None,
            capped_frames=(per_frame.psnr or []).count(scoring.profile.psnr_cap),
            size=reads.size,
            camera=camera,
            phases={name: _phase(pairs, readings) for name, pairs in comparison.phases.items()},
            nulls=nulls,
            retraces=self._memory.plan.retraces,
            still=facts.still,
            per_frame=per_frame,
        )

    def _prepared(self, scorer: PairScorer, frame: int) -> Prepared:
        return scorer.prepare(self._kept.pictures[frame], self.reads.size)

    def _per_frame(self, readings: Readings) -> PerFrame:
        pairs = self._comparison.whole
        partners = [partner for _, partner in pairs]
        if self._truth and not self._is_closure:
            partners = [self._truth.file_indices[partner] for partner in partners]
        columns: dict[str, Any] = {
            metric.name: [readings[pair][metric.name] for pair in pairs] or None for metric in self._scoring.pairwise
        }
        return PerFrame(frame=[frame for frame, _ in pairs], reference_frame=partners, **columns)

    def _whole_video_scores(self, pool: Executor) -> dict[str, float]:
        partners: Sequence[int] = []
        if self._truth_scorer:
            partners = self._truth_scorer.partners
        elif self._truth:
            partners = [0]
        measuring = pool.submit(self._whole_video.values, self._kept, self.reads.frames, self._truths_kept, partners)
        values = measuring.result()
        return {metric.name: _require_number(self.reads.video, metric, values[metric], "") for metric in values}

    def _memory_scores(self, scorer: PairScorer, pool: Executor, truth: TruthFacts) -> dict[str, Any]:
        """The fields of `Scores` that hold the gain and the aligned scores."""
        motion = self._camera.motion if self._camera else None
        references = self._truths_kept if self._truth else self._kept
        aligning = pool.submit(self._memory.aligned_scores, self._kept, references, motion, self._lens, scorer)
        revisits = self._memory.revisits(self._gain, motion, truth, pool)
        gain = fmean(pair.gain for pair in revisits.pairs) if revisits.pairs else None
        return {GAIN: gain, "revisits": revisits, **aligning.result()}


def _readings_of(
    pairs: list[Indices], preparing: Mapping[int, Future[Prepared]], scorer: PairScorer, pool: Executor
) -> Readings:
    """For closure against frame 0, where both frames of a pair are the video's own."""
    prepared = [(preparing[frame].result(), preparing[first].result()) for frame, first in pairs]
    return dict(zip(pairs, scorer.submit(pool, prepared).result(), strict=True))


def _phase(pairs: list[Indices], readings: Readings) -> Phase:
    return Phase(first=pairs[0][0], last=pairs[-1][0], **mean_readings([readings[pair] for pair in pairs]))


def _camera_errors(errors: Sequence[float], closure_frame: int | None) -> dict[str, float]:
    return {"rot_err": round(fmean(errors), 3), "return_err": errors[-1 if closure_frame is None else closure_frame]}


def _why_no_camera_error(camera: CameraCheck, truth: TruthFacts) -> str:
    if not camera.measured_turns:
        return f"the camera could not be tracked. {camera.reason}"
    if truth.obstacle:
        return f"the sample has no poses, and its ground truth's camera could not be tracked. {truth.obstacle}"
    return "the sample has no poses"


def _scoring_size(video: Source, own_size: Size, scoring: Scoring) -> Size:
    width, height = scoring.profile.size_for(*own_size)
    if min(width, height) < (smallest := scoring.smallest_side):
        raise InputError(
            f"{name_of(video)}: profile {scoring.profile.name} would compare it at {width}×{height}, but these metrics "
            f"need at least {smallest} pixels a side. Use the memtax profile, or larger frames."
        )
    return width, height


def _require_number(video: Source, metric: Metric, value: float | MemtaxError, where: str) -> float:
    start = f"{name_of(video)}: {metric.title}"
    if isinstance(value, MemtaxError):
        raise MemtaxError(f"{start} failed{where}, so the video has no score: {value}.")
    if not math.isfinite(value):
        fix = "its weights and the device, and try the reference kernels" if metric.uses_torch else "its code"
        raise MemtaxError(f"{start} is {value}{where}, so the video has no score. Check {fix}.")
    return value
