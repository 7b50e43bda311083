"""A view that is cut to has not come back. A flash loses the tracks too, but brings nothing that was not there."""

from __future__ import annotations

from collections.abc import Collection
from itertools import pairwise

from memtax.metrics.memory.cells import Likeness
from memtax.metrics.memory.steps import Steps

_LEAP = 0.4
"""A large rise in likeness to the view, about that of a turn towards it through a quarter of the picture's width."""


def before_any_cut(frame: int, steps: Steps, kept: Collection[int], likeness: Likeness) -> int:
    """The frame itself, unless it owes the view to a cut. Then the last of the `kept` frames before that cut."""
    between = [one for one in kept if steps.first < one < frame and steps.is_tracked(one)]
    frames = [steps.first, *between, frame]
    for before, after in pairwise(frames):
        if not steps.between(before, after).lost.any():
            continue
        brought_by_the_cut = likeness(after) - likeness(before)
        brought_by_the_camera = likeness(frame) - min(likeness(one) for one in frames if one >= after)
        if brought_by_the_cut >= _LEAP > brought_by_the_camera:
            return before
    return frame
