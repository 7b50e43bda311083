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
SHORTEST_CONTROL = 0.7
"""Of its revisit's gap. A control's is never the longer, so a picture that only drifts with time cannot gain."""

_MOST_STARTS = 512
_STILL_THE_INPUT = 0.25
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
    """For how many frames in a row no part of the view was in the picture."""
    kind: Kind


@dataclass(frozen=True)
class Return:
    first: int
    again: int
    away: int
    mismatch: float


def find_revisits(views: Views) -> list[Pairing] | str:
    """The path's revisits in order, or why it has none. No two of them test the same part of a scene at one time."""
    frames, from_input = len(views), views.shift(0, _ALL)
    input_left = next((start for start, _ in _runs(from_input >= 1)), frames)

    def kind(one: Return) -> Kind:
        if one.first < input_left and from_input[one.first] <= _STILL_THE_INPUT:
            return "input"
        return "invented" if from_input[one.first] >= 1 else "mixed"

    def rank(one: Return) -> tuple[float, ...]:
        """Close matches first, then the input, then what makes the purest and the longest test."""
        rewinding_would_do = bool(views.shift(one.first, frames - 1 - one.again) < 1)
        impure = (one.first > 0, kind(one) == "mixed", rewinding_would_do)
        return round(2 * one.mismatch), *impure, -one.away, one.again - one.first

    candidates = sorted(returns(views, step=math.ceil(frames / _MOST_STARTS), within=frames), key=rank)
    if not candidates:
        if (from_input >= 1).sum() < SHORTEST_ABSENCE:
            return "no revisit: the camera never leaves its first view"
        return f"no revisit: the camera never comes back within {SAME_DEG:g}° and {SAME_M:g} m of a view that it left"
    chosen: list[Return] = []
    for one in candidates:
        if len(chosen) < MOST_PAIRS and not any(_repeats(views, one, other) for other in chosen):
            chosen += [one] if _controls(views, one) else []
    if not chosen:
        return "no control: the camera comes back, but no two frames about as far apart look at different places"
    # Each further frame costs a pass through every metric's network.
    firsts = {one.first for one in chosen}
    return [
        Pairing(
            (one.first, one.again), min(_controls(views, one), key=lambda c: c[0] not in firsts), one.away, kind(one)
        )
        for one in sorted(chosen, key=lambda one: one.first)
    ]


def returns(views: Views, *, step: int = 1, within: int) -> Iterator[Return]:
    """For each `step`th frame, the next return to its pose after an absence, if the two fit `within` that many."""
    for first in range(0, len(views), step):
        later = slice(first, first + within)
        mismatch = views.mismatch(first, later)
        visits = _runs(mismatch <= 1)[1:]
        absences = _runs(views.shift(first, later) >= 1) if visits else []
        for arrives, leaves in visits:
            away = max((end - start for start, end in absences if end <= arrives), default=0)
            if away >= SHORTEST_ABSENCE:
                best = arrives + int(mismatch[arrives:leaves].argmin())
                yield Return(first, first + best, away, float(mismatch[best]))
                break


def _runs(mask: NDArray[np.bool_]) -> list[list[int]]:
    """The start and the end, as of a slice, of each stretch that is true."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist()


def _repeats(views: Views, one: Return, other: Return) -> bool:
    return one.first < other.again and other.first < one.again and bool(views.shift(one.first, other.first) < 1)


def _controls(views: Views, one: Return) -> list[tuple[int, int]]:
    """The best first. They end on the returning frame if they can, so that a rollout's blur lifts both scores alike."""
    gap = one.again - one.first
    shortest = math.ceil(SHORTEST_CONTROL * gap)
    if len(starts := np.flatnonzero(views.shift(one.again, slice(one.first, one.again - shortest + 1)) >= 1)):
        return [(one.first + start, one.again) for start in starts.tolist()]
    for length in (gap, (gap + shortest) // 2, shortest):
        if len(starts := np.flatnonzero(views.shift(slice(-length), slice(length, None)) >= 1)):
            start = int(starts[abs(starts + length - one.again).argmin()])
            return [(start, start + length)]
    return []
