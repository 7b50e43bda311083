"""Scoring one video: what must be read from it, and the scores that those readings make."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Mapping
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, Literal

import numpy as np

from memtax.core.camera import Poses
from memtax.core.errors import InputError, MemtaxError
from memtax.core.protocol import Frame
from memtax.media.oddities import IS_A_CROP, Start
from memtax.media.read import Source, hdr_tag, name_of
from memtax.metrics.camera import Commanded
from memtax.metrics.camera.check import CameraWatcher
from memtax.metrics.camera.tracking import Motion
from memtax.metrics.checks import defects
from memtax.metrics.checks.lengths import length_warnings
from memtax.metrics.columns import CAMERA_COLUMNS, CYCLE_PHASES, GAIN, aligned_name
from memtax.metrics.engine.pairs import PairScorer, Prepared, mean_readings
from memtax.metrics.engine.pipeline import Indices, Readings, Reads
from memtax.metrics.engine.truth import Truth, TruthFacts, TruthScorer
from memtax.metrics.kernels.resize import resizer
from memtax.metrics.memory import GAIN_VERSION
from memtax.metrics.memory.alignment import overlap
from memtax.metrics.memory.closure import ClosureSearch
from memtax.metrics.memory.gain import GainWatcher
from memtax.metrics.memory.plan import RevisitPlan, plan_revisits
from memtax.metrics.metric import Metric, Watcher
from memtax.metrics.profiles import Size
from memtax.metrics.scores import METRICS, CameraCheck, PerFrame, Phase, Revisits, Scores
from memtax.metrics.settings import Scoring

_GLANCES = 32
"""How many frames are checked for defects where nothing else would convert them all."""
_NO_CLOSURE = "the commanded path does not end at its first pose, and there is no ground truth"


@dataclass(frozen=True, kw_only=True)
class Extra:
    """What to measure beside the metrics, and what that needs to know of the sample."""

    camera: bool = False
    gain: bool = False
    """The revisit gain and the aligned scores."""
    still: bool = False
    commanded: Commanded = Commanded()  # noqa: RUF009 (frozen)
    sample_poses: Poses | None = None
    """The sample's own path, where the method was commanded one that only comes near it."""
    context: tuple[Source, Poses] | None = None
    """The frames that the model was given, which end with its input, and their poses."""
    input_image: Frame | None = None
    """What frame 0 should show, for a video that is not compared with it."""
    asked_frames: int | None = None
    """The length that the model was asked for, where another is accepted too."""
    given_size: Size | None = None
    """What the model's input was stretched to, if it was."""
    may_end_early: bool = False
    """Whether the video may be of the first part of its ground truth, which the user can then name."""


@dataclass(frozen=True)
class FramePairs:
    """Which frames of a video are compared with what."""

    whole: list[Indices]
    """A frame and its partner, for the video's own scores."""
    phases: Mapping[str, list[Indices]]
    closure_frame: int | None = None
    """The frame that is meant to show the first view again, if any."""
    closure_reference: Literal["input", "frame0"] | None = None
    """None where the partners are frames of a ground truth."""

    @property
    def closure_partner(self) -> int:
        """What the return should show: the first view, or the truth's own return, since a subject may have changed."""
        return next((partner for frame, partner in self.whole if frame == self.closure_frame), 0)


class _KeptFrames(Watcher):
    """Most are only searched, at a small size. So one is resized when it is scored, unless it is too large to keep."""

    def __init__(self, frames: Container[int], scoring: Scoring, size: Size) -> None:
        self.frames, self._size = frames, size
        self._resize = resizer(scoring.profile.filter, scoring.kernels)
        self.pictures: dict[int, Frame] = {}

    def see(self, index: int, frame: Frame) -> None:
        is_large = frame.shape[0] * frame.shape[1] > 2 * self._size[0] * self._size[1]
        self.pictures[index] = self._resize(frame, *self._size) if is_large else frame

    def resized(self, index: int) -> Frame:
        return self._resize(self.pictures[index], *self._size)


