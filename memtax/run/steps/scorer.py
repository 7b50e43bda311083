"""Measuring a case's video.

Imported videos of one sample are scored together, to read its ground truth once. A worker whose sample is in another's
hands scores a sample that nobody has begun, so the workers spread over the ground truths in any order of cases.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from memtax.config.schema import Config
from memtax.core.cpus import thread_share
from memtax.core.errors import InputError, MemtaxError
from memtax.core.files import Lock, WriteError
from memtax.core.progress import every_so_often
from memtax.core.views import is_same_place
from memtax.machine.devices import allotted_gpus
from memtax.machine.scoring_gpu import give_up, scoring_gpu
from memtax.media.echo import starts_with_context
from memtax.media.folders import INPUT_IMAGE
from memtax.media.images import write_image
from memtax.media.oddities import IS_A_CROP
from memtax.media.read import Source, count_frames
from memtax.metrics.camera import Commanded
from memtax.metrics.engine.comparison import VideoOptions
from memtax.metrics.kernels.libraries import empty_gpu_cache
from memtax.metrics.scores import Scores
from memtax.metrics.settings import Scoring
from memtax.run.context import Context
from memtax.run.keys import reference_digest, scored_inputs
from memtax.run.spec.case_spec import CaseSpec
from memtax.run.status import status
from memtax.run.steps.records import Measured, new_result, scoring_key
from memtax.store.digests import key_of
from memtax.store.layout import work_folder, write_record
from memtax.store.schema import Generation, Result

SCORING_GIB = 4
"""What a worker takes on a GPU, with CUDA's own share. On an H100, 1080p frames took 3.8."""


def _commanded(spec: CaseSpec) -> Commanded:
    poses, lens = spec.extras.poses, spec.extras.lens
    if not lens:
        return Commanded(poses)
    return Commanded(poses, lens.hfov, lens.vfov if spec.sample.has_vfov else None, spec.lens_is_a_guess)


def _options_of(spec: CaseSpec, config: Config) -> VideoOptions:
    sample, task = spec.sample, spec.sample.task
    options = VideoOptions(
        camera=config.camera_check,
        gain=config.revisit_gain,
        commanded=_commanded(spec),
        context=spec.extras.context,
        given_size=spec.method.table.size,
    )
    if spec.method.table.keys and spec.extras.poses is not None:
        options = replace(options, sample_poses=sample.trajectory())
    if not task.closure:
        options = replace(options, still=True)
        if not task.returns:
            may_end_early = spec.method.made_elsewhere and sample.can_be_cut
            options = replace(options, asked_frames=sample.frames, may_end_early=may_end_early)
    elif spec.input_image(config.closure_reference) is None:
        with suppress(InputError):
            options = replace(options, input_image=sample.input_frame())
    return options


def _closure_frame(spec: CaseSpec) -> int | None:
    """None for a sample with an image and a path of its own that does not end where it began."""
    task, poses = spec.sample.task, spec.extras.poses
    if task.returns or not task.image_only or poses is None:
        return task.closure_frame
    return task.closure_frame if is_same_place(poses[0], poses[task.closure_frame]) else None


def _refuse_the_truth_itself(spec: CaseSpec, video: Path) -> None:
    if spec.method.imported and not spec.sample.task.closure:
        truth = spec.sample.ground_truth()
        if video.samefile(truth if isinstance(truth, Path) else truth[0].parent):
            raise InputError(
                f"{video}: this is the ground truth of {spec.sample.id}, and not a model's video. "
                f"Set `videos` of [methods.{spec.method.name}] to the folder that holds the model's own."
            )


def _refuse_an_echo(spec: CaseSpec, video: Path, generation: Generation) -> None:
    """`trim_tail` or `length` has cut the wrong end of a video that starts with its context."""
    before = spec.sample.task.context - 1
    if 0 < before <= generation.trimmed_frames and starts_with_context(video, spec.sample.given_frames()):
        raise InputError(
            f"{video}: starts with its context, so frames that were asked for were dropped from its end. "
            f"Have {spec.method.name} leave out its first {before} frames, so that it starts with the input."
        )


@contextmanager
def _releasing(lock: Lock) -> Iterator[None]:
    try:
        yield
    finally:
        lock.release()


