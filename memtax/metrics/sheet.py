"""One video's score sheet: what must be read from it, and the scores that those readings make."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any, Literal

from memtax.core.errors import InputError, MemtaxError
from memtax.core.protocol import Frame
from memtax.media.oddities import Start, oddities
from memtax.media.read import Source, hdr_tag, name_of
from memtax.metrics.camera.check import Commanded
from memtax.metrics.camera.watcher import CameraWatcher
from memtax.metrics.gain import gains, pairings_of, pairs_in
from memtax.metrics.metric import Metric, Watcher
from memtax.metrics.pipeline import Indices, Job, Readings
from memtax.metrics.profiles import Size
from memtax.metrics.scores import PerFrame, Phase, Scores
from memtax.metrics.settings import Scoring


@dataclass(frozen=True)
class Asked:
    scoring: Scoring
    camera: bool
    gain: bool
    commanded: Commanded


class Truth:
    """What the sheets of one ground truth share."""

    def __init__(self, source: Source, frames: int) -> None:
        self.source, self.frames = source, frames
        self._start: Start | None = None
        self._lock = threading.Lock()

    def start(self, frame: Frame) -> Start:
        with self._lock:
            self._start = self._start or Start(frame, hdr_tag(self.source), only_frame=self.frames == 1)
            return self._start


class Sheet:
    def __init__(
        self,
        video: Source,
        frames: int,
        asked: Asked,
        whole: list[Indices],
        phases: Mapping[str, list[Indices]],
        closure: Literal["input", "frame0"] | None = None,
    ) -> None:
        """`whole` and `phases` pair its frames with the truth's, or for closure with what that names."""
        self._scoring, self._whole, self._phases, self._closure = asked.scoring, whole, phases, closure
        self._camera = CameraWatcher(frames, asked.commanded, closure=bool(closure)) if asked.camera else None
        self._pairings = pairings_of(asked.commanded, frames) if asked.gain else None
        spans = {name: range(pairs[0][0], pairs[-1][0] + 1) for name, pairs in phases.items()}
        kernels = {one: one.video_kernel(asked.scoring, spans) for one in asked.scoring.metrics if one.scope == "video"}
        self._nulls = {metric.name: why for metric, why in kernels.items() if isinstance(why, str)}
        self._kernels = {metric: kernel for metric, kernel in kernels.items() if not isinstance(kernel, str)}

        pairs, own = set(whole).union(*phases.values()), pairs_in(self._pairings or ())
        if closure == "frame0":
            pairs, own = set(), own | {(first, frame) for frame, first in pairs}
        self._oddities = _Oddities(video)
        watchers: list[Watcher] = [self._oddities, *filter(None, [self._camera]), *self._kernels.values()]
        self.job = Job(video, frames, pairs, own, watchers)

    def open(self, frame: Frame, truth_frame: Frame | None, truth: Truth | None) -> Size:
        """Given frame 0 of both sides, the size at which to compare them."""
        if truth and truth_frame is not None:
            self._oddities.truth = partial(truth.start, truth_frame)
        self._truth_frames = truth.frames if truth and not self._closure else None
        return _scoring_size(self.job.video, (frame.shape[1], frame.shape[0]), self._scoring)

    def scores(self) -> Scores | MemtaxError:
        job, scoring = self.job, self._scoring
        if job.error:
            return job.error
        readings = job.readings
        if self._closure == "frame0":
            readings = {(frame, first): job.own_readings[first, frame] for frame, first in self._whole}
        values = {metric: kernel.value() for metric, kernel in self._kernels.items()}
        if error := _unmeasured(job.video, scoring, readings, values):
            return error

        def columns(pairs: list[Indices]) -> dict[str, Any]:
            return {metric.name: [readings[pair][metric.name] for pair in pairs] for metric in scoring.pairwise}

        def means(pairs: list[Indices]) -> dict[str, Any]:
            return {name: fmean(column) for name, column in columns(pairs).items()}

        whole = self._whole
        per_frame = PerFrame(frame=[i for i, _ in whole], reference_frame=[j for _, j in whole], **columns(whole))
        numbers: dict[str, Any] = means(whole) | dict.fromkeys(self._nulls)
        numbers |= {metric.name: value for metric, value in values.items()}
        if self._pairings is not None:
            numbers |= gains(self._pairings, job.own_readings, scoring.pairwise)
        caveats = [one.caveat for one in scoring.metrics if one.caveat and one.name not in self._nulls]
        return Scores(
            **numbers,
            frames=job.frames,
            comparison="closure" if self._closure else "all",
            closure_reference=self._closure,
            reference_frames=self._truth_frames,
            capped_frames=(per_frame.psnr or []).count(scoring.profile.psnr_cap),
            size=job.size,
            warnings=self._oddities.warnings + caveats,
            camera=self._camera.check() if self._camera else None,
            phases={name: Phase(first=own[0][0], last=own[-1][0], **means(own)) for name, own in self._phases.items()},
            nulls=self._nulls,
            per_frame=per_frame,
        )


class _Oddities(Watcher):
    """A watcher, so that no pair waits for it."""

    frames = (0,)
    truth: Callable[[], Start] | None = None

    def __init__(self, video: Source) -> None:
        self._video = video

    def see(self, index: int, frame: Frame) -> None:
        truth = self.truth() if self.truth else None
        self.warnings = oddities(Start(frame, hdr_tag(self._video) if truth else None), truth)


def _scoring_size(video: Source, own_size: Size, scoring: Scoring) -> Size:
    width, height = scoring.profile.size_for(*own_size)
    window = {"uniform": 7, "gaussian": 11}.get(scoring.profile.ssim.rpartition("-")[2], 1) * ("ssim" in scoring.names)
    if min(width, height) < (smallest := max(window, *(metric.smallest_side for metric in scoring.metrics))):
        raise InputError(
            f"{name_of(video)}: profile {scoring.profile.name} would compare it at {width}×{height}, but these metrics "
            f"need at least {smallest} pixels a side. Use the memtax profile, or larger frames."
        )
    return width, height


def _unmeasured(video: Source, scoring: Scoring, readings: Readings, values: dict[Metric, float]) -> MemtaxError | None:
    found = [(m, one[m.name], f" at frame {frame}") for (frame, _), one in readings.items() for m in scoring.pairwise]
    for metric, value, where in [*found, *((metric, value, "") for metric, value in values.items())]:
        start = f"{name_of(video)}: {metric.title}"
        if isinstance(value, MemtaxError):
            return MemtaxError(f"{start} failed{where}, so the video has no score: {value}.")
        if not math.isfinite(value):
            fix = "its weights and the device, and try the reference kernels" if metric.uses_torch else "its code"
            return MemtaxError(f"{start} is {value}{where}, so the video has no score. Check {fix}.")
    return None
