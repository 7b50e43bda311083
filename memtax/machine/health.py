"""What a run has learnt about a method: which slots it cannot use, and whether it is worth another try."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from memtax.core.files import Lock
from memtax.models.process.wire import post

MOST_TRIES = 3
"""After this many failed loads, or this many samples with the same error, the fault is the method's own."""


@dataclass
class Health:
    refusal: str | None = None
    """Why no further copy may be loaded."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The error of each slot that it cannot use."""
    failed_loads: int = 0
    """How many loads failed with an error that does not point at the GPU."""
    loaded_on: dict[str, bool] = field(default_factory=dict)
    """The slots on which it has loaded, and whether it has finished a video there."""
    tasks_done: list[str] = field(default_factory=list)
    failures: dict[str, list[str]] = field(default_factory=dict)
    """The task of each sample that failed, by the failure's `error_pattern`."""
    messages: dict[str, str] = field(default_factory=dict)
    """The first error of each pattern."""

    @classmethod
    def of(cls, session: Path, method: str) -> Health:
        file = _file(session, method)
        return cls(**json.loads(file.read_text())) if file.exists() else cls()

    def may_load(self, slot: str) -> bool:
        """Any number of GPUs may be full. After a few other load errors, it keeps to slots where it has loaded."""
        worth_it = self.failed_loads < MOST_TRIES or slot in self.loaded_on
        return worth_it and not self.refusal and slot not in self.left_out

    def refuse(self, reason: str) -> None:
        """No copy of the method loads again in this run. The first reason stays."""
        self.refusal = self.refusal or reason

    def add_success(self, slot: str, task: str) -> None:
        self.loaded_on[slot] = True
        if task not in self.tasks_done:
            self.tasks_done.append(task)

    def add_failure(self, task: str, cause: str, message: str) -> None:
        self.failures.setdefault(error_pattern(cause), []).append(task)
        self.messages.setdefault(error_pattern(cause), message)

    def repeated_error(self, task: str) -> str | None:
        """The error that this task's samples would end in. Each task gets a try, and one success clears it for good."""
        for kind, tasks in self.failures.items():
            never_worked = [failed for failed in tasks if failed not in self.tasks_done]
            if task in never_worked and len(never_worked) >= MOST_TRIES:
                return self.messages[kind]
        return None


@contextmanager
def editing_health(session: Path, method: str) -> Iterator[Health]:
    """Yield the method's health under a lock, and save what the block changes."""
    file = _file(session, method)
    with Lock(file.with_suffix(".lock")):
        health = Health.of(session, method)
        yield health
        post(file, asdict(health))


def error_pattern(cause: str) -> str:
    """Failures are equal if their first lines differ only in numbers and paths."""
    return re.sub(r"\S*/\S+|\d+", "#", cause.partition("\n")[0])


def _file(session: Path, method: str) -> Path:
    return session / "health" / f"{method}.json"
