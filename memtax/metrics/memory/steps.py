"""How a video's camera moves from each frame to the next, through its context and on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from memtax.core.revisits import runs
from memtax.metrics.camera.rotations import Array
from memtax.metrics.camera.tracking import MOST_LOST, Motion


@dataclass(frozen=True)
class Steps:
    first: int
    """The frame that the first step starts from. A context's frames are negative."""
    turns: Array
    """(steps, 2): degrees to the right and upwards."""
    lost: NDArray[np.bool_]
    flow: NDArray[np.float32]
    """As in `Motion`."""

    @classmethod
    def of(cls, motion: Motion, first: int = 0) -> Steps:
        """A camera that turns one way before and after some lost frames, as past a bare wall, turns during them too."""
        turns, lost = np.diff(motion.turns, axis=0), motion.lost[1:]
        for start, end in runs(lost):
            if start > 0 and end < len(lost) and turns[start - 1] @ turns[end] > 0:
                turns[start:end] = min(turns[start - 1], turns[end], key=np.linalg.norm)
        return cls(first, turns, lost, motion.flow[1:])

    @property
    def is_untracked(self) -> bool:
        return bool(self.lost.sum() > MOST_LOST * len(self.lost))

    def is_tracked(self, frame: int) -> bool:
        """Whether tracks lead to this frame or from it, as they do not in a flash."""
        place = frame - self.first
        return not self.lost[max(place - 1, 0) : place + 1].all()

    def between(self, first: int, last: int) -> Steps:
        steps = slice(first - self.first, last - self.first)
        return Steps(first, self.turns[steps], self.lost[steps], self.flow[steps])

    def followed_by(self, later: Steps) -> Steps:
        turns, lost = np.concatenate([self.turns, later.turns]), np.concatenate([self.lost, later.lost])
        return Steps(self.first, turns, lost, np.concatenate([self.flow, later.flow]))
