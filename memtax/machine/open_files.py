"""Watching a model from outside, for the weights that compiled code or an untraced Python reads."""

from __future__ import annotations

import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil

from memtax.models.process import tracer


def watch_open_files(supervisor: subprocess.Popen[bytes], folder: Path) -> None:
    """Until the model ends, note the large files that its processes hold open.

    Reading real weights takes much longer than the pause between two looks.
    """
    started, seen = time.monotonic(), set[str]()
    while True:
        with suppress(subprocess.TimeoutExpired):
            supervisor.wait(min(0.05 + (time.monotonic() - started) / 100, 0.5))
            return
        for process in _descendants(supervisor.pid):
            with suppress(psutil.Error, OSError):
                for path in _open_files(process) - seen:
                    seen.add(path)
                    if _may_be_weights(Path(path), folder.parent) and (version := tracer.version_of(path)):
                        tracer.note(str(folder), {"kind": "held", "path": path, **version})


def _descendants(pid: int) -> list[psutil.Process]:
    try:
        return psutil.Process(pid).children(recursive=True)
    except psutil.Error:
        return []


def _open_files(process: psutil.Process) -> set[str]:
    """The files that are open or mapped only for reading. psutil's `memory_maps` would count every page."""
    paths = {file.path for file in process.open_files() if file.mode == "r"}
    for line in Path(f"/proc/{process.pid}/maps").read_bytes().splitlines():
        _, access, *_, path = line.split(maxsplit=5)
        if path.startswith(b"/") and access != b"rw-s" and b".so" not in path.rpartition(b"/")[2]:
            paths.add(os.fsdecode(path))
    return paths


def _may_be_weights(file: Path, session: Path) -> bool:
    if not file.is_file() or file.is_relative_to(session) or tracer.in_site_packages(str(file)):
        return False
    if file.suffix in tracer.WEIGHTS_SUFFIXES:
        return True
    with file.open("rb") as content:
        return file.stat().st_size > tracer.LARGE_BYTES and content.read(4) != b"\x7fELF"
