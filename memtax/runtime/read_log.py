"""What a model was seen to read: by the read tracer in its Pythons, and from outside in any of its processes."""

from __future__ import annotations

import json
import os
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from memtax.core.files import is_python_environment
from memtax.models.process import tracer


@dataclass(frozen=True)
class Read:
    """One version of a file, as the model met it."""

    path: str
    stamp: str
    digest: str | None = None
    """None for a large file."""
    scratch: bool = False
    """Whether a tool that the model calls wrote it: during a rollout before it was first read, or only for a while."""


@dataclass(frozen=True)
class Package:
    site: str
    """The folder from which it was imported."""
    file: str
    direct: bool
    """Whether the user's own code was the first to import it."""


@dataclass
class ReadLog:
    folder: Path
    has_run: bool = False
    reads: list[Read] = field(default_factory=list)
    """Without the files that the model wrote."""
    traced: set[str] = field(default_factory=set)
    """The files that a traced Python read."""
    written: set[str] = field(default_factory=set)
    missing: set[str] = field(default_factory=set)
    """Weights and configs that the model looked for in vain."""
    listings: dict[str, int] = field(default_factory=dict)
    """When each folder was first listed, in nanoseconds."""
    read_since_listing: dict[str, set[str]] = field(default_factory=dict)
    variables: set[str] = field(default_factory=set)
    packages: dict[str, Package] = field(default_factory=dict)
    programs: list[tuple[str, list[str]]] = field(default_factory=list)
    """Of each process without the tracer: its working folder, and its arguments and module path."""
    versions: dict[str, str] = field(default_factory=dict)
    """Of the libraries in processes that have ended."""

    @classmethod
    def read(cls, folder: Path) -> ReadLog:
        log, file = cls(folder), folder / tracer.READ_LOG
        if not file.exists():
            return log
        log.has_run = True
        started, began, scratch = (folder / tracer.SCOPE).stat().st_ctime_ns, float("inf"), dict[str, bool]()
        # The last line may still be on its way.
        for entry in map(json.loads, file.read_bytes().split(b"\n")[:-1]):
            began = entry.get("began_ns", began)
            if path := entry.get("path"):
                is_new = entry["changed_ns"] >= began and not path.endswith(".py")
                is_gone = entry["changed_ns"] >= started and not Path(path).exists()
                log._add_read(Read(path, entry["stamp"], entry["digest"], scratch.setdefault(path, is_new or is_gone)))
                if not entry.get("from_outside"):
                    log.traced.add(path)
            else:
                log._add(entry)
        # Seen from outside, a file has its links resolved.
        written, traced = ({os.path.realpath(path) for path in paths} for paths in (log.written, log.traced))
        reads = (read for read in dict.fromkeys(log.reads) if read.path not in log.written)
        log.reads = [read for read in reads if read.path in log.traced or read.path not in written | traced]
        return log

    def _add_read(self, read: Read) -> None:
        self.reads.append(read)
        for folder in tracer.upwards(read.path):
            if folder in self.listings:
                self.read_since_listing[folder].add(read.path)

    def _add(self, entry: dict[str, Any]) -> None:
        if "written" in entry:
            self.written.add(entry["written"])
        elif "missing" in entry:
            self.missing.add(entry["missing"])
        elif "listed" in entry:
            self.listings.setdefault(entry["listed"], entry["at_ns"])
            self.read_since_listing.setdefault(entry["listed"], set())
        elif "variable" in entry:
            self.variables.add(entry["variable"])
        elif "package" in entry:
            known = self.packages.get(entry["package"])
            if not (known and known.direct):
                self.packages[entry["package"]] = Package(entry["site"], entry["file"], entry["direct"])
        elif "words" in entry:
            self.programs.append((entry["cwd"], entry["words"]))
        self.versions |= entry.get("versions", {})

    def was_written(self, path: str) -> bool:
        """By any model process of this run."""
        real = os.path.realpath(path)
        logs = (ReadLog.read(file.parent) for file in self.folder.parent.glob(f"*/{tracer.READ_LOG}"))
        return any(real in map(os.path.realpath, log.written) for log in logs)


def note_rollout(folder: Path, mark: Path) -> None:
    """A rollout began when `mark` was made. Files have a coarser clock than `time.time`."""
    tracer.note(str(folder), {"began_ns": mark.stat().st_ctime_ns})


def watch_from_outside(supervisor: subprocess.Popen[bytes], folder: Path, places: tracer.Places) -> None:
    """Until the model ends, note the large files that its processes hold open, and the programs that it starts.

    The tracer sees neither compiled code nor a Python that was given another PYTHONPATH. Reading real weights takes
    much longer than the pause between two looks.
    """
    started, seen = time.monotonic(), set[object]()
    while True:
        with suppress(subprocess.TimeoutExpired):
            supervisor.wait(min(0.05 + (time.monotonic() - started) / 100, 0.5))
            return
        for process in _descendants(supervisor.pid):
            with suppress(psutil.Error, OSError):
                for path in _open_files(process) - seen:
                    seen.add(path)
                    _note_open_file(folder, path, places)
                if (program := (process.pid, tuple(process.cmdline()))) not in seen:
                    seen.add(program)
                    _note_program(folder, process)


def _descendants(pid: int) -> list[psutil.Process]:
    try:
        return psutil.Process(pid).children(recursive=True)
    except psutil.Error:
        return []


def _open_files(process: psutil.Process) -> set[str]:
    """Those that are open or mapped only for reading. psutil's `memory_maps` would count every page."""
    found = {file.path for file in process.open_files() if file.mode == "r"}
    for line in Path(f"/proc/{process.pid}/maps").read_bytes().splitlines():
        _, access, *_, path = line.split(maxsplit=5)
        if path.startswith(b"/") and access != b"rw-s" and b".so" not in path.rpartition(b"/")[2]:
            found.add(os.fsdecode(path))
    return found


def _note_open_file(folder: Path, path: str, places: tracer.Places) -> None:
    file = Path(path)
    if not places.counts(path) or not file.is_file():
        return
    is_large_data = file.stat().st_size > tracer.LARGE_BYTES and not _is_program(file)
    if (path.endswith(tracer.WEIGHTS_SUFFIXES) or is_large_data) and (version := tracer.version_of(path)):
        tracer.note(str(folder), {"path": path, **version, "from_outside": True})


def _is_program(file: Path) -> bool:
    """Or a part of another Python environment."""
    with file.open("rb") as content:
        if content.read(4) == b"\x7fELF":
            return True
    return any(map(is_python_environment, file.parents))


def _note_program(folder: Path, process: psutil.Process) -> None:
    program, *arguments = process.cmdline() or [""]
    module_path = process.environ().get("PYTHONPATH", "")
    if not Path(program).name.startswith("python"):
        tracer.note(str(folder), {"cwd": process.cwd(), "words": arguments})
    elif str(Path(tracer.__file__).parent) not in module_path or {"-I", "-E", "-S"} & set(arguments[:2]):
        tracer.note(str(folder), {"cwd": process.cwd(), "words": [*arguments, *module_path.split(os.pathsep)]})
