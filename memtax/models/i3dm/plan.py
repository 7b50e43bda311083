"""I3DM's clips and pose formats, and the memory and time that it needs."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from memtax.core.camera import Poses, hold_last, relative_to
from memtax.models.needs import RESIDENT, TEXT_ON_HOST, UMT5_GIB, Needs, Options, Placement, guided_passes
from memtax.models.upstream import window_starts

CLIP = 77
"""The length that the model was trained on."""
KEY_FRAMES = slice(None, None, 4)
"""The frames of a clip that query the memory, and afterwards join it."""
CONTEXT = 4
"""Frames retrieved for each clip."""
SCENE_MARGIN = 1.35
STILL_METRES = 1e-4
"""Cameras closer than this to their centre differ by rounding: float32 resolves 0.06 mm at a kilometre."""

_LOADING_GIB, _GENERATING_GIB, _HOST_GIB = 18.8, 16.0, 20.4
_PASS_S, _CLIP_S = 0.31, 6.3


def clips(poses: Poses) -> list[Poses]:
    """The poses of each clip. A clip starts on the frame that ended the one before."""
    return [hold_last(poses[start:], CLIP) for start in window_starts(len(poses), CLIP - 1)]


def control_poses(poses: Poses, units_per_metre: float) -> Poses:
    """Poses for the camera branch, which takes translations at face value."""
    scaled = poses.copy()
    scaled[:, :3, 3] *= units_per_metre
    return scaled


def memory_poses(poses: Poses) -> Poses:
    """Poses for retrieval and rendering: seen from their mean camera, and scaled to a scene of fixed size.

    This is upstream's `preprocess_poses` wherever that is defined. For a camera that only turns, upstream divides
    zero by zero and goes on to produce black frames, or blows rounding noise up to the size of the scene.
    """
    result = relative_to(poses, _mean_camera(poses))
    extent = np.abs(result[:, :3, 3]).max()
    result[:, :3, 3] *= 1 / (SCENE_MARGIN * extent) if extent > STILL_METRES else 0
    return result


def _mean_camera(poses: Poses) -> NDArray[np.float64]:
    camera = poses.mean(axis=0)
    down, forward = camera[:3, 1], camera[:3, 2]
    right = np.cross(down, forward)
    if np.linalg.norm(right) < 1e-6:
        # Views that cancel have no mean direction, and any shared axes keep their geometry.
        camera[:3, :3] = poses[0, :3, :3]
    else:
        axes = np.stack([right, np.cross(forward, right), forward], axis=1)
        camera[:3, :3] = axes / np.linalg.norm(axes, axis=0)
    return camera


def placements(options: Options, gpus: int, frames: int) -> list[Placement]:
    return [
        Placement(RESIDENT, _GENERATING_GIB + UMT5_GIB, _HOST_GIB, "computed", "measured"),
        Placement(TEXT_ON_HOST, _LOADING_GIB, _HOST_GIB, "measured", "measured"),
    ]


def seconds(options: Options, frames: int) -> float:
    return len(window_starts(frames, CLIP - 1)) * (guided_passes(options) * _PASS_S + _CLIP_S)


NEEDS = Needs(placements, seconds, timed_on="an H200")
