"""The parent of a model process. It ends the model, and all that the model started, when the run ends in any way.

Usage: supervisor.py SESSION_LOCK MODEL_FOLDER GRACE_SECONDS COMMAND...

The model cannot do this for itself: a watchdog thread starves under the GIL, and torchrun's ranks leave their
process group. This script imports no part of memtax, so that it starts at once.
"""

from __future__ import annotations

import ctypes
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

import psutil

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value)


def _is_free(lock: IO[bytes]) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _terminate_descendants(grace_s: float) -> None:
    """Send SIGTERM, and return when all have ended or the time is up."""
    deadline = time.monotonic() + grace_s
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            process.terminate()
    with suppress(ChildProcessError):
        while time.monotonic() < deadline:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                time.sleep(0.02)


def _kill_descendants() -> None:
    """Orphans are handed to this process, so none is missed. A GPU is free once its users have been reaped."""
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with suppress(psutil.Error):
                process.kill()
        with suppress(ChildProcessError):
            os.wait()


def supervise(session_lock: Path, folder: Path, grace_s: float, command: list[str]) -> None:
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with session_lock.open("rb") as lock:
        try:
            model = subprocess.Popen(command, preexec_fn=lambda: _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL))
            stops = (folder / "stop", session_lock.with_name("closed"))
            while model.poll() is None and not any(map(Path.exists, stops)) and not _is_free(lock):
                time.sleep(0.05)
            if model.returncode is not None:
                (folder / "status").write_text(str(model.returncode))
        except OSError as error:
            print(f"cannot run {command[0]}: {error.strerror}")
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            if grace_s:
                _terminate_descendants(grace_s)
            _kill_descendants()
        with suppress(OSError):
            (folder / "swept").touch()
        if _is_free(lock):
            # A run that was killed cannot tidy up.
            shutil.rmtree(session_lock.parent, ignore_errors=True)


if __name__ == "__main__":
    supervise(Path(sys.argv[1]), Path(sys.argv[2]), float(sys.argv[3]), sys.argv[4:])
