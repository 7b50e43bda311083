"""A camera path of the user's choice, from photos, or from the first frames and prompts of CASM's A and OV samples."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from memtax.core.camera import Lens, Poses, relative_to, turn_sizes
from memtax.core.errors import ConfigError
from memtax.core.protocol import Task
from memtax.datasets.casm import Casm
from memtax.datasets.poses import check_steps
from memtax.datasets.sample import ClosureSample, LensSource, Listing, Sample
from memtax.datasets.suite import Suite

HOME_DEG, HOME_M = 1.0, 0.05
"""How near to its first pose a camera must be for closure to compare the two views."""


def _linger(pause: int) -> list[float]:
    """The input is out of view during the first pause, and what the model invented at 90° during the second."""
    return [0, *[90] * (1 + pause), *[0] * (1 + pause), 90]


READY_MADE: dict[str, dict[str, list[float]]] = {
    "spin": {"spin": [0, 90, 180, 270, 360, 450, 540]},
    "linger": {f"pause{pause}": _linger(pause) for pause in range(4)},
}
"""The tasks that an empty table in the config names: for each suite, its tasks' yaw at each chunk boundary."""


@dataclass(frozen=True)
class TurnSample(ClosureSample):
    source: Sample

    def prompt(self) -> str:
        return self.source.prompt()

    def first_frame(self) -> Path:
        return self.source.first_frame()

    def lens(self) -> Lens:
        return self.source.lens()

    @property
    def lens_source(self) -> LensSource:
        return self.source.lens_source

    def warnings(self) -> list[str]:
        return self.source.warnings()


@dataclass
class Turns(Suite):
    name: str
    tasks: Sequence[Task]
    source: Suite

    def listing(self) -> Listing:
        suite, notes = self.source, []
        # These paths are long, so a task may have a shorter list of its own.
        if isinstance(suite, Casm):
            own = own_list(suite.sample_list, self.name)
            if own.exists():
                suite = replace(suite, sample_list=own)
                notes.append(f"{self.name} starts from the samples in {own}")
        source = suite.listing()
        starts = [sample for sample in source.samples if sample.task.closure]
        absent = [sample for sample in source.absent if self.source.task_of(sample).closure]
        if not starts and not absent:
            raise ConfigError(f"tasks.{self.name} starts from the A and OV samples, but the list has none. Add some.")
        return Listing(
            [
                TurnSample(self._id(task, start.id), task, self._scene(start), start.start_frame, start)
                for task in self.tasks
                for start in starts
            ],
            [self._id(task, sample) for task in self.tasks for sample in absent],
            notes,
        )

    def _scene(self, start: Sample) -> str | None:
        """Rollouts from one image rise and fall together, so intervals must count them once."""
        return start.scene or (start.id if len(self.tasks) > 1 else None)

    def _id(self, task: Task, sample: str) -> str:
        return sample if len(self.tasks) == 1 else f"{task.mode}_{sample}"


def own_list(sample_list: Path, task: str) -> Path:
    """The list that a task takes in place of CASM's if it is there, as `casm_test.spin.jsonl`."""
    return sample_list.with_suffix(f".{task}{sample_list.suffix}")


def closure_task(suite: str, mode: str, poses: Poses, where: object, units_fix: str = "") -> Task:
    """The task that follows these poses. Closure is scored on the last return to frame 0, at its nearest frame."""
    poses = check_steps(relative_to(poses, poses[0]), where, units_fix)
    degrees = turn_sizes(poses[0], poses)
    distance = np.maximum(degrees / HOME_DEG, np.linalg.norm(poses[:, :3, 3], axis=1) / HOME_M).round(4)
    home = np.flatnonzero(distance <= 1)
    visits = np.split(home, np.flatnonzero(np.diff(home) > 1) + 1)
    if len(visits) < 2:
        raise ConfigError(
            f"{where}: the camera must leave its first view and come back to it, within {HOME_DEG:g}° and "
            f"{HOME_M:g} m, or there is nothing to compare. End the path where it starts."
        )
    last = visits[-1][::-1]
    return Task(suite, mode, len(poses), poses, int(last[distance[last].argmin()]))
