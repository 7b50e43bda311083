"""The forgetting curve: a method's revisit gain against the time for which a view was out of sight."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import Literal

from memtax.analysis.statistics import Estimate, estimate, scene_of
from memtax.metrics.columns import GAIN
from memtax.metrics.scores import Revisit
from memtax.store.layout import MethodResults
from memtax.store.schema import Result

_ONE_POINT = 1.2
"""Absences share a point while the longest is at most this many times the shortest."""
_TOLERANCES = 5
"""A gain counts from this many of a case's tolerances: 0.05 SSIM."""

_Found = tuple[Result, Revisit]


@dataclass(frozen=True)
class Point:
    away: int
    """Frames out of view: the mean of its pairs'."""
    gain: Estimate
    samples: int


@dataclass(frozen=True)
class Curve:
    kind: Literal["input", "invented"]
    """Whether the view is the input image, or shares nothing with it."""
    points: list[Point]
    half_life: float | None
    """The frames away at which the line through the points first falls to half of the first one's gain."""
    summary: str


def forgetting_curves(stored: MethodResults, column: str = GAIN, *, seed: int = 0) -> list[Curve]:
    """A curve for each kind of view that the suite revisits. `column` is any gain, as `revisit_gain_lpips`."""
    known = stored.manifest.columns.get(column)
    if not known:
        return []
    found = [(one, pair) for one in stored.results.values() if one.revisits for pair in one.revisits.pairs]
    curves = []
    for kind in ("input", "invented"):
        if groups := _by_absence([(one, pair) for one, pair in found if pair.kind == kind and column in pair.gains]):
            points = [_point(group, column, seed) for group in groups]
            level = fmean(pair.scores[known.metric] for _, pair in groups[0])
            curves.append(Curve(kind, points, *_half_life(points, _TOLERANCES * known.tolerance("case", level))))
    return curves


def _by_absence(found: list[_Found]) -> list[list[_Found]]:
    groups: list[list[_Found]] = []
    for result, pair in sorted(found, key=lambda one: one[1].away):
        if not groups or pair.away > _ONE_POINT * groups[-1][0][1].away:
            groups.append([])
        groups[-1].append((result, pair))
    return groups


def _point(group: list[_Found], column: str, seed: int) -> Point:
    """Each sample counts once, however many pairs it has."""
    gains = defaultdict(list)
    for result, pair in group:
        gains[result.sample, scene_of(result)].append(pair.gains[column])
    gain = estimate([fmean(own) for own in gains.values()], [scene for _, scene in gains], seed=seed)
    return Point(round(fmean(pair.away for _, pair in group)), gain, len(gains))


def _half_life(points: list[Point], least: float) -> tuple[float | None, str]:
    start = points[0].gain
    if start.value <= least or (start.low is not None and start.low <= 0):
        return None, "no gain to lose"
    if len(points) == 1:
        return None, "only one length of absence"
    half = start.value / 2
    for before, after in pairwise(points):
        if after.gain.value <= half:
            share = (before.gain.value - half) / (before.gain.value - after.gain.value)
            frames = before.away + share * (after.away - before.away)
            return frames, f"half gone after {frames:.0f} frames"
    return None, "not reached"
