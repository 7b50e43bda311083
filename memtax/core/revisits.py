"""Where a camera path comes back to a view that it had left."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from memtax.core.views import Views

MOST_PAIRS = 8
SHORTEST_ABSENCE = 8
"""Frames in a row in which no part of the view is in the picture."""

_MOST_STARTS = 512
_STILL_THE_INPUT = 0.25
_SMALLEST_OUTING = 5
"""As `Views.mismatch` has it: 10° or 1 m."""
_ALL = slice(None)

Kind = Literal["input", "invented", "mixed"]
"""Whether the view is the input image, shares nothing with it, or is neither."""


@dataclass(frozen=True)
class Pairing:
    """A frame, and the one that comes back to its pose."""

    first: int
    again: int
    away: int | None = None
    """For how many frames in a row the view's centre was out of the picture. None if a part of the view stayed."""
    kind: Kind = "input"


@dataclass(frozen=True)
class Return:
    """A candidate for a `Pairing`, with how far its two poses differ."""

    first: int
    again: int
    away: int
    mismatch: float


def find_revisits(views: Views, given: int = 1) -> list[Pairing]:
    """The path's returns to views that it had wholly left, in order. No two test one part of a scene at one time.

    The model was given the first `given` frames, so they count as its input, and none of them is a return.
    """
    frames, from_input = len(views), np.min([views.shift(index, _ALL) for index in range(given)], axis=0)
    input_left = next((start for start, _ in runs(from_input >= 1)), frames)

    def kind(revisit: Return) -> Kind:
        if revisit.first < input_left and from_input[revisit.first] <= _STILL_THE_INPUT:
            return "input"
        return "invented" if from_input[revisit.first] >= 1 else "mixed"

    def rank(revisit: Return) -> tuple[float, ...]:
        """Close matches first, then the input, then what makes the purest and the longest test."""
        rewinding_would_do = bool(views.shift(revisit.first, frames - 1 - revisit.again) < 1)
        impure = (revisit.first >= given, kind(revisit) == "mixed", rewinding_would_do)
        return round(2 * revisit.mismatch), *impure, -revisit.away, revisit.again - revisit.first

    candidates = returns(views, step=math.ceil(frames / _MOST_STARTS), within=frames)
    chosen: list[Return] = []
    for revisit in sorted((revisit for revisit in candidates if revisit.again >= given), key=rank):
        if len(chosen) < MOST_PAIRS and not any(_overlap(views, revisit, better) for better in chosen):
            chosen.append(revisit)
    chosen.sort(key=lambda revisit: revisit.first)
    return [Pairing(revisit.first, revisit.again, revisit.away, kind(revisit)) for revisit in chosen]


def widest_return(views: Views, given: int = 1) -> list[Pairing]:
    """For a path that leaves no view wholly: its return from furthest away, if it has one."""
    widest, pairings = float(_SMALLEST_OUTING), []
    for first in range(0, len(views), math.ceil(len(views) / _MOST_STARTS)):
        mismatch = views.mismatch(first, slice(first, None))
        for arrives, leaves in runs(mismatch <= 1)[1:]:
            again, outing = first + arrives + int(mismatch[arrives:leaves].argmin()), mismatch[:arrives].max()
            if again >= given and outing > widest:
                widest, pairings = outing, [Pairing(first, again, kind="input" if first < given else "mixed")]
    return pairings


def comes_back(views: Views, first: int, again: int) -> bool:
    """Whether a path that is said to return does, roughly. Poses from an estimator never end just where they began."""
    mismatch = views.mismatch(first, slice(first, again + 1))
    return bool(views.shift(first, again) <= 0.5 and mismatch[-1] <= max(1, mismatch.max() / 2))


def returns(views: Views, *, step: int = 1, within: int) -> Iterator[Return]:
    """For each `step`th frame, the next return to its pose after an absence, if the two fit `within` that many."""
    for first in range(0, len(views), step):
        mismatch = views.mismatch(first, slice(first, first + within))
        visits = runs(mismatch <= 1)[1:]
        if not visits:
            continue
        shift = views.shift(first, slice(first, first + within))
        back = next((end for start, end in runs(shift >= 1) if end - start >= SHORTEST_ABSENCE), within)
        if after_absence := [visit for visit in visits if visit[0] >= back]:
            arrives, leaves = after_absence[0]
            best = arrives + int(mismatch[arrives:leaves].argmin())
            away = max(end - start for start, end in runs(shift[:arrives] >= 0.5))
            yield Return(first, first + best, away, float(mismatch[best]))


def retraces(views: Views, first: int, again: int) -> bool:
    """Whether the path leaves its pose at `first` and gets back to it at `again` by the way that it went."""
    out = np.arange(first, again + 1)
    moves = views.mismatch(first, out).max() > _SMALLEST_OUTING
    # A path is its own reverse to within a frame, since chunks repeat a pose.
    near = [views.mismatch(out, (out[::-1] + slip).clip(first, again)) for slip in (-1, 0, 1)]
    return bool(moves and np.min(near, axis=0).max() <= 1)


def runs(mask: NDArray[np.bool_]) -> list[list[int]]:
    """The start and the end, as of a slice, of each stretch that is true."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist()


def _overlap(views: Views, a: Return, b: Return) -> bool:
    """Whether two returns test the same part of the scene at the same time."""
    return a.first < b.again and b.first < a.again and bool(views.shift(a.first, b.first) < 1)