class _StartCheck(Watcher):
    """A watcher, so that no pair waits for it."""

    frames = (0,)

    def __init__(self, video: Source, given_size: Size | None, wanted: Callable[[], Start | None]) -> None:
        self._video, self._given_size, self._wanted = video, given_size, wanted

    def see(self, index: int, frame: Frame) -> None:
        wanted = self._wanted()
        start = Start(frame, hdr_tag(self._video) if wanted else None, given_size=self._given_size)
        self.warnings, self.defects = defects.check_start(start, wanted)


class VideoScorer:
    """Its `reads` go through the pipeline, and then `scores` puts the result together."""

    def __init__(
        self, video: Source, frames: int, truth: Truth | None, comparison: FramePairs, scoring: Scoring, extra: Extra
    ) -> None:
        self._truth, self._comparison, self._scoring, self._extra = truth, comparison, scoring, extra
        self._plan = _plan_of(extra, frames, comparison.closure_frame) if extra.gain else RevisitPlan(frames, [])
        self._closure: ClosureSearch | None = None
        # Closure of a single frame has nothing to search.
        if extra.gain and comparison.closure_frame:
            self._closure = ClosureSearch(extra.commanded.poses, frames, comparison.closure_frame)
        self._gain: GainWatcher | None = None
        self._camera: CameraWatcher | None = None
        if extra.camera or self._closure or self._plan.revisits:
            is_closure, flow = bool(comparison.closure_reference), bool(self._plan.revisits)
            self._camera = CameraWatcher(frames, extra.commanded, closure=is_closure, flow=flow)
        spans = {name: range(pairs[0][0], pairs[-1][0] + 1) for name, pairs in comparison.phases.items()}
        self._kernels = {one: one.video_kernel(scoring, spans) for one in scoring.metrics if one.scope == "video"}
        self._truth_scorer: TruthScorer | None = None
        pairs = set(comparison.whole).union(*comparison.phases.values()) if truth else set()
        self.reads = Reads(video, frames, pairs, self._open)

    @property
    def keeps_frames(self) -> bool:
        return bool(self._closure or self._plan.revisits) or None in self._kernels.values()

    def _open(self, frame: Frame, truth_frame: Frame | None) -> None:
        reads, truth, extra, comparison = self.reads, self._truth, self._extra, self._comparison
        reads.size = _scoring_size(reads.video, (frame.shape[1], frame.shape[0]), self._scoring)
        self._lens = extra.commanded.lens_for(frame)

        def wanted_start() -> Start | None:
            if truth and truth_frame is not None:
                return truth.start(truth_frame)
            return None if extra.input_image is None else Start(extra.input_image, only_frame=True)

        kept = {0, *self._closure.frames} if self._closure else set()
        truths_kept = {comparison.closure_partner}
        if None in self._kernels.values():
            kept, truths_kept = kept | {*range(reads.frames)}, {0, *(partner for _, partner in comparison.whole)}
        elif not truth:
            kept |= {index for pair in comparison.whole for index in pair}
        self._kept, self._truths_kept = (_KeptFrames(one, self._scoring, reads.size) for one in (kept, truths_kept))
        every_frame = self._camera or not comparison.closure_reference
        step = 1 if every_frame else math.ceil(reads.frames / _GLANCES)
        self._thumbnails = defects.Thumbnails({*range(0, reads.frames, step), reads.frames - 1})
        self._start = _StartCheck(reads.video, extra.given_size, wanted_start)
        if self._plan.revisits:
            self._gain = self._gain_watcher(reads.frames)
        watchers = [self._start, self._thumbnails, self._kept, self._camera, self._gain, *self._kernels.values()]
        reads.watchers = [one for one in watchers if one is not None and not isinstance(one, str)]
        reads.truth_watchers = [self._truths_kept] if self.keeps_frames else []
        if truth and not comparison.closure_reference:
            views = self._gain_watcher(truth.frames) if self._plan.revisits else None
            track = extra.commanded if views or (extra.camera and extra.commanded.poses is None) else None
            self._truth_scorer = truth.scorer(reads.frames, reads.size)
            self._truth_scorer.join(reads, comparison.phases, still=extra.still, track=track, views=views)

    def _gain_watcher(self, frames: int) -> GainWatcher:
        context = self._extra.context
        return GainWatcher(self._plan, frames, self._extra.commanded, context and (context[0], len(context[1]) - 1))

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
                if isinstance(watcher, _KeptFrames):
                    watcher.pictures.clear()
            self._gain, self.reads.watchers, self.reads.truth_watchers = None, (), ()

    def _scores(self, scorer: PairScorer, pool: Executor) -> Scores:
        reads, comparison, scoring = self.reads, self._comparison, self._scoring
        whole, truth = comparison.whole, self._truth if self._truth_scorer else None
        own_pairs = [] if self._truth else whole
        # The pool prepares their frames while it works on the memory scores, so that no core waits.
        preparing = {frame: pool.submit(self._prepared, scorer, frame) for pair in own_pairs for frame in pair}
        facts = self._truth_scorer.facts() if self._truth_scorer else TruthFacts()
        memory_scores = self._memory_scores(scorer, pool, facts) if self._extra.gain else {}
        readings = _readings_of(own_pairs, preparing, scorer, pool) if own_pairs else reads.readings
        for (frame, _), reading in readings.items():
            for metric in scoring.pairwise:
                _require_number(reads.video, metric, reading[metric.name], f" at frame {frame}")

        numbers: dict[str, Any] = mean_readings([readings[pair] for pair in whole])
        nulls = {metric.name: why for metric, why in self._kernels.items() if isinstance(why, str)}
        if not whole:
            nulls |= {metric.name: _NO_CLOSURE for metric in scoring.pairwise}
        numbers |= pool.submit(self._video_values).result()
        camera = self._camera.check(facts.poses) if self._camera and self._extra.camera else None
        if camera and camera.errors:
            last = -1 if comparison.closure_frame is None else comparison.closure_frame
            numbers |= {"rot_err": round(fmean(camera.errors), 3), "return_err": camera.errors[last]}
        elif camera:
            nulls |= {column.name: _why_no_camera_error(camera, facts) for column in CAMERA_COLUMNS}
        numbers |= memory_scores

        columns: dict[str, Any] = {
            one.name: [readings[pair][one.name] for pair in whole] or None for one in scoring.pairwise
        }
        per_frame = PerFrame(
            frame=[frame for frame, _ in whole],
            reference_frame=[truth.file_indices[partner] if truth else partner for _, partner in whole],
            **columns,
        )
        phases = {
            name: Phase(first=pairs[0][0], last=pairs[-1][0], **mean_readings([readings[pair] for pair in pairs]))
            for name, pairs in comparison.phases.items()
        }
        numbers |= dict.fromkeys(nulls)
        checks = self._checks()
        checks["warnings"] += [one.caveat for one in scoring.metrics if one.caveat and one.name not in nulls]
        return Scores(
            **numbers,
            **checks,
            frames=reads.frames,
            comparison="closure" if comparison.closure_reference else "all",
            closure_reference=comparison.closure_reference,
            reference_frames=truth.file_frames if truth else None,
            capped_frames=(per_frame.psnr or []).count(scoring.profile.psnr_cap),
            size=reads.size,
            camera=camera,
            phases=phases,
            nulls=nulls,
            retraces=self._plan.retraces,
            still=facts.still,
            per_frame=per_frame,
        )

    def _prepared(self, scorer: PairScorer, frame: int) -> Prepared:
        return scorer.prepare(self._kept.pictures[frame], self.reads.size)

    def _video_values(self) -> dict[str, float]:
        values = {}
        for metric, kernel in self._kernels.items():
            if not isinstance(kernel, str):
                try:
                    value = kernel.value() if kernel else metric.score_video(*self._whole_videos())
                except MemtaxError as error:
                    value = error
                values[metric.name] = _require_number(self.reads.video, metric, value, "")
        return values

    def _whole_videos(self) -> tuple[Frame, Frame | None]:
        frames = np.stack([self._kept.resized(index) for index in range(self.reads.frames)])
        if not self._truth:
            return frames, None
        partners = self._truth_scorer.partners if self._truth_scorer else [0]
        return frames, np.stack([self._truths_kept.resized(partner) for partner in partners])

    def _checks(self) -> dict[str, Any]:
        """The fields of `Scores` that say whether the video is what it should be."""
        reads, own, truth = self.reads, self._thumbnails, self._truth_scorer
        truths = truth.thumbnails if truth else None
        warnings, found = defects.check_blank(own, truths, truth.partners if truth else ())
        warnings, found = self._start.warnings + warnings, self._start.defects + found
        poses = self._extra.commanded.poses
        told_to_stay = not truth and poses is not None and np.allclose(poses, poses[0], atol=0.05)
        if not told_to_stay and defects.stands_still(own, truths):
            found.append("no_motion")
        if self._gain:
            warnings += defects.check_bars(own)
        if truth and self._truth:
            warnings += length_warnings(reads.frames, self._truth.frames, self._extra.asked_frames)
        if truth and self._truth and self._extra.may_end_early:
            way_out = self._comparison.phases.get(CYCLE_PHASES[0], self._comparison.whole)
            warnings += defects.check_end(own, truth.thumbnails, way_out, self._truth.file_indices)
        cropped = any(warning.startswith(IS_A_CROP) for warning in warnings)
        return {"warnings": warnings, "defects": found, "cropped": cropped}

    def _memory_scores(self, scorer: PairScorer, pool: Executor, truth: TruthFacts) -> dict[str, Any]:
        """The fields of `Scores` that hold the gain and the aligned scores."""
        revisits, aligned = Revisits(version=GAIN_VERSION, reason=self._plan.reason), {}
        if self._camera:
            motion = self._camera.motion
            aligning = pool.submit(self._aligned_scores, scorer, motion)
            if self._gain:
                revisits = self._gain.revisits(motion, truth.outings, pool)
            aligned = aligning.result()
        gain = fmean(pair.gain for pair in revisits.pairs) if revisits.pairs else None
        return {GAIN: gain, "revisits": revisits, **aligned}

    def _aligned_scores(self, batched: PairScorer, motion: Motion) -> dict[str, Any]:
        """Overlaps come in every size, so they are not measured in batches."""
        if not self._closure:
            return {}
        reference = (self._truths_kept if self._truth else self._kept).resized(self._comparison.closure_partner)
        match = self._closure.search(reference, self._kept.pictures, motion, self._lens)
        earlier, later = overlap(reference, self._kept.resized(match.frame), match.alignment)
        values: dict[str, Any] = dict.fromkeys(metric.name for metric in self._scoring.pairwise)
        if min(earlier.shape[:2]) >= _smallest_side(self._scoring):
            values = mean_readings([batched.unbatched().score(later, earlier)])
        return {aligned_name(name): value for name, value in values.items() if name in METRICS} | {"aligned": match}


