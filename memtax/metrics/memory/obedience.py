"""What a camera must do for its return to count. One that stays near its view has little to remember."""

from __future__ import annotations

from collections.abc import Collection
from itertools import pairwise
from typing import NamedTuple

from memtax.metrics.camera import Commanded
from memtax.metrics.memory.cells import Likeness
from memtax.metrics.memory.plan import LEAST_LEFT, Turn
from memtax.metrics.memory.steps import Steps

_UNTRACKED = "the picture could not be followed from frame to frame"
_SHORT_TURN, _FULL_TURN = 0.6, 0.8
"""The shares of the commanded turn that earn none of the gain, and all of it."""
_LEAP = 0.4
"""A large rise in likeness to the view, about that of a turn towards it through a quarter of the picture's width."""


class Credit(NamedTuple):
    share: float
    """How much of its gain a video keeps."""
    reason: str | None = None


def has_arrived(steps: Steps, asked: Turn | None, commanded: Commanded) -> bool:
    """Whether these steps end about where they were asked to. A lap is not closed by turning back."""
    if asked is None:
        return True
    net = Turn.of(steps.turns).net
    if asked.is_lap:
        # Through a lens that is wider than the assumed one, a lap measures less than it is.
        return net >= asked.net / (2 if commanded.has_true_lens else 3)
    return abs(net - asked.net) <= max(commanded.hfov_or_assumed / 2, asked.travelled / 4)


def before_any_cut(frame: int, steps: Steps, kept: Collection[int], likeness: Likeness) -> int:
    """The frame itself, unless it owes the view to a cut. Then the last of the `kept` frames before that cut.

    A view that is cut to has not come back. A flash loses the tracks too, but brings nothing that was not there.
    """
    between = [earlier for earlier in kept if steps.first < earlier < frame and steps.is_tracked(earlier)]
    frames = [steps.first, *between, frame]
    for before, after in pairwise(frames):
        if not steps.between(before, after).lost.any():
            continue
        brought_by_the_cut = likeness(after) - likeness(before)
        brought_by_the_camera = likeness(frame) - min(likeness(later) for later in frames if later >= after)
        if brought_by_the_cut >= _LEAP > brought_by_the_camera:
            return before
    return frame


def why_nothing_came_back(steps: Steps, asked: Turn | None, commanded: Commanded, *, cuts_back: bool) -> str | None:
    """What the camera did on its way to the commanded return, if that could explain a gain of about 0."""
    if steps.is_untracked:
        return _UNTRACKED
    if cuts_back:
        return "the return follows a cut"
    if asked and commanded.has_true_lens and abs(Turn.of(steps.turns).net - asked.net) > commanded.hfov_or_assumed:
        return "the camera was not back at the view in time"
    return None


def credit_for_leaving(left: float, steps: Steps) -> Credit:
    share = _ramp(left, LEAST_LEFT / 2, LEAST_LEFT)
    return _credit(share, steps, "too little of the view left the picture")


def credit_for_turning(steps: Steps, asked: Turn | None, commanded: Commanded, *, on_the_spot: bool) -> Credit:
    """Through a guessed lens, a turn that measures short may be a full one."""
    # On a walk, a small turn is not what takes the view away, and is hard to tell from the steps.
    smallest = 0 if on_the_spot else commanded.hfov_or_assumed / 2
    if asked is None or asked.widest <= smallest or not commanded.has_true_lens:
        return Credit(1)
    share = _ramp(Turn.of(steps.turns).widest / asked.widest, _SHORT_TURN, _FULL_TURN)
    return _credit(share, steps, "the camera turned too little")


def credit_for_arriving(arrived: bool, asked: Turn | None) -> Credit:
    if arrived or asked is None:
        return Credit(1)
    return Credit(0, "the camera did not complete its lap" if asked.is_lap else "the camera did not turn back")


def _credit(share: float, steps: Steps, reason_for_less: str) -> Credit:
    if share == 1:
        return Credit(1)
    return Credit(share, _UNTRACKED if steps.is_untracked else reason_for_less)


def _ramp(value: float, zero: float, one: float) -> float:
    return min(max((value - zero) / (one - zero), 0.0), 1.0)
