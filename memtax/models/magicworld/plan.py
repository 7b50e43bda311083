"""MagicWorld's calls and pose format, in NumPy."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from memtax.core.protocol import Request

TRAINED_WINDOW = 81


def calls(frames: int, window: int) -> list[NDArray[np.intp]]:
    """The pose index of each frame of each call. Past the end, the last pose is held.

    A call's first frame redraws its start image, so it takes the pose that ended the call before.
    """
    return [np.minimum(start + np.arange(window), frames - 1) for start in range(0, max(frames - 1, 1), window - 1)]


def pose_rows(request: Request) -> NDArray[np.float64]:
    """A RealEstate10K row for each frame: id, fx fy cx cy as fractions of the image, two zeros, world-to-camera 3×4."""
    rows = np.zeros((request.num_frames, 19))
    lens = request.intrinsics(1, 1)
    rows[:, 1:5] = lens[0, 0], lens[1, 1], lens[0, 2], lens[1, 2]
    rows[:, 7:] = np.linalg.inv(request.camera_to_world)[:, :3].reshape(-1, 12)
    return rows
