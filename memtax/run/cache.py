"""What the processes of one run agree on."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from memtax.core.files import Lock, WriteError
from memtax.core.records import Record
from memtax.models.process.wire import post

R = TypeVar("R", bound=Record)
T = TypeVar("T")


class RunCache:
    """The first process to ask for a record makes it, so an edit in mid-run cannot give them different ones.

    Without a folder, the run has one process.
    """

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._known: dict[str, Any] = {}

    def get(self, name: str, kind: type[R], make: Callable[[], R]) -> R:
        if name not in self._known:
            self._known[name] = make() if self._folder is None else _shared(self._folder / f"{name}.json", kind, make)
        return self._known[name]

    def local(self, name: str, make: Callable[[], T]) -> T:
        """A value that each process makes once for itself."""
        if name not in self._known:
            self._known[name] = make()
        return self._known[name]

    def has(self, name: str) -> bool:
        return name in self._known or (self._folder is not None and (self._folder / f"{name}.json").exists())


def _shared(file: Path, kind: type[R], make: Callable[[], R]) -> R:
    with Lock(file.with_suffix(".lock")):
        if not file.exists():
            # Not pydantic's JSON, which refuses a file name that is not valid text.
            content = make().model_dump()
            try:
                post(file, content)
            except OSError as error:
                raise WriteError(file, error) from error
        return kind.model_validate(json.loads(file.read_bytes()))
