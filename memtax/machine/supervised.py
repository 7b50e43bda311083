"""A model's processes under their supervisor. All of their state is in one folder, so no worker owns them.

- `alive.lock` is held for as long as the supervisor lives.
- `busy` exists during an adapter's load and during a rollout.
- `stop` tells the supervisor to end the model.
- `status` holds the model's exit status, if it ended by itself.
- `swept` says that none of the model's processes is left.
"""

from __future__ import annotations

import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from memtax.core.errors import ModelError
from memtax.core.files import Lock, WriteError
from memtax.machine.launcher import Launcher
from memtax.machine.open_files import watch_open_files
from memtax.machine.read_log import ReadLog
from memtax.models.process import tracer

SESSION_LOCK = "session.lock"
ALIVE_LOCK = "alive.lock"
GRACE_S = 10
"""How long a command has to end after SIGTERM. `docker run`, for one, must pass the signal on to its container."""
_STARTUP = Path(tracer.__file__).with_name("startup")
_TAIL_BYTES = 8000
_TAIL_LINES = 30
_GPU_FAULT = re.compile(r"out of memory|\b(CUDA|GPUs?|ECC|NCCL)\b|CUBLAS_STATUS|CUDNN_STATUS")


@dataclass(frozen=True)
class Rollout:
    """What was measured of one rollout. The peak is that of its fullest GPU."""

    load_s: float | None
    generate_s: float
    peak_gpu_bytes: int | None = None
    environment: dict[str, str] = field(default_factory=dict)
    trimmed_frames: int = 0
    output: Path | None = None
    """The folder into which a command wrote its video."""


class Failure(ModelError):
    """A model failed. `cause` is what it said, and `kind` the type of its exception."""

    def __init__(self, what: str, cause: str, log: Path, *, kind: str = "", gpu_fault: bool = False) -> None:
        super().__init__(f"{what}: {cause}\n--- end of {log} ---\n{tail(log)}")
        self.cause, self.kind, self.gpu_fault = cause, kind, gpu_fault


class Supervised:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _spawn(self, model: Launcher, command: list[str], gpus: Sequence[str], log: Path, held: Sequence[int]) -> None:
        """The supervisor keeps the descriptors in `held` open for as long as the model lives."""
        scope = {"homes": model.homes, "mounts": tracer.mount_namespace()}
        (self.folder / tracer.SCOPE).write_text(json.dumps(scope))
        environment = model.environment(gpus) | {tracer.FOLDER_VARIABLE: str(self.folder)}
        environment["PYTHONPATH"] = f"{_STARTUP}{os.pathsep}{environment['PYTHONPATH']}"
        supervisor = [sys.executable, "-P", "-Xmemtax_untraced", str(Path(__file__).with_name("supervisor.py"))]
        supervisor += [str(self.folder.parent / SESSION_LOCK), str(self.folder), str(GRACE_S if model.arguments else 0)]
        try:
            log.parent.mkdir(parents=True, exist_ok=True)
            output = log.open("ab")
        except OSError as error:
            raise WriteError(log, error) from error
        (self.folder / "log").symlink_to(log)
        # The supervisor inherits this lock, and so holds it from its first moment to its last.
        with output, Lock(self.folder / ALIVE_LOCK) as alive:
            child = subprocess.Popen(
                [*supervisor, *command],
                cwd=model.cwd,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[alive.fileno(), *held],
                start_new_session=True,
            )
        threading.Thread(target=watch_open_files, args=(child, self.folder), daemon=True).start()

    @property
    def log(self) -> Path:
        return (self.folder / "log").readlink()

    def alive(self) -> bool:
        lock = Lock(self.folder / ALIVE_LOCK)
        free = lock.acquire(wait=False, shared=True)
        lock.release()
        return not free

    def has_started(self) -> bool:
        return (self.folder / tracer.SCOPE).exists()

    def reads(self) -> ReadLog:
        """What the model has used so far."""
        return ReadLog.of(self.folder)

    def stop(self) -> None:
        """Return when the model's processes are gone and its GPUs are free."""
        (self.folder / "stop").touch()
        wake_at = time.monotonic() + 2
        while self.alive():
            if time.monotonic() > wake_at:
                # The supervisor itself may have been suspended.
                self._signal_all(signal.SIGCONT)
                wake_at += 2
            time.sleep(0.005)
        if (self.folder / "log").is_symlink() and not (self.folder / "swept").exists():
            # The supervisor was killed, and has left orphans.
            while self._signal_all(signal.SIGKILL):
                time.sleep(0.02)
            (self.folder / "swept").touch()

    def _signal_all(self, number: int) -> bool:
        """Signal each process that has this model's folder in its environment. False if there is none."""
        signalled = False
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get(tracer.FOLDER_VARIABLE) == str(self.folder):
                    process.send_signal(number)
                    signalled = True
        return signalled

    def _status(self) -> int | None:
        """None if it was stopped, or lost its supervisor."""
        with suppress(OSError, ValueError):
            return int((self.folder / "status").read_text())
        return None


def ending(who: str, status: int | None) -> str:
    if status is None:
        return f"{who} ended."
    if status >= 0:
        return f"{who} ended with status {status}."
    killed = f"{who} was killed by signal {-status} ({signal.strsignal(-status)})."
    if -status == signal.SIGKILL:
        killed += " The kernel does that when the machine or the job runs out of memory: ask for more host memory."
    return killed


def timed_out(model: Launcher) -> str:
    return f"it passed its timeout of {model.timeout:g} s and was stopped. Raise `timeout` if it needs longer."


def may_be_gpu_fault(error: str) -> bool:
    """Whether an error may be the GPU's fault. A device-side assert is the input's."""
    return bool(_GPU_FAULT.search(error)) and "device-side assert" not in error


def tail(log: Path) -> str:
    try:
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - _TAIL_BYTES))
            text = file.read().decode(errors="replace")
    except OSError:
        text = ""
    # A progress bar redraws its line with carriage returns. Only its last state is of use.
    lines = [line.rstrip("\r").rpartition("\r")[2] for line in text.rstrip().split("\n")]
    return "\n".join(lines[-_TAIL_LINES:])
