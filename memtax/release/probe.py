"""Scoring one video under many settings, on as few of its frames as will tell them apart."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import repeat
from statistics import fmean
from typing import Any

import numpy as np

from memtax.core.protocol import Frame, pair_frames
from memtax.media.read import Picked, Source, count_frames, first_frame, frame_size, lazy_frames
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
"""A safety factor on an estimate's error. PSNR needed 1.1 on real videos, and 1.9 on one with sudden changes."""
LOOKS = len(_STRIDES) + 1
"""A video is looked at once for each stride, and last in full."""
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
            truth_count = count_frames(video.truth)
            check_enough(video.path, count, truth_count)
            self._partners = pair_frames(count, truth_count)
            next(self._pairs([count - 1], False))
        self.sizes = list(dict.fromkeys(frame_size(source) for source in (video.path, video.truth) if source))
        """The video's frame size, and then its truth's if that differs."""

    def agreeing(self, metric: str, candidates: Sequence[Settings], look: int = LOOKS - 1) -> list[Settings]:
        """The candidates that give the video its released score. Before the last `look`, those that still may."""
        usable, stages = self._large_enough(candidates), self._stages()
        if look >= len(stages):
            scores = self.scores(metric, usable)
            return [settings for settings, score in scores.items() if self.video.excess(metric, score) <= 1]
        if len({self._effective(metric, settings) for settings in usable}) < 2:
            return usable
        released, slack = self.video.scores[metric], self.video.rounding[metric] + TOLERANCE[metric]
        estimates = self._estimates(metric, usable, stages[look])
        return [settings for settings, (mean, error) in estimates.items() if abs(mean - released) <= error + slack]

    def scores(self, metric: str, candidates: Sequence[Settings]) -> dict[Settings, float]:
        curves = self._curves(metric, candidates, range(len(self._partners)))
        return {settings: fmean(curve) for settings, curve in curves.items()}

    def roughly(self, metric: str, candidates: Sequence[Settings]) -> dict[Settings, float]:
        """Estimates, good enough to put the candidates in order."""
        usable, stages = self._large_enough(candidates), self._stages()
        if not usable or not stages:
            return self.scores(metric, usable)
        return {settings: mean for settings, (mean, _) in self._estimates(metric, usable, stages[0]).items()}

    def _stages(self) -> list[list[int]]:
        """Ever finer picks of the frames. A video starts on its input, so its first frames are unlike the rest."""
        count = len(self._partners)
        finer = (1, *_STRIDES[1:]) if count > _STRIDES[0] else (1,)
        return [sorted({*finer, *range(0, count, stride), count - 1}) for stride in _STRIDES if count >= 3 * stride]

    def _estimates(
        self, metric: str, candidates: Sequence[Settings], frames: list[int]
    ) -> dict[Settings, tuple[float, float]]:
        """Each candidate's mean score, and a bound on its error.

        Settings move all frames' scores much alike, so only the first candidate is scored in full. A few frames give
        the others' distance from it.
        """
        count, base = len(self._partners), candidates[0]
        whole = np.array(self._curves(metric, [base], range(count))[base])
        estimates = {}
        for settings, curve in self._curves(metric, candidates, frames).items():
            offsets = curve - whole[frames]
            mean = whole.mean() + np.interp(range(count), frames, offsets).mean()
            error = _MARGIN * float(np.linalg.norm(np.diff(offsets) * np.diff(frames))) / count
            estimates[settings] = (float(mean), error)
        return estimates

    def _curves(
        self, metric: str, candidates: Sequence[Settings], frames: Sequence[int]
    ) -> dict[Settings, list[float]]:
        """Each candidate's scores of these frames. `memobench` decodes colours as BT.601, so it gets its own pass."""
        curves: dict[Settings, list[float]] = {}
        for bt601 in (False, True):
            decoded_alike = [settings for settings in candidates if settings.profile().bt601 == bt601]
            curves |= self._decoded_curves(metric, decoded_alike, frames, bt601)
        return {settings: curves[settings] for settings in candidates}

    def _decoded_curves(
        self, metric: str, candidates: Sequence[Settings], frames: Sequence[int], bt601: bool
    ) -> dict[Settings, list[float]]:
        effective = {settings: self._effective(metric, settings) for settings in candidates}
        known = {settings: self._values[metric, bt601, settings] for settings in effective.values()}
        if needed := [frame for frame in frames if any(frame not in values for values in known.values())]:
            self._score_frames(metric, known, needed, bt601)
        return {settings: [known[same][frame] for frame in frames] for settings, same in effective.items()}

    def _score_frames(
        self, metric: str, known: dict[Settings, dict[int, float]], frames: list[int], bt601: bool
    ) -> None:
        """Add to `known` the scores of these frames that it lacks."""
        scorers = {
            settings: PairScorer(Scoring(settings.profile(), [metric], device=self._device)) for settings in known
        }
        with next(iter(scorers.values())).pool() as pool:
            for frame, pair in zip(frames, self._pairs(frames, bt601), strict=True):
                views = defaultdict[Settings, dict[Settings, PairScorer]](dict)
                for settings, values in known.items():
                    if frame not in values:
                        views[replace(settings, ssim="")][settings] = scorers[settings]
                for scores in pool.map(partial(self._measure, metric, *pair), views, views.values()):
                    for settings, score in scores.items():
                        known[settings][frame] = score
                    self._tick()

    def _measure(
        self, metric: str, frame: Frame, truth: Frame, view: Settings, scorers: dict[Settings, PairScorer]
    ) -> dict[Settings, Any]:
        """The pair is resized once, for all the variants of SSIM."""
        if view.closure_reference == "input":
            assert self._input is not None
            truth = self._input
        size = self._size(view)
        a, b = (resizer(view.filter)(picture, *size) for picture in (frame, truth))
        scores = {}
        for settings, scorer in scorers.items():
            [reading] = scorer.measure([(scorer.prepare(a, size), scorer.prepare(b, size))])
            scores[settings] = reading[metric]
        return scores

    def _effective(self, metric: str, settings: Settings) -> Settings:
        """The settings, with a fixed value for each choice that cannot change this video's score."""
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

    def _large_enough(self, candidates: Sequence[Settings]) -> list[Settings]:
        return [settings for settings in candidates if min(self._size(settings)) >= _SMALLEST_SIDE]

    def _pairs(self, frames: Sequence[int], bt601: bool) -> Iterator[tuple[Frame, Frame]]:
        if self.video.task.closure:
            start, end = self._ends(bt601)
            return iter([(end, start)])
        assert self.video.truth
        truths = _frames(self.video.truth, [self._partners[frame] for frame in frames], bt601)
        return zip(_frames(self.video.path, frames, bt601), truths, strict=True)


def _frames(source: Source, indices: Sequence[int], bt601: bool) -> Iterator[Frame]:
    """These frames, whose indices rise or repeat. One that repeats is converted once."""
    uses = Counter(indices)
    for index, pixels in zip(uses, lazy_frames(Picked(source, tuple(uses)), bt601=bt601), strict=True):
        yield from repeat(pixels(), uses[index])