class Scorer:
    """One worker's scoring, for the cases that its run selected."""

    def __init__(
        self, context: Context, selected: Sequence[CaseSpec], worker: int, workers: int, session: Path | None = None
    ) -> None:
        """`session` is the folder that the workers of one run share."""
        self._context = context
        self._worker = worker
        self._session = session
        self._models_on_gpus = any(spec.method.gpus for spec in selected)
        self._groups: dict[tuple[str, str], list[CaseSpec]] = defaultdict(list)
        for spec in selected:
            if spec.method.made_elsewhere and not spec.sample.task.closure:
                self._groups[spec.suite, spec.sample.id].append(spec)
        self._untried = iter(self._groups.values() if session else ())
        # Where there are fewer passes to make than workers, those that have one can have the others' CPUs.
        self._workers = min(workers, len(selected) - sum(len(group) - 1 for group in self._groups.values()))

    def score(self, spec: CaseSpec, video: Path, generation: Generation | None, *, just_generated: bool) -> Result:
        if generation and spec.sample.task.closure:
            write_image(spec.folder / INPUT_IMAGE, spec.sample.input_frame())
        inputs = scored_inputs(spec, self._context, video, afresh=True)
        _refuse_the_truth_itself(spec, video)
        if generation:
            _refuse_an_echo(spec, video, generation)
        key = scoring_key(spec, self._context, inputs, generation.generation_key if generation else None)
        measured = self._measure(spec, video, key, just_generated=just_generated)
        if measured.scores.cropped:
            self._say_once_that_it_crops(spec, measured.scores)
        return new_result(spec, self._context, video, inputs, measured, generation)

    def _say_once_that_it_crops(self, spec: CaseSpec, scores: Scores) -> None:
        """At once, since the fix generates every video again."""
        if self._session:
            try:
                (self._session / "crops" / spec.method.name).mkdir(parents=True)
            except OSError:
                return
        warning = next(warning for warning in scores.warnings if warning.startswith(IS_A_CROP))
        self._context.say(f"WARNING: {spec.name}: {warning}")

    def _measure(self, spec: CaseSpec, video: Path, key: str, *, just_generated: bool) -> Measured:
        # While a method is generating, one worker waits on each GPU slot, and the others can have its CPUs.
        gpus = spec.method.gpus
        waiting = len(allotted_gpus()) // gpus if just_generated and gpus else 0
        scoring = replace(self._context.scoring, threads=thread_share(self._workers - waiting))
        frames = spec.frames(video)
        if spec.sample.task.closure:
            [measured] = self._pass(spec, [frames], scoring)
        else:
            measured = self._against_ground_truth(spec, frames, key, scoring)
        if isinstance(measured, MemtaxError):
            raise measured
        if frames is not video:
            echoed = spec.echoed_frames(video)
            surplus = {"echoed_frames": echoed, "trimmed_frames": count_frames(video) - echoed - measured.scores.frames}
            measured = measured.model_copy(update={"scores": measured.scores.model_copy(update=surplus)})
        return measured

    def _against_ground_truth(
        self, spec: CaseSpec, frames: Source, key: str, scoring: Scoring
    ) -> Measured | MemtaxError:
        group = self._groups[spec.suite, spec.sample.id] if spec.method.made_elsewhere else [spec]
        lock = self._lock(group)
        while not lock.acquire(wait=False):
            if not (spec.method.made_elsewhere and self._score_another(scoring)):
                lock.acquire()
                break
        with _releasing(lock):
            with suppress(InputError):
                measured = Measured.read(self._waiting_file(key))
                self._waiting_file(key).unlink()
                if not self._context.metric_files.changed(measured.metric_files, self._context.video_metrics):
                    return measured
            self._begin(group)
            peers = self._unscored([peer for peer in group if peer is not spec])
            own, *others = self._pass(spec, [frames, *peers.values()], scoring)
            self._leave_for_their_cases(dict(zip(peers, others, strict=True)))
        return own

    def _score_another(self, scoring: Scoring) -> bool:
        """Take the next ground truth that nobody has begun, if any. Whatever is wrong with it fails its own cases."""
        for group in self._untried:
            lock = self._lock(group)
            if lock.acquire(wait=False):
                with _releasing(lock), suppress(Exception):
                    if self._begin(group) and (videos := self._unscored(group)):
                        outcomes = self._pass(group[0], list(videos.values()), scoring)
                        self._leave_for_their_cases(dict(zip(videos, outcomes, strict=True)))
                return True
        return False

    def _begin(self, group: list[CaseSpec]) -> bool:
        """Whether this is the run's first pass for these cases. Their results reach the store only some time after."""
        if not self._session or not group[0].method.made_elsewhere:
            return False
        try:
            (self._session / "begun" / self._lock(group).path.stem).mkdir(parents=True)
        except OSError:
            return False
        return True

    def _pass(self, spec: CaseSpec, videos: list[Source], scoring: Scoring) -> list[Measured | MemtaxError]:
        """Score videos of this case's sample. Closure takes one."""
        from memtax.metrics.engine.scoring import environment

        def warn(message: str) -> None:
            nonlocal scoring
            if give_up(scoring.device, self._session):
                self._context.say(f"WARNING: {message}. This run will not use that GPU again.")
            scoring = replace(scoring, device="cpu")

        started = time.perf_counter()
        with self._device() as device:
            scoring = replace(scoring, device=device)
            outcomes = self._scores(spec, videos, scoring, warn)
        seconds, facts = (time.perf_counter() - started) / len(outcomes), environment(scoring)
        files = self._context.metric_files.used(self._context.video_metrics)
        measured: list[Measured | MemtaxError] = []
        for outcome in outcomes:
            if isinstance(outcome, MemtaxError):
                measured.append(outcome)
            else:
                measured.append(Measured(scores=outcome, seconds=seconds, environment=facts, metric_files=files))
        return measured

    @contextmanager
    def _device(self) -> Iterator[str]:
        """Scoring takes a GPU only in a run that loads no model on one, and only for the pass."""
        wanted = self._context.config.score_device == "auto" and self._context.scoring.uses_torch
        if not wanted or self._models_on_gpus:
            yield "cpu"
            return
        with scoring_gpu(SCORING_GIB, self._session, self._worker) as device:
            try:
                yield device or "cpu"
            finally:
                if device:
                    empty_gpu_cache(device)

    def _scores(
        self, spec: CaseSpec, videos: list[Source], scoring: Scoring, warn: Callable[[str], None]
    ) -> Sequence[Scores | MemtaxError]:
        from memtax.metrics.engine.scoring import score_closure, score_videos

        task, config = spec.sample.task, self._context.config
        options = _options_of(spec, config)
        expected_frames = None if task.any_length else spec.sample.frames
        if task.closure:
            image, frame = spec.input_image(config.closure_reference), _closure_frame(spec)
            [video] = videos
            return [
                score_closure(
                    video, image, scoring, options, expected_frames=expected_frames, closure_frame=frame, warn=warn
                )
            ]
        truth_key = key_of([spec.suite, spec.sample.id, reference_digest(spec, self._context)])
        return score_videos(
            videos,
            spec.sample.truth(),
            scoring,
            options,
            phase_bounds=spec.extras.phase_bounds,
            cycle=task.cycle,
            returns=task.returns,
            expected_frames=expected_frames,
            truth_folder=self._session / "truths" / truth_key.rpartition(":")[2] if self._session else None,
            progress=every_so_often(lambda count: self._context.show_activity(f"{spec.name}: scored {count} frames")),
            warn=warn,
        )

    def _leave_for_their_cases(self, outcomes: dict[str, Measured | MemtaxError]) -> None:
        """A video that is not stored here is scored, or fails, in its own case."""
        for key, outcome in outcomes.items():
            if isinstance(outcome, Measured):
                with suppress(WriteError):
                    write_record(self._waiting_file(key), outcome)

    def _lock(self, group: list[CaseSpec]) -> Lock:
        return Lock(self._waiting_file(key_of([spec.name for spec in group])).with_suffix(".lock"))

    def _unscored(self, peers: Sequence[CaseSpec]) -> dict[str, Source]:
        """By scoring key, the videos of the peers that will need scoring."""
        videos = {}
        for peer in peers:
            with suppress(MemtaxError):
                video = peer.video()
                key = scoring_key(peer, self._context, scored_inputs(peer, self._context, video, afresh=True), None)
                if status(peer, self._context).action == "score" and not self._waiting_file(key).exists():
                    videos[key] = peer.frames(video)
        return videos

    def _waiting_file(self, key: str) -> Path:
        """Where scores wait for their case to collect them."""
        return work_folder(self._context.config.out) / "scores" / f"{key.rpartition(':')[2]}.json"
