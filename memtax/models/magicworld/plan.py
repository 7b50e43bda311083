"""MagicWorld's calls and pose format, and the memory that it needs. Its speed is not known."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from memtax.core.protocol import Request
from memtax.models.needs import OFFLOADED, RESIDENT, Needs, Options, Placement
from memtax.models.upstream import focal_and_centre, window_starts

TRAINED_WINDOW = 81

DEPTH_ON_HOST = "Depth Pro on the host"
_OFFLOADED_GIB = 14.3
_IDLE_GIB = 15.8
"""The most that offloading can have kept off the GPU at that peak: every network but the VAE."""
_DEPTH_GIB = 3.6
_HOST_GIB = 19.6


def calls(frames: int, window: int) -> list[NDArray[np.intp]]:
    """The pose index of each frame of each call. Past the end, the last pose is held.

    A call's first frame redraws its start image, so it takes the pose that ended the call before.
    """
    return [np.minimum(start + np.arange(window), frames - 1) for start in window_starts(frames, window - 1)]


def pose_rows(request: Request) -> NDArray[np.float64]:
    """A RealEstate10K row for each frame: id, fx fy cx cy as fractions of the image, two zeros, world-to-camera 3×4."""
    rows = np.zeros((request.num_frames, 19))
    rows[:, 1:5] = focal_and_centre(request, 1, 1)
    rows[:, 7:] = np.linalg.inv(request.camera_to_world)[:, :3].reshape(-1, 12)
    return rows


def placements(options: Options, gpus: int, frames: int) -> list[Placement]:
    peak = _OFFLOADED_GIB + _IDLE_GIB
    on_gpu = [Placement(RESIDENT, peak + _DEPTH_GIB, _HOST_GIB), Placement(DEPTH_ON_HOST, peak, _HOST_GIB)]
    offloaded = [Placement(OFFLOADED, _OFFLOADED_GIB, _HOST_GIB, "measured")]
    if options["offload"] is None:
        return on_gpu + offloaded
    return offloaded if options["offload"] else on_gpu


NEEDS = Needs(placements, savings=({"offload": True},))
