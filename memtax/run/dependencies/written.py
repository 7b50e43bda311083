"""The files that models have written themselves, such as a download, a prompt cache or a log."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from memtax.core.files import Lock, append_text, whole_lines
from memtax.machine.read_log import being_written
from memtax.store.digests import ABSENT
from memtax.store.layout import WRITTEN, work_folder


@dataclass(frozen=True)
class Write:
    """A line of written.jsonl."""

    path: str
    versions: list[str]
    """The digests that a model found and left there. None are taken of a file that no video depends on."""
    anew: bool = False
    """Whether someone else had changed the file, so that the earlier versions no longer lead to these."""
    sources: list[str] = field(default_factory=list)
    """The weights that the model read as it wrote the file. A video that reads only the file depends on them too."""


class OwnFiles:
    """All the versions that models have taken such a file through count as one, and it may be deleted.

    The methods of a results folder share the list, since those of a sweep share their caches.
    """

    def __init__(self, results: Path, project: Path, session: Path | None) -> None:
        self._file, self._lock_file = results / WRITTEN, work_folder(results) / "locks" / WRITTEN
        self._project, self._session = f"{project.resolve()}/", session
        self._versions: dict[str, set[str]] = {}
        self._sources: dict[str, set[str]] = {}
        self._latest_line: dict[str, int] = {}
        self._in_progress: set[str] = set()
        self.position = 0
        """How far the list has been read."""
        self.refresh()

    def refresh(self) -> None:
        # In this order, since a step is added to the list before it stops being in progress.
        self._in_progress = set(map(self._key, being_written(self._session))) if self._session else set()
        with suppress(OSError):
            for line in whole_lines(self._file, self.position):
                self.position += len(line)
                # A full disk may have cut a line short.
                with suppress(ValueError, TypeError):
                    self._take(Write(**json.loads(line)))

    def has(self, path: str | Path) -> bool:
        if not self._versions and not self._in_progress:
            return False
        key = self._key(path)
        return key in self._versions or key in self._in_progress

    def versions(self, path: str | Path) -> set[str]:
        return self._versions.get(self._key(path), set()) if self._versions else set()

    def are_one(self, path: Path, *values: str) -> bool:
        if ABSENT in values and self.is_being_written(path):
            return True
        versions = self.versions(path)
        return bool(versions) and all(value == ABSENT or value.split()[0] in versions for value in values)

    def sources(self, path: str) -> list[Path]:
        names = self._sources.get(self._key(path), ()) if self._sources else ()
        return [Path(self._project, name) for name in sorted(names)]

    def is_being_written(self, path: str | Path | None) -> bool:
        return bool(self._in_progress and path and self._key(path) in self._in_progress)

    def written_since(self, path: str, position: int) -> bool:
        return self.listed_since(path, position) or self.is_being_written(path)

    def listed_since(self, path: str, position: int) -> bool:
        return self.position > position and self._latest_line.get(self._key(path), 0) > position

    def add(self, writes: Iterable[Write]) -> None:
        lines = []
        for write in writes:
            sources = [source.removeprefix(self._project) for source in write.sources]
            lines.append(json.dumps(asdict(write) | {"path": self._key(write.path), "sources": sources}) + "\n")
        if lines:
            with Lock(self._lock_file):
                append_text(self._file, "".join(lines))

    def _take(self, write: Write) -> None:
        earlier = set[str]() if write.anew else self._versions.get(write.path, set())
        self._versions[write.path] = earlier | set(write.versions)
        self._latest_line[write.path] = self.position
        if write.sources:
            self._sources.setdefault(write.path, set()).update(write.sources)

    def _key(self, path: str | Path) -> str:
        folder, name = os.path.split(path)
        return f"{os.path.realpath(folder)}/{name}".removeprefix(self._project)
