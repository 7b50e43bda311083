"""Which revisits a sample tests. No video has a say in that, so that no model can fail its way out of a mean."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from memtax.core.camera import Lens, Poses
from memtax.core.records import Record
from memtax.core.revisits import Pairing, comes_back, find_revisits, retraces, widest_return
from memtax.core.views import SAME_DEG, SAME_M, Views
from memtax.metrics.camera import ASSUMED_HFOV, Commanded
from memtax.metrics.camera.rotations import Array, summed_turns
from memtax.metrics.memory.cells import turned_out

LEAST_LEFT = 0.15
"""The share of a view that must leave the picture for its return to show memory."""

_ON_THE_SPOT_M = 0.02
ASSUMED_LENS = Lens.square_pixels(ASSUMED_HFOV, 16, 9)
_NARROWEST_LENS = Lens.square_pixels(20, 16, 9)


class Turn(Record):
    """How a camera turns on its way to a revisit, in degrees and in any direction. A context's turn is left out."""

    widest: float
    net: float
    """About 0 for a turn away and back, and 360 for a lap."""
    travelled: float

    @property
    def is_lap(self) -> bool:
        return self.net > 180

    @classmethod
    def of(cls, steps: Array) -> Turn:
        """From the turn to the right and upwards at each step."""
        away = np.linalg.norm(np.vstack([np.zeros(2), steps]).cumsum(axis=0), axis=1)
        return cls(widest=away.max(), net=away[-1], travelled=np.linalg.norm(steps, axis=1).sum())


class Outing(Record):
    """What a sample's poses or ground truth show between a view and its revisit. None is what they cannot tell."""

    share: float | None = None
    """How much of the view leaves the picture and comes back."""
    turn: Turn | None = None
    lasting: list[bool] | None = None
    """For each cell, whether the ground truth itself shows it again, unchanged."""


@dataclass(frozen=True)
class PlannedRevisit:
    pairing: Pairing
    outing: Outing
    """What the sample's poses show of it."""
    on_the_spot: bool = False


@dataclass(frozen=True)
class RevisitPlan:
    """Its revisits are in steps: one for each of the sample's poses. Those of a context are negative."""

    steps: int
    revisits: list[PlannedRevisit]
    reason: str | None = None
    """Why there are none."""
    retraces: bool = False
    """Whether the path comes back to some view the way that it went."""

    def frames_of(self, revisit: PlannedRevisit, frames: int) -> tuple[int, int]:
        """The view and its return in a video of this length. A context has its own frames, whatever follows it."""
        rate = (frames - 1) / max(self.steps - 1, 1)
        first, again = revisit.pairing.first, revisit.pairing.again
        return first if first < 0 else round(first * rate), round(again * rate)


def plan_revisits(commanded: Commanded, context: Poses | None, frames: int, closure_frame: int | None) -> RevisitPlan:
    """`closure_frame` is the one that the sample says is back at the first view, in a video of `frames` frames."""
    if commanded.poses is None:
        if closure_frame is None:
            return RevisitPlan(frames, [], "the sample has no poses, and is not said to return")
        return RevisitPlan(frames, [PlannedRevisit(Pairing(0, closure_frame), Outing())])
    steps = len(commanded.poses)
    poses = commanded.poses if context is None else np.concatenate([context[:-1], commanded.poses])
    closure_step = None if closure_frame is None else round(closure_frame * (steps - 1) / max(frames - 1, 1))
    lens = None if commanded.hfov is None else commanded.lens_at(16, 9)
    return _plan_of_path(poses.astype(np.float64).tobytes(), steps, lens, closure_step)


@lru_cache(maxsize=16)
def _plan_of_path(packed_poses: bytes, steps: int, lens: Lens | None, closure_step: int | None) -> RevisitPlan:
    """Cached, because all samples and methods of a task have one path. The poses are bytes so that they hash."""
    poses = np.frombuffer(packed_poses).reshape(-1, 4, 4)
    views, before = Views(poses, lens or ASSUMED_LENS), len(poses) - steps
    pairings = find_revisits(views, given=before + 1)
    if not pairings and closure_step is not None and comes_back(views, before, before + closure_step):
        pairings = [Pairing(before, before + closure_step)]
    if not pairings:
        pairings = widest_return(views, given=before + 1)
    if not pairings:
        reason = f"the camera never comes back within {SAME_DEG:g}° and {SAME_M:g} m of a view that it left"
        return RevisitPlan(steps, [], reason)
    revisits = []
    for pairing in pairings:
        in_steps = replace(pairing, first=pairing.first - before, again=pairing.again - before)
        revisits.append(_planned(in_steps, poses[pairing.first : pairing.again + 1], lens))
    is_retraced = any(retraces(views, pairing.first, pairing.again) for pairing in pairings)
    return RevisitPlan(steps, revisits, retraces=is_retraced)


def _planned(pairing: Pairing, poses: Poses, lens: Lens | None) -> PlannedRevisit:
    """Poses hold no depth, so only on the spot do they say what leaves the picture.

    A view of the context counts only as far as it is out of the picture in the video itself.
    """
    rotations = poses[:, :3, :3]
    after_context = rotations[max(-pairing.first, 0) :]
    on_the_spot = bool(np.ptp(poses[:, :3, 3], axis=0).max() <= _ON_THE_SPOT_M)
    left = None
    if on_the_spot:
        left = float(turned_out(rotations[0], after_context, lens or _NARROWEST_LENS).mean())
        # Without a lens, the poses can only show that too little leaves even through the narrowest one.
        if lens is None and left >= LEAST_LEFT:
            left = None
    turn = Turn.of(np.diff(summed_turns(after_context), axis=0))
    return PlannedRevisit(pairing, Outing(share=left, turn=turn), on_the_spot)
