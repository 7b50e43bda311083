"""The benchmark's rules: tasks, frame pairing, seeds, and the request that a model receives."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from memtax.core.camera import Lens, Poses, yaw_poses

Frame = NDArray[np.uint8]
"""RGB, shaped (height, width, 3). A run of frames has one more axis in front."""

PROTOCOL_VERSION = 1
CHUNK = 81
CASM_HFOV = 52.67


@dataclass(frozen=True)
class Task:
    """A row of the protocol. `mode` is its name in results; MemoBench's two splits count as a task each."""

    suite: str
    mode: str
    chunks: int
    turns: tuple[float, ...] = ()
    """Degrees to the right in each chunk. Empty where the camera follows the ground truth."""

    @property
    def frames(self) -> int:
        return self.chunks * CHUNK

    @property
    def closure(self) -> bool:
        """Whether the score compares the last frame with the first, and not each frame with its ground truth."""
        return bool(self.turns)

    def trajectory(self) -> Poses:
        """A closure task's poses. Each chunk starts on the pose that ended the one before."""
        starts = np.cumsum((0.0, *self.turns[:-1]))
        steps = np.arange(CHUNK) / (CHUNK - 1)
        return yaw_poses((starts[:, None] + np.outer(self.turns, steps)).ravel())


TASKS = {
    task.mode: task
    for task in (
        Task("casm", "A", 4, (45, 45, -45, -45)),
        Task("casm", "OV", 2, (45, -45)),
        Task("casm", "D", 3),
        Task("memobench", "synthetic", 3),
        Task("memobench", "real", 3),
    )
}
SUITES = ("casm", "memobench")


def result_prefix(suite: str) -> str:
    """What a method's results folder is called, before the method's name."""
    return "res_casm_test_" if suite == "casm" else f"res_{suite}_"


def modes_of(suite: str) -> list[str]:
    return [mode for mode, task in TASKS.items() if task.suite == suite]


def pair_frames(generated: int, reference: int) -> list[int]:
    """The reference frame for each generated frame: round(i·(F−1)/(N−1)), with ties going to the even frame."""
    return _spread(generated, 0, reference - 1)


def pair_phases(generated: int, reference: int, exits: int, reenters: int) -> dict[str, list[tuple[int, int]]]:
    """(generated, reference) index pairs of MemoBench's three phases. Neighbouring phases share their end frame.

    `exits` and `reenters` are the reference frames at which the subject leaves the view and returns to it.
    """
    hidden = max(2, min(round(exits / reference * generated), generated - 4))
    back = max(hidden + 2, min(round(reenters / reference * generated), generated - 1))
    ranges = {
        "visible": (0, hidden, 0, exits),
        "disappeared": (hidden, back, exits, reenters),
        "reappear": (back, generated - 1, reenters, reference - 1),
    }
    return {
        name: list(enumerate(_spread(last - first + 1, start, end), first))
        for name, (first, last, start, end) in ranges.items()
    }


def _spread(count: int, start: int, end: int) -> list[int]:
    # Multiply before dividing: np.linspace lands on the other side of some ties.
    return [round(start + i * (end - start) / max(count - 1, 1)) for i in range(count)]


def sample_seed(run_seed: int, sample: str) -> int:
    """A 31-bit seed that depends on nothing but the run's seed and the sample's id."""
    return int.from_bytes(hashlib.sha256(f"{run_seed}:{sample}".encode()).digest()[:4], "big") >> 1


@dataclass(frozen=True)
class Request:
    """All that a model is told about one sample. It never holds a later ground-truth frame."""

    first_frame: Frame
    prompt: str
    camera_to_world: Poses
    """One pose for each frame to generate, relative to frame 0."""
    lens: Lens
    seed: int

    @property
    def num_frames(self) -> int:
        return len(self.camera_to_world)

    def intrinsics(self, width: int, height: int) -> NDArray[np.float64]:
        """The 3×3 camera matrix, in pixels, of the first frame stretched to this size."""
        return self.lens.matrix(width, height)

    def chunks(self) -> list[slice]:
        """The 81-frame slices of the rollout."""
        return [slice(start, min(start + CHUNK, self.num_frames)) for start in range(0, self.num_frames, CHUNK)]
