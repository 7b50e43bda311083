"""HyDRA's calls, and the memory and time that it needs. A call turns a context of 77 frames into the next 77."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from memtax.core.camera import Poses, relative_to
from memtax.models.needs import RESIDENT, TEXT_ON_HOST, UMT5_GIB, Needs, Options, Placement, guided_passes

SLOTS = 77
NEW_FRAMES = 75
"""Upstream fills its slots with 75 frames, the first and the last of them twice."""
KEPT = slice(1, 1 + NEW_FRAMES)
SLOTS_PER_LATENT = 4

_GPU_GIB = 15.6
_PASS_S, _CALL_S = 1.31, 34.5
_HOST_GIB = 19.0
"""The three base files and the checkpoint."""


@dataclass(frozen=True)
class Window:
    """The frame whose pose each slot of one call holds."""

    context: NDArray[np.int64]
    target: NDArray[np.int64]

    def cameras(self, camera_to_world: Poses) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The context's and the target's track, each (20, 12): 3×4 poses by rows, relative to target slot 0."""
        origin = camera_to_world[self.target[0]]
        context, target = (
            relative_to(camera_to_world[frames[::SLOTS_PER_LATENT]], origin)[:, :3].reshape(-1, 12)
            for frames in (self.context, self.target)
        )
        return context, target


def windows(num_frames: int) -> list[Window]:
    """The calls after frame 0, which fills the first context. The last pose is held past the end."""
    offsets = np.clip(np.arange(SLOTS) - KEPT.start, 0, NEW_FRAMES - 1)
    targets = [np.minimum(first + offsets, num_frames - 1) for first in range(1, num_frames, NEW_FRAMES)]
    contexts = [np.zeros(SLOTS, dtype=np.int64), *targets]
    return [Window(context, target) for context, target in zip(contexts, targets, strict=False)]


def placements(options: Options, gpus: int, frames: int) -> list[Placement]:
    return [
        Placement(RESIDENT, _GPU_GIB + UMT5_GIB, _HOST_GIB),
        Placement(TEXT_ON_HOST, _GPU_GIB, _HOST_GIB, "measured"),
    ]


def seconds(options: Options, frames: int) -> float:
    return len(windows(frames)) * (guided_passes(options) * _PASS_S + _CALL_S)


NEEDS = Needs(placements, seconds, timed_on="an H200")
