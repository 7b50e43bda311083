"""The forgetting curve: a method's revisit gain against the time for which a view was out of sight."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import Literal, NamedTuple

from memtax.analysis.statistics import Estimate, estimate, scene_of
from memtax.metrics.memory import GAIN_WITHOUT_MEMORY
from memtax.store.layout import MethodResults
from memtax.store.schema import Result

_ONE_POINT = 1.2
"""Absences share a point while the longest is at most this many times the shortest."""


class _Absence(NamedTuple):
    frames: int
    gain: float
    result: Result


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
    """It completes a sentence that starts with the method's name."""


def forgetting_curves(stored: MethodResults, *, seed: int = 0) -> list[Curve]:
    """A curve for each kind of view that the suite takes wholly out of the picture, and revisits."""
    absences = defaultdict(list)
    for result in stored.results.values():
        for pair in result.revisits_to_show.pairs:
            if pair.away:
                absences[pair.kind].append(_Absence(pair.away, pair.gain, result))
    curves = []
    for kind in ("input", "invented"):
        if points := [_point(group, seed) for group in _by_length(absences[kind])]:
            curves.append(Curve(kind, points, *_half_life(points)))
    return curves


def _by_length(absences: list[_Absence]) -> list[list[_Absence]]:
    groups: list[list[_Absence]] = []
    for absence in sorted(absences, key=lambda absence: absence.frames):
        if not groups or absence.frames > _ONE_POINT * groups[-1][0].frames:
            groups.append([])
        groups[-1].append(absence)
    return groups


def _point(group: list[_Absence], seed: int) -> Point:
    """Each sample counts once, however many pairs it has."""
    gains = defaultdict(list)
    for absence in group:
        gains[absence.result.sample, scene_of(absence.result)].append(absence.gain)
    scenes = [scene for _, scene in gains]
    gain = estimate([fmean(own) for own in gains.values()], scenes, seed=seed, floor=0.0, ceiling=1.0)
    return Point(round(fmean(absence.frames for absence in group)), gain, len(gains))


def _half_life(points: list[Point]) -> tuple[float | None, str]:
    start = points[0].gain
    if start.value <= GAIN_WITHOUT_MEMORY or (start.low is not None and start.low <= 0):
        return None, "shows no memory to lose"
    if len(points) == 1:
        return None, "was tested on only one length of absence"
    half = start.value / 2
    for before, after in pairwise(points):
        if after.gain.value <= half:
            share = (before.gain.value - half) / (before.gain.value - after.gain.value)
            frames = before.away + share * (after.away - before.away)
            return frames, f"loses half of its gain after {frames:.0f} frames"
    return None, f"still remembers after {points[-1].away} frames, the longest absence tested"
