"""Scoring one video under many settings, on as few of its frames as will tell them apart."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from statistics import fmean
from typing import Any

import numpy as np

from memtax.core.errors import InputError
from memtax.core.protocol import Frame, pair_frames
from memtax.media.read import Source, count_frames, first_frame, frame_size, lazy_frames, name_of
from memtax.metrics.catalog import BUILT_IN
from memtax.metrics.checks.lengths import check_enough, check_length
from memtax.metrics.engine.pairs import PairScorer
from memtax.metrics.kernels.resize import resizer
from memtax.metrics.profiles import FILTERS, SSIM_VARIANTS, Size
from memtax.metrics.settings import Scoring
from memtax.release.candidates import Settings
from memtax.release.contents import TOLERANCE, Video

# Each holds the frames of the one before, and none is in step with the four-frame period of video codecs and VAEs.
_STRIDES = (27, 9, 3)
_MARGIN = 3
"""On real videos, PSNR needed up to 1.1, and on a made-up one with sudden changes 1.9."""
LOOKS = len(_STRIDES) + 1
_SMALLEST_SIDE = max(metric.smallest_side for metric in BUILT_IN.values())


class Probe:
    """Making one raises MemtaxError for a video that cannot be scored. `tick` hears of each pair measured."""

    def __init__(self, video: Video, device: str, tick: Callable[[], None] = lambda: None) -> None:
        self.video = video
        self._device = device
        self._tick = tick
        self._values = defaultdict[tuple[str, bool, Settings], dict[int, float]](dict)
        count = count_frames(video.path)
        check_length(video.path, count, video.expected_frames)
        if video.task.closure:
            self._ends = cache(lambda bt601: tuple(_frames(video.path, [0, count - 1], bt601)))
            self._ends(False)
            self._input = first_frame(video.truth) if video.truth else None
            self._partners = [0]
        else:
            assert video.truth
            check_enough(video.path, count, length := count_frames(video.truth))
            self._partners = pair_frames(count, length)
            next(self._pairs([count - 1], False))
        self.sizes = list(dict.fromkeys(frame_size(source) for source in (video.path, video.truth) if source))
        """The video's own, and then any other of its truth."""

    def agreeing(self, metric: str, candidates: Sequence[Settings], look: int = LOOKS - 1) -> list[Settings]:
        """Those that give the video its released score. Before the last `look`, those that still may."""
        usable, stages = [one for one in candidates if self._fits(one)], self._stages()
        if look >= len(stages):
            return [one for one, score in self.scores(metric, usable).items() if self.video.excess(metric, score) <= 1]
        if len({self._effective(metric, one) for one in usable}) < 2:
            return usable
        released, slack = self.video.scores[metric], self.video.rounding[metric] + TOLERANCE[metric]
        found = self._estimates(metric, usable, stages[look], usable[0])
        return [one for one, (mean, error) in found.items() if abs(mean - released) <= error + slack]

    def scores(self, metric: str, candidates: Sequence[Settings]) -> dict[Settings, float]:
        curves = self._curves(metric, candidates, range(len(self._partners)))
        return {one: fmean(curve) for one, curve in curves.items()}

    def roughly(self, metric: str, candidates: Sequence[Settings]) -> dict[Settings, float]:
        """Estimates, good enough to put the candidates in order."""
        usable = [one for one in candidates if self._fits(one)]
        if not usable or not (stages := self._stages()):
            return self.scores(metric, usable)
        return {one: mean for one, (mean, _) in self._estimates(metric, usable, stages[0], usable[0]).items()}

    def _stages(self) -> list[list[int]]:
        """Ever finer picks of the frames. A video starts on its input, so its first frames are unlike the rest."""
        count = len(self._partners)
        finer = (1, *_STRIDES[1:]) if count > _STRIDES[0] else (1,)
        return [sorted({*finer, *range(0, count, stride), count - 1}) for stride in _STRIDES if count >= 3 * stride]

    def _estimates(
        self, metric: str, candidates: Sequence[Settings], frames: list[int], base: Settings
    ) -> dict[Settings, tuple[float, float]]:
        """Each mean score, and a bound on its error.

        Settings move all frames' scores much alike, so a few frames give each one's distance from a base that is
        scored in full.
        """
        count = len(self._partners)
        whole = np.array(self._curves(metric, [base], range(count))[base])
        found = {}
        for one, curve in self._curves(metric, candidates, frames).items():
            offsets = curve - whole[frames]
            mean = whole.mean() + np.interp(range(count), frames, offsets).mean()
            found[one] = (float(mean), _MARGIN * float(np.linalg.norm(np.diff(offsets) * np.diff(frames))) / count)
        return found

    def _curves(
        self, metric: str, candidates: Sequence[Settings], frames: Sequence[int]
    ) -> dict[Settings, list[float]]:
        """The `memobench` profile decodes colours in its own way, so it gets a pass of its own."""
        found: dict[Settings, list[float]] = {}
        for bt601 in (False, True):
            found |= self._decoded_curves(
                metric, [one for one in candidates if one.profile().bt601 == bt601], frames, bt601
            )
        return {one: found[one] for one in candidates}

    def _decoded_curves(
        self, metric: str, candidates: Sequence[Settings], frames: Sequence[int], bt601: bool
    ) -> dict[Settings, list[float]]:
        effective = {one: self._effective(metric, one) for one in candidates}
        known = {one: self._values[metric, bt601, one] for one in effective.values()}
        if needed := [frame for frame in frames if any(frame not in values for values in known.values())]:
            scorers = {one: PairScorer(Scoring(one.profile(), [metric], device=self._device)) for one in known}
            with next(iter(scorers.values())).pool() as pool:
                for frame, pair in zip(needed, self._pairs(needed, bt601), strict=True):
                    views = defaultdict[Settings, dict[Settings, PairScorer]](dict)
                    for one in (one for one, values in known.items() if frame not in values):
                        views[replace(one, ssim="")][one] = scorers[one]
                    for found in pool.map(partial(self._measure, *pair), views, views.values()):
                        for one, value in found.items():
                            known[one][frame] = value
                        self._tick()
        return {one: [known[same][frame] for frame in frames] for one, same in effective.items()}

    def _measure(
        self, frame: Frame, truth: Frame, view: Settings, scorers: dict[Settings, PairScorer]
    ) -> dict[Settings, Any]:
        """The pair is resized once, for all the variants of SSIM."""
        if view.closure_reference == "input":
            assert self._input is not None
            truth = self._input
        size = self._size(view)
        a, b = (resizer(view.filter)(one, *size) for one in (frame, truth))
        readings = {
            one: scorer.measure([(scorer.prepare(a, size), scorer.prepare(b, size))]) for one, scorer in scorers.items()
        }
        return {one: value for one, (reading,) in readings.items() for value in reading.values()}

    def _effective(self, metric: str, settings: Settings) -> Settings:
        """The same for all settings that cannot but give this video the same score."""
        size, reference = self._size(settings), settings.closure_reference if self.video.task.closure else None
        resized = self.sizes[: 1 if reference == "frame0" else 2] != [size]
        return replace(
            settings,
            size=size,
            filter=settings.filter if resized else FILTERS[0],
            ssim=settings.ssim if metric == "ssim" else SSIM_VARIANTS[0],
            closure_reference=reference,
        )

    def _size(self, settings: Settings) -> Size:
        return settings.profile().size_for(*self.sizes[0])

    def _fits(self, settings: Settings) -> bool:
        return min(self._size(settings)) >= _SMALLEST_SIDE

    def _pairs(self, frames: Sequence[int], bt601: bool) -> Iterator[tuple[Frame, Frame]]:
        if self.video.task.closure:
            start, end = self._ends(bt601)
            return iter([(end, start)])
        assert self.video.truth
        truths = _frames(self.video.truth, [self._partners[frame] for frame in frames], bt601)
        return zip(_frames(self.video.path, frames, bt601), truths, strict=True)


def _frames(source: Source, indices: Sequence[int], bt601: bool) -> Iterator[Frame]:
    """These frames, whose indices rise or repeat."""
    with closing(lazy_frames(source, bt601=bt601)) as loaders:
        place = -1
        for index in indices:
            while place < index:
                if (load := next(loaders, None)) is None:
                    raise InputError(f"{name_of(source)}: ends before frame {index}. It is damaged: copy it again.")
                if (place := place + 1) == index:
                    frame = load()
            yield frame
