"""What a suite is: some tasks, and the samples that they run on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from memtax.core.protocol import Task
from memtax.datasets.sample import Listing, Sample


class Suite(Protocol):
    """Inherit from this to take its defaults. Making one reads nothing from disk."""

    name: str
    """Its marker, and part of its results folders' names."""
    tasks: Sequence[Task]
    listed: bool = True
    """Whether the user chose its samples, so that an absent one is missing. If not, a download is its own list."""

    def listing(self) -> Listing: ...

    def task_of(self, sample: str) -> Task:
        """The task of a sample that is known only by its id."""
        return next((task for task in self.tasks if sample.startswith(f"{task.mode}_")), self.tasks[0])

    def faults(self, samples: Sequence[Sample]) -> list[str]:
        """What would spoil generating, and shows only in all the samples together."""
        return []
