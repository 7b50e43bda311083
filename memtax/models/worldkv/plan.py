"""The frame count and the camera files that WorldKV needs for a request."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np

from memtax.core.camera import hold_last
from memtax.core.protocol import Request
from memtax.models.upstream import without_position_noise

BLOCK = 3
"""Latents generated at a time."""
RECENT = 6
"""Latents of the recent window, which upstream fixes."""
INTRINSICS_SIZE = (832, 480)
"""Upstream reads intrinsics as pixels of an image this size, whatever size it generates."""


def padded_length(frames: int, window: int) -> int:
    """The fewest frames, 12k − 3, that hold `frames` and fill an attention window of `window` latents.

    Upstream shortens any other length and squeezes the whole trajectory into what is left. In a video shorter than
    the window, it takes the shortfall out of the recent latents.
    """
    latents = max(1 + math.ceil((frames - 1) / 4), window)
    return 4 * BLOCK * math.ceil(latents / BLOCK) - 3


def write_camera(folder: Path, request: Request, length: int) -> None:
    """Write `poses.npy` and `intrinsics.npy`, with `length` rows each. Upstream's axes and direction are ours."""
    poses = without_position_noise(hold_last(request.camera_to_world, length))
    (fx, _, cx), (_, fy, cy), _ = request.intrinsics(*INTRINSICS_SIZE)
    np.save(folder / "poses.npy", poses)
    np.save(folder / "intrinsics.npy", np.tile([fx, fy, cx, cy], (length, 1)))
