"""What the frames of a camera path look at, from the poses alone."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from memtax.core.camera import Lens, Poses

SAME_DEG, SAME_M = 2.0, 0.2
"""How near two poses must be for their pictures to be compared pixel by pixel."""
_SCENE_M = 10.0  # Poses hold no depth, so each camera is taken to look at a point this far ahead.

Frames = int | slice | NDArray[np.intp]


def is_same_place(a: NDArray[np.float64], b: NDArray[np.float64]) -> bool:
    """Whether two poses are within SAME_DEG and SAME_M of each other."""
    return bool(_mismatch(a, b) <= 1)


def _mismatch(a: Poses, b: Poses) -> NDArray[np.float64]:
    trace = np.einsum("...ij,...ij->...", a[..., :3, :3], b[..., :3, :3])
    degrees = np.degrees(np.arccos(np.clip((trace - 1) / 2, -1, 1)))
    metres = np.linalg.norm(a[..., :3, 3] - b[..., :3, 3], axis=-1)
    return np.maximum(degrees / SAME_DEG, metres / SAME_M).round(4)


class Views:
    """Each method takes two selections of frames, which are broadcast against each other."""

    def __init__(self, poses: Poses, lens: Lens) -> None:
        self._poses, self._rotations, self._positions = poses, poses[:, :3, :3], poses[:, :3, 3]
        self._targets = self._positions + _SCENE_M * self._rotations[:, :, 2]
        self._fields = np.radians([lens.hfov, lens.vfov])

    def __len__(self) -> int:
        return len(self._positions)

    def mismatch(self, a: Frames, b: Frames) -> NDArray[np.float64]:
        """How far two poses differ. At 1 or less they are the same place."""
        return _mismatch(self._poses[a], self._poses[b])

    def shift(self, a: Frames, b: Frames) -> NDArray[np.float64]:
        """How far apart two views are, in widths or heights of the picture. From 1 on they share nothing."""
        return np.minimum(self._off_centre(a, b), self._off_centre(b, a)).round(6)

    def _off_centre(self, camera: Frames, other: Frames) -> NDArray[np.float64]:
        ray = self._targets[other] - self._positions[camera]
        x, y, z = np.einsum("...ij,...i->j...", self._rotations[camera], ray)
        across, down = np.arctan2(abs(x), z), np.arctan2(abs(y), np.hypot(x, z))
        return np.maximum(across / self._fields[0], down / self._fields[1])
