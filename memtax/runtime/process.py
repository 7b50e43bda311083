"""A model process, as any worker sees it. All of its state is in its folder, so no worker owns it."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from multiprocessing.connection import Client, wait
from pathlib import Path
from typing import Any

from memtax.core.errors import ModelError
from memtax.core.files import Lock, WriteError
from memtax.core.protocol import Frame, Request
from memtax.models.process import entry
from memtax.models.process.wire import Launch, receive, send_request, socket_of
from memtax.runtime.session import ALIVE_LOCK, SESSION_LOCK

_TAIL_BYTES = 8000
_TAIL_LINES = 30


@dataclass(frozen=True)
class Launcher:
    """All that it takes to run a method's model."""

    name: str
    launch: Launch
    python: Path
    cwd: Path
    timeout: float
    load_timeout: float

    def command(self, job: str, folder: Path) -> list[str]:
        """The command that runs a module of `memtax.models.process` in the model's interpreter."""
        torchrun = []
        if job == "host" and self.launch.ranks:
            torchrun = ["-m", "torch.distributed.run", "--standalone", "--local_addr=127.0.0.1"]
            torchrun.append(f"--nproc_per_node={self.launch.ranks}")
        return [str(self.python), *torchrun, entry.__file__, job, str(folder)]

    def environment(self, gpus: Sequence[str]) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        return inherited | {
            "CUDA_VISIBLE_DEVICES": ",".join(gpus),
            # As if its environment were activated: extensions look there for ninja and nvcc.
            "PATH": f"{self.python.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
            "PYTHONUNBUFFERED": "1",
            "PYTHONFAULTHANDLER": "1",
        }


@dataclass(frozen=True)
class Rollout:
    """What a model measured of one rollout. The peak is that of its fullest GPU."""

    load_s: float
    generate_s: float
    peak_gpu_bytes: int | None
    environment: dict[str, str]


class ModelProcess:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def start(self, model: Launcher, gpus: Sequence[str], log: Path) -> None:
        """Return when every rank has loaded the model."""
        model.launch.write(self.folder)
        (self.folder / "log").symlink_to(log)
        (self.folder / "busy").touch()
        supervisor = [sys.executable, "-P", str(Path(__file__).with_name("supervisor.py"))]
        supervisor += [str(self.folder.parent / SESSION_LOCK), str(self.folder)]
        try:
            log.parent.mkdir(parents=True, exist_ok=True)
            output = log.open("ab")
        except OSError as error:
            raise WriteError(log, error) from error
        # The supervisor inherits this lock, and so holds it from its first moment to its last.
        with output, Lock(self.folder / ALIVE_LOCK) as alive:
            child = subprocess.Popen(
                [*supervisor, *model.command("host", self.folder)],
                cwd=model.cwd,
                env=model.environment(gpus),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[alive.fileno()],
                start_new_session=True,
            )
        threading.Thread(target=child.wait, daemon=True).start()

        deadline = time.monotonic() + model.load_timeout
        while len(self._messages("ready")) < max(model.launch.ranks, 1):
            if not self.alive():
                raise self._failure(f"{model.name} could not load")
            if time.monotonic() > deadline:
                cause = f"it took over {model.load_timeout:g} s. Raise `load_timeout` if it needs longer."
                raise self._failure(f"{model.name} could not load", cause)
            time.sleep(0.02)
        (self.folder / "busy").unlink()

    def alive(self) -> bool:
        lock = Lock(self.folder / ALIVE_LOCK)
        free = lock.acquire(wait=False, shared=True)
        lock.release()
        return not free

    def ready(self) -> bool:
        """Whether it can take a request. One whose worker died in the middle of a rollout cannot."""
        return self.alive() and not any((self.folder / mark).exists() for mark in ("busy", "stop"))

    def stop(self) -> None:
        """Return when the model's processes are gone and its GPUs are free."""
        (self.folder / "stop").touch()
        with Lock(self.folder / ALIVE_LOCK):
            pass

    def rollout(self, model: Launcher, request: Request, take: Callable[[Frame], None]) -> Rollout:
        """Pass each piece of the rollout to `take`. After any failure the process is gone."""
        (self.folder / "busy").touch()
        # Killing the model is the one way to end every wait on it, also one in the middle of a message.
        alarm = threading.Timer(min(model.timeout, threading.TIMEOUT_MAX), (self.folder / "stop").touch)
        alarm.start()
        try:
            ends = self._exchange(model, request, take)
        except (EOFError, OSError):
            late = f"it passed its timeout of {model.timeout:g} s and was stopped. Raise `timeout` if it needs longer."
            cause = late if (self.folder / "stop").exists() else None
            self._await_exit()
            raise self._failure(f"{model.name} failed", cause) from None
        except BaseException:
            self.stop()
            raise
        finally:
            alarm.cancel()
        (self.folder / "busy").unlink()
        loads = self._messages("ready")
        return Rollout(
            load_s=max(load["load_s"] for load in loads),
            generate_s=max(end["generate_s"] for end in ends),
            peak_gpu_bytes=max((end["peak_gpu_bytes"] or 0 for end in ends), default=0) or None,
            environment=loads[0]["environment"],
        )

    def _exchange(self, model: Launcher, request: Request, take: Callable[[Frame], None]) -> list[dict[str, Any]]:
        ends = []
        with ExitStack() as stack:
            ranks: list[Any] = [
                stack.enter_context(Client(socket_of(self.folder, rank), "AF_UNIX"))
                for rank in range(max(model.launch.ranks, 1))
            ]
            for connection in ranks:
                send_request(connection, request)
            while ranks:
                answering: list[Any] = wait(ranks)
                for connection in answering:
                    message, frames = receive(connection)
                    if frames is not None:
                        take(frames)
                    else:
                        ends.append(message)
                        ranks.remove(connection)
        return ends

    def _await_exit(self) -> None:
        """Give a dying model a moment to say why."""
        deadline = time.monotonic() + 5
        while self.alive() and not self._messages("error") and time.monotonic() < deadline:
            time.sleep(0.02)

    def _messages(self, kind: str) -> list[dict[str, Any]]:
        return [json.loads(path.read_text()) for path in sorted(self.folder.glob(f"{kind}.*"))]

    def _failure(self, what: str, cause: str | None = None) -> ModelError:
        self.stop()
        causes = [cause] if cause else [message["error"] for message in self._messages("error")]
        log = (self.folder / "log").readlink()
        return ModelError(f"{what}: {' / '.join(dict.fromkeys(causes)) or self._exit()}\n{_tail(log)}")

    def _exit(self) -> str:
        status = self.folder / "status"
        code = int(status.read_text()) if status.exists() else None
        if code is None or code >= 0:
            return "its process ended" + ("." if code is None else f" with status {code}.")
        hint = " That often means that the machine or the job ran out of memory." if -code == signal.SIGKILL else ""
        return f"its process was killed by signal {-code} ({signal.strsignal(-code)}).{hint}"


def _tail(log: Path) -> str:
    try:
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - _TAIL_BYTES))
            text = file.read().decode(errors="replace")
    except OSError:
        text = ""
    # A progress bar redraws its line with carriage returns. Only its last state is of use.
    lines = [line.rstrip("\r").rpartition("\r")[2] for line in text.rstrip().split("\n")]
    return "\n".join([f"--- end of {log} ---", *lines[-_TAIL_LINES:]])
