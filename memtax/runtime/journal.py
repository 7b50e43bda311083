"""What the witness saw a model read."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path

from memtax.models.process.witness import JOURNAL, note


@dataclass(frozen=True)
class Read:
    """One version of a file, as the model met it."""

    path: str
    stamp: str
    digest: str | None = None
    """None for a large file."""
    scratch: bool = False
    """Whether it was written during a rollout, before the model first read it: the work of a tool that it calls."""


@dataclass
class Journal:
    reads: list[Read] = field(default_factory=list)
    """Without the files that the model wrote."""
    written: set[str] = field(default_factory=set)
    versions: dict[str, str] = field(default_factory=dict)
    """Of the libraries in processes that have ended."""

    @classmethod
    def read(cls, folder: Path) -> Journal:
        journal, began, scratch = cls(), float("inf"), dict[str, bool]()
        # The last line may still be on its way.
        lines = (folder / JOURNAL).read_bytes().split(b"\n")[:-1] if (folder / JOURNAL).exists() else []
        for entry in map(json.loads, lines):
            began = entry.get("began_ns", began)
            journal.versions |= entry.get("versions", {})
            if "written" in entry:
                journal.written.add(entry["written"])
            elif path := entry.get("path"):
                fresh = scratch.setdefault(path, entry["changed_ns"] >= began and not path.endswith(".py"))
                journal.reads.append(Read(path, entry["stamp"], entry["digest"], fresh))
        journal.reads = [read for read in dict.fromkeys(journal.reads) if read.path not in journal.written]
        return journal


def note_rollout(folder: Path, mark: Path) -> None:
    """A rollout began when `mark` was made. Files have a coarser clock than `time.time`."""
    note(str(folder), {"began_ns": mark.stat().st_ctime_ns})
