"""Where a camera path comes back to a view that it had left, and what to hold each return against."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from memtax.core.views import SAME_DEG, SAME_M, Views

MOST_PAIRS = 8
SHORTEST_ABSENCE = 8
"""Frames in a row in which no part of the view is in the picture."""
SHORTEST_CONTROL = 0.7
"""Of its revisit's gap. A control's is never the longer, so a picture that only drifts with time cannot gain."""

_MOST_STARTS = 512
_STILL_THE_INPUT = 0.25
_SMALLEST_OUTING = 5
"""As `Views.mismatch` has it: 10° or 1 m."""
_ALL = slice(None)

Kind = Literal["input", "invented", "mixed"]
"""Whether the view is the input image, shares nothing with it, or is neither."""


@dataclass(frozen=True)
class Pairing:
    revisit: tuple[int, int]
    """A frame, and the one that comes back to its pose."""
    control: tuple[int, int]
    """Two frames about as far apart in time, which share no part of their views."""
    away: int
    """For how many frames in a row the view's centre was out of the picture. A window that long keeps half of it."""
    kind: Kind


@dataclass(frozen=True)
class Return:
    first: int
    again: int
    away: int
    mismatch: float


def find_revisits(views: Views, given: int = 1) -> list[Pairing] | str:
    """The path's revisits in order, or why it has none. No two of them test the same part of a scene at one time.

    The model was given the first `given` frames, so they count as its input, and none of them is a return.
    """
    frames, from_input = len(views), np.min([views.shift(index, _ALL) for index in range(given)], axis=0)
    input_left = next((start for start, _ in runs(from_input >= 1)), frames)

    def kind(one: Return) -> Kind:
        if one.first < input_left and from_input[one.first] <= _STILL_THE_INPUT:
            return "input"
        return "invented" if from_input[one.first] >= 1 else "mixed"

    def rank(one: Return) -> tuple[float, ...]:
        """Close matches first, then the input, then what makes the purest and the longest test."""
        rewinding_would_do = bool(views.shift(one.first, frames - 1 - one.again) < 1)
        impure = (one.first >= given, kind(one) == "mixed", rewinding_would_do)
        return round(2 * one.mismatch), *impure, -one.away, one.again - one.first

    found = returns(views, step=math.ceil(frames / _MOST_STARTS), within=frames)
    candidates = sorted((one for one in found if one.again >= given), key=rank)
    if not candidates:
        if (views.shift(0, _ALL) >= 1).sum() < SHORTEST_ABSENCE:
            return "no revisit: the camera never leaves its first view"
        return f"no revisit: the camera never comes back within {SAME_DEG:g}° and {SAME_M:g} m of a view that it left"
    chosen: dict[Return, tuple[int, int]] = {}
    for one in candidates:
        fresh = len(chosen) < MOST_PAIRS and not any(_repeats(views, one, other) for other in chosen)
        if fresh and (controls := _controls(views, one, kind(one))):
            chosen[one] = controls[0]
    if not chosen:
        return "no control: the camera comes back, but no two frames about as far apart look at different places"
    return [
        Pairing((one.first, one.again), chosen[one], one.away, kind(one))
        for one in sorted(chosen, key=lambda one: one.first)
    ]


def returns(views: Views, *, step: int = 1, within: int) -> Iterator[Return]:
    """For each `step`th frame, the next return to its pose after an absence, if the two fit `within` that many."""
    for first in range(0, len(views), step):
        mismatch = views.mismatch(first, slice(first, first + within))
        if not (visits := runs(mismatch <= 1)[1:]):
            continue
        shift = views.shift(first, slice(first, first + within))
        back = next((end for start, end in runs(shift >= 1) if end - start >= SHORTEST_ABSENCE), within)
        for arrives, leaves in [visit for visit in visits if visit[0] >= back][:1]:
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


def _repeats(views: Views, one: Return, other: Return) -> bool:
    return one.first < other.again and other.first < one.again and bool(views.shift(one.first, other.first) < 1)


def _controls(views: Views, one: Return, kind: Kind) -> list[tuple[int, int]]:
    """The best first. A control shares a frame with its revisit if it can, so that frame's look counts on both sides.

    That is the input, which is unlike any generated frame, or else the returning frame, which is the more blurred.
    """
    first, again = one.first, one.again
    shortest = math.ceil(SHORTEST_CONTROL * (again - first))
    lengths = np.arange(again - first, shortest - 1, -1)
    from_first = [(first, first + int(length)) for length in lengths[views.shift(first, first + lengths) >= 1]]
    to_again = [(again - int(length), again) for length in lengths[views.shift(again, again - lengths) >= 1]]
    if sharing := (from_first or to_again) if kind == "input" else (to_again or from_first):
        return sharing
    for length in (again - first, (again - first + shortest) // 2, shortest):
        if len(starts := np.flatnonzero(views.shift(slice(-length), slice(length, None)) >= 1)):
            start = int(starts[abs(starts + length - again).argmin()])
            return [(start, start + length)]
    return []
