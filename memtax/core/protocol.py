"""The benchmark's rules: tasks, frame pairing, seeds, and the request that a model receives."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from memtax.core.camera import Lens, Poses, yaw_poses

Frame = NDArray[np.uint8]
"""RGB, shaped (height, width, 3). A run of frames has one more axis in front."""
Side = Literal["left", "right"]

PROTOCOL_VERSION = 1
CHUNK = 81
FPS = 16
"""Of the videos that memtax writes, unless a model states its own."""
MOST_FRAMES = 100 * CHUNK
CASM_HFOV = 52.67
CASM_YAW = {"A": (0, 45, 90, 45, 0), "OV": (0, 45, 0)}
"""Degrees to the right at each chunk boundary."""


@dataclass(frozen=True, eq=False)
class Task:
    """A row of the protocol. `mode` is its name in results; MemoBench's two splits count as a task each."""

    suite: str
    mode: str
    frames: int
    """How many a model is asked for, unless the sample has a length of its own."""
    poses: Poses | None = None
    """The path of a closure task. None where the camera follows the ground truth."""
    closure_frame: int = -1
    """The frame of a closure task that is back at the first view."""
    any_length: bool = False
    """Whether a video made elsewhere may have another length, and is then spread over the ground truth."""
    cycle: bool = False
    """Whether the camera goes out along the clip and back."""
    context: int = 0
    """How many of a sample's first frames the model is given. The last of them is its first frame."""
    image_only: bool = False
    """Whether its samples have no clip."""
    returns: bool = False
    """Whether the user says that each video is meant to end where it began."""
    shares_ids: bool = False
    """Whether another suite may have samples of the same names."""

    @classmethod
    def turning(cls, suite: str, mode: str, yaw: Sequence[float]) -> Task:
        poses = turn_path(yaw)
        return cls(suite, mode, len(poses), poses)

    @property
    def closure(self) -> bool:
        """Whether the score compares one late frame with the first, and not each frame with its ground truth."""
        return self.poses is not None or self.image_only

    def trajectory(self) -> Poses:
        assert self.poses is not None
        return self.poses.copy()


def turn_path(yaw: Sequence[float]) -> Poses:
    """A turn on the spot, from its degrees at each chunk boundary. A chunk starts on the pose that ended the last."""
    steps = np.arange(CHUNK) / (CHUNK - 1)
    return yaw_poses((np.array(yaw[:-1])[:, None] + np.outer(np.diff(yaw), steps)).ravel())


TASKS = {
    task.mode: task
    for task in (
        Task.turning("casm", "A", CASM_YAW["A"]),
        Task.turning("casm", "OV", CASM_YAW["OV"]),
        Task("casm", "D", 3 * CHUNK),
        Task("memobench", "synthetic", 3 * CHUNK, any_length=True),
        Task("memobench", "real", 3 * CHUNK, any_length=True),
    )
}
"""The paper's tasks."""
PHASES = ("visible", "disappeared", "reappear")
SUITES = ("casm", "memobench")


def result_prefix(suite: str) -> str:
    """What a method's results folder is called, before the method's name."""
    return "res_casm_test_" if suite == "casm" else f"res_{suite}_"


def modes_of(suite: str) -> list[str]:
    return [mode for mode, task in TASKS.items() if task.suite == suite]


def casm_tasks(turns: Mapping[str, Side]) -> dict[str, Task]:
    """CASM's tasks by mode. `turns` says which way A and OV turn first, and one that it leaves out turns right."""
    tasks = {mode: TASKS[mode] for mode in modes_of("casm")}
    for mode, side in turns.items():
        if side == "left":
            tasks[mode] = Task.turning("casm", mode, [-degrees for degrees in CASM_YAW[mode]])
    return tasks


def pair_frames(generated: int, truth: int) -> list[int]:
    """The truth frame for each generated frame: round(i·(F−1)/(N−1)), with ties going to the even frame."""
    return _spread(generated, 0, truth - 1)


def pair_phases(generated: int, truth: int, exits: int, reenters: int) -> dict[str, list[tuple[int, int]]]:
    """(generated, truth) index pairs of MemoBench's three phases. Neighbouring phases share their end frame.

    `exits` and `reenters` are the truth frames at which the subject leaves the view and returns to it.
    """
    hidden = max(2, min(round(exits / truth * generated), generated - 4))
    back = max(hidden + 2, min(round(reenters / truth * generated), generated - 1))
    ranges = ((0, hidden, 0, exits), (hidden, back, exits, reenters), (back, generated - 1, reenters, truth - 1))
    return {
        name: list(enumerate(_spread(last - first + 1, start, end), first))
        for name, (first, last, start, end) in zip(PHASES, ranges, strict=True)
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
    sample: str = ""
    """The sample's id. Like `task`, it is for logs: the frames must not depend on it."""
    task: str = ""
    context_frames: Frame | None = None
    """The clip up to and including `first_frame`, where the dataset gives a context."""
    context_poses: Poses | None = None
    """One for each of those frames, relative to `first_frame`."""
    pose_every: int = 1
    """The method's setting: how many frames lie between two poses of a pose file, and in one step of `keys`."""
    keys: list[list[str]] | None = None
    """For a method with `keys`, those to hold in each step. `camera_to_world` is then the path that they ask for."""

    @property
    def num_frames(self) -> int:
        return len(self.camera_to_world)

    def intrinsics(self, width: int, height: int) -> NDArray[np.float64]:
        """The 3×3 camera matrix, in pixels, of the first frame stretched to this size."""
        return self.lens.matrix(width, height)

    def chunks(self) -> list[slice]:
        """The 81-frame slices of the rollout."""
        return [slice(start, min(start + CHUNK, self.num_frames)) for start in range(0, self.num_frames, CHUNK)]
