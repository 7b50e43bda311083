"""What the read tracer saw a model read."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path

from memtax.models.process.tracer import READ_LOG, note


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
class ReadLog:
    reads: list[Read] = field(default_factory=list)
    """Without the files that the model wrote."""
    written: set[str] = field(default_factory=set)
    versions: dict[str, str] = field(default_factory=dict)
    """Of the libraries in processes that have ended."""

    @classmethod
    def read(cls, folder: Path) -> ReadLog:
        read_log, began, scratch = cls(), float("inf"), dict[str, bool]()
        # The last line may still be on its way.
        lines = (folder / READ_LOG).read_bytes().split(b"\n")[:-1] if (folder / READ_LOG).exists() else []
        for entry in map(json.loads, lines):
            began = entry.get("began_ns", began)
            read_log.versions |= entry.get("versions", {})
            if "written" in entry:
                read_log.written.add(entry["written"])
            elif path := entry.get("path"):
                fresh = scratch.setdefault(path, entry["changed_ns"] >= began and not path.endswith(".py"))
                read_log.reads.append(Read(path, entry["stamp"], entry["digest"], fresh))
        read_log.reads = [read for read in dict.fromkeys(read_log.reads) if read.path not in read_log.written]
        return read_log


def note_rollout(folder: Path, mark: Path) -> None:
    """A rollout began when `mark` was made. Files have a coarser clock than `time.time`."""
    note(str(folder), {"began_ns": mark.stat().st_ctime_ns})