def _readings_of(
    pairs: list[Indices], preparing: Mapping[int, Future[Prepared]], scorer: PairScorer, pool: Executor
) -> Readings:
    """For closure against frame 0, where both frames of a pair are the video's own."""
    prepared = [(preparing[frame].result(), preparing[first].result()) for frame, first in pairs]
    return dict(zip(pairs, scorer.submit(pool, prepared).result(), strict=True))


def _plan_of(extra: Extra, frames: int, closure_frame: int | None) -> RevisitPlan:
    path = extra.commanded if extra.sample_poses is None else replace(extra.commanded, poses=extra.sample_poses)
    return plan_revisits(path, extra.context[1] if extra.context else None, frames, closure_frame)


def _why_no_camera_error(camera: CameraCheck, truth: TruthFacts) -> str:
    if not camera.measured_turns:
        return f"the camera could not be tracked. {camera.reason}"
    if truth.obstacle:
        return f"the sample has no poses, and its ground truth's camera could not be tracked. {truth.obstacle}"
    return "the sample has no poses"


def _smallest_side(scoring: Scoring) -> int:
    window = 1
    if "ssim" in scoring.names:
        window = {"uniform": 7, "gaussian": 11}.get(scoring.profile.ssim.rpartition("-")[2], 1)
    return max(window, *(metric.smallest_side for metric in scoring.metrics))


def _scoring_size(video: Source, own_size: Size, scoring: Scoring) -> Size:
    width, height = scoring.profile.size_for(*own_size)
    if min(width, height) < (smallest := _smallest_side(scoring)):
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
