"""What the processes of one run agree on."""

from __future__ import annotations

import json
from collections.abc import Callable, Hashable, Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any, TypeVar

from memtax.core.files import Lock, WriteError, append_text, whole_lines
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
        self._known: dict[Hashable, Any] = {}
        self.session = folder.parent if folder else None
        """The folder that also holds the run's models."""

    def get(self, name: str, kind: type[R], make: Callable[[], R]) -> R:
        """The record that all of the run's processes share under this name."""
        if self._folder is None:
            return self.in_this_process(name, make)
        folder = self._folder
        return self.in_this_process(name, lambda: _shared(folder / f"{name}.json", kind, make))

    def in_this_process(self, key: Hashable, make: Callable[[], T]) -> T:
        """A value that each process makes once for itself. `cached_in_context` is the way to ask for one."""
        if key not in self._known:
            self._known[key] = make()
        return self._known[key]

    def table(self, name: str) -> SharedTable:
        """A new view of the table. Without a folder it shares nothing, so each process should ask once."""
        return SharedTable(self._folder / f"{name}.jsonl" if self._folder else None)

    def has(self, name: str) -> bool:
        return name in self._known or (self._folder is not None and (self._folder / f"{name}.json").exists())


class SharedTable:
    """Many texts in one file, each made by the first process that asks for it."""

    def __init__(self, file: Path | None) -> None:
        self._file = file
        self._known: dict[str, str] = {}
        self._bytes_read = 0

    def get(self, names: Iterable[str], make: Callable[[list[str]], dict[str, str]]) -> dict[str, str]:
        """`make` is given the names that have no text yet."""
        names = list(names)
        if any(name not in self._known for name in names):
            with Lock(self._file.with_suffix(".lock")) if self._file else nullcontext():
                known = self.all()
                self._add(make([name for name in names if name not in known]))
        return {name: self._known[name] for name in names}

    def all(self) -> dict[str, str]:
        if self._file:
            for line in whole_lines(self._file, self._bytes_read):
                self._bytes_read += len(line)
                self._known |= json.loads(line)
        return self._known

    def _add(self, texts: dict[str, str]) -> None:
        self._known |= texts
        if self._file and texts:
            append_text(self._file, json.dumps(texts) + "\n")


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
