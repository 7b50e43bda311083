"""What a camera must do for its return to count. One that stays near its view has little to remember."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from memtax.metrics.camera import Commanded
from memtax.metrics.memory.plan import LEAST_LEFT, Turn
from memtax.metrics.memory.steps import Steps

_SHORT_TURN, _FULL_TURN = 0.6, 0.8
"""The shares of the commanded turn that earn none of the gain, and all of it."""
_WHOLE_LAP = 0.9


class Credit(NamedTuple):
    share: float
    """How much of its gain a video keeps."""
    reason: str | None = None


def has_arrived(steps: Steps, asked: Turn | None, commanded: Commanded) -> bool:
    """Whether these steps end where they were asked to. A lap is not closed by turning back, nor any turn by a cut."""
    if asked is None:
        return True
    net, width = Turn.of(steps.turns).net, commanded.hfov_or_assumed
    if not asked.is_lap:
        return abs(net - asked.net) <= max(width / 2, asked.travelled / 4)
    if net >= _WHOLE_LAP * asked.net:
        return True
    # Through a lens that is wider than the assumed one, a lap measures less than it is. But then it ends smoothly.
    since_a_cut = steps.turns[np.flatnonzero(steps.lost).max(initial=0) :]
    return net >= asked.net / (2 if commanded.has_true_lens else 3) and Turn.of(since_a_cut).net >= width / 4


def credit_for_leaving(left: float) -> Credit:
    share = _ramp(left, LEAST_LEFT / 2, LEAST_LEFT)
    return Credit(share, "too little of the view left the picture" if share < 1 else None)


def credit_for_turning(steps: Steps, asked: Turn | None, commanded: Commanded, *, on_the_spot: bool) -> Credit:
    """Through a guessed lens, a turn that measures short may be a full one."""
    # On a walk, a small turn is not what takes the view away, and is hard to tell from the steps.
    smallest = 0 if on_the_spot else commanded.hfov_or_assumed / 2
    if asked is None or asked.widest <= smallest or not commanded.has_true_lens:
        return Credit(1)
    share = _ramp(Turn.of(steps.turns).widest / asked.widest, _SHORT_TURN, _FULL_TURN)
    return Credit(share, "the camera turned too little" if share < 1 else None)


def _ramp(value: float, zero: float, one: float) -> float:
    return min(max((value - zero) / (one - zero), 0.0), 1.0)
