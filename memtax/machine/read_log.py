"""What a model was seen to use: by the read tracer in its Pythons, and from outside in any of its processes.

A step is the load, or one rollout. A command has no load.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from memtax.core.files import whole_lines
from memtax.models.process import tracer


@dataclass(frozen=True)
class Read:
    """One version of a file, as the model met it."""

    stamp: str
    inode: str
    digest: str | None
    """None for a large file."""

    @property
    def changed_ns(self) -> int:
        return int(self.stamp.split()[2])


@dataclass
class Step:
    began_ns: int
    """By the clock of the files, which is coarser than `time.time`."""
    reads: dict[str, list[Read]] = field(default_factory=dict)
    listings: dict[str, list[str]] = field(default_factory=dict)
    """The names in each folder, when it was first listed."""
    links: dict[str, str] = field(default_factory=dict)
    """The target of each link that the model resolved."""
    missing: set[str] = field(default_factory=set)
    """The paths that it looked for in vain."""
    sought: set[str] = field(default_factory=set)
    """The missing paths that the user's own code looked for, and not only a library."""
    written: set[str] = field(default_factory=set)
    created: set[str] = field(default_factory=set)
    """Those of the written paths that were not there before."""


class ReadLog:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.load = Step((folder / tracer.SCOPE).stat().st_ctime_ns)
        self.earlier = Step(self.load.began_ns)
        """All the rollouts before the latest."""
        self.latest = self.load
        self.traced: set[str] = set()
        """The files that a traced Python read."""
        self.scratch: set[str] = set()
        """The files that it overwrote without having read them."""
        self.open: set[str] = set()
        """The files that it has held open, with their links resolved."""
        self.packages: set[str] = set()
        """The folder or the file of each top-level module."""
        self.caches: set[str] = set()
        """Its Python environments, and the folders that its cache variables named."""
        self.versions: dict[str, str] = {}
        """The versions of the libraries in its processes that have ended."""
        self._homes = json.loads((folder / tracer.SCOPE).read_bytes())["homes"]
        self._bytes_read = 0

    @staticmethod
    def of(folder: Path) -> ReadLog:
        """The log, as far as it has been written. Each line is read once, however many rollouts follow."""
        log = _log_in(folder)
        for line in whole_lines(folder / tracer.READ_LOG, log._bytes_read):
            log._bytes_read += len(line)
            log._add(json.loads(line))
        return log

    @property
    def steps(self) -> tuple[Step, Step, Step]:
        return self.load, self.earlier, self.latest

    def _add(self, entry: dict[str, Any]) -> None:
        if "began_ns" in entry:
            self._begin_rollout(entry["began_ns"])
        elif "versions" in entry:
            self.versions |= entry["versions"]
        elif "contained" not in entry:
            self._add_use(entry["kind"], entry["path"], entry)
        # The other lines come from a container, where a file may have another path.
        elif "inode" not in entry:
            file = Path(entry["path"])
            folder = _on_the_host(str(file.parent), entry["contained"], self._homes) or file.parent
            self._add_use(entry["kind"], str(Path(folder, file.name)), entry)
        elif path := _on_the_host(entry["path"], entry["inode"], self._homes):
            self._add_use(entry["kind"], path, entry)

    def _begin_rollout(self, began_ns: int) -> None:
        if self.latest is not self.load:
            self.earlier.reads |= self.latest.reads
            self.earlier.listings |= self.latest.listings
            self.earlier.missing |= self.latest.missing
            self.earlier.written |= self.latest.written
        self.latest = Step(began_ns)

    def _add_use(self, kind: str, path: str, entry: dict[str, Any]) -> None:
        """A "held" file was seen open from outside. Every other kind comes from the tracer."""
        step = self.latest
        if kind in ("read", "held"):
            step.reads.setdefault(path, []).append(Read(entry["stamp"], entry["inode"], entry["digest"]))
            if kind == "read":
                self.traced.add(path)
        elif kind == "written":
            step.written.add(path)
            if not entry["existed"]:
                step.created.add(path)
            elif entry["truncates"] and path not in self.traced:
                self.scratch.add(path)
        elif kind == "missing":
            # A container lacks what it was not given.
            if "contained" in entry and os.path.lexists(path):
                return
            step.missing.add(path)
            if not entry["by_a_library"]:
                step.sought.add(path)
        elif kind == "listed":
            step.listings.setdefault(path, entry["names"])
        elif kind == "link":
            if "contained" not in entry or Path(path).is_symlink():
                step.links[path] = entry["target"]
        elif kind == "open":
            self.open.add(path)
        elif kind == "package":
            self.packages.add(path)
        elif kind == "cache":
            self.caches.add(path)


_log_in = lru_cache(16)(ReadLog)


def _on_the_host(path: str, inode: str, homes: Sequence[str]) -> str | None:
    """Where a container's file is here: at the same path, or in a folder that it has mounted under another name."""
    parts = Path(path).parts
    mounted = (Path(home, *parts[depth:]) for home in homes for depth in range(1, len(parts) + 1))
    for candidate in (Path(path), *mounted):
        with suppress(OSError):
            if tracer.inode_of(candidate.stat()) == inode:
                return str(candidate)
    # It may have been replaced since.
    return path if os.path.lexists(path) and path.startswith(tuple(homes)) else None


def note_rollout(folder: Path, mark: Path) -> None:
    """A rollout began when `mark` was made."""
    tracer.note(str(folder), {"began_ns": mark.stat().st_ctime_ns})


def being_written(session: Path) -> Iterator[str]:
    """The paths that the run's models have written in steps that are still going on."""
    for file in session.glob(f"*/{tracer.WRITING}"):
        yield from map(json.loads, whole_lines(file))
