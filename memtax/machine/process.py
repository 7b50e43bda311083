"""An adapter's process, as any worker sees it."""

from __future__ import annotations

import json
import os
import socket
import time
from collections.abc import Callable, Sequence
from concurrent import futures
from contextlib import ExitStack, suppress
from multiprocessing.connection import Client, wait
from pathlib import Path
from typing import Any

from memtax.core.protocol import Frame, Request
from memtax.machine.launcher import Launcher
from memtax.machine.read_log import note_rollout
from memtax.machine.supervised import Failure, Rollout, Supervised, ending, may_be_gpu_fault, timed_out
from memtax.models.process.wire import receive, send_request, socket_of


class ModelProcess(Supervised):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._measured: dict[int, dict[str, Any]] = {}

    def start(self, model: Launcher, gpus: Sequence[str], log: Path, held: Sequence[int]) -> None:
        """Return when every rank has loaded the model."""
        model.launch.write(self.folder)
        (self.folder / "busy").touch()
        self._spawn(model.on_free_port(), model.command("host", self.folder), gpus, log, held)
        deadline = time.monotonic() + model.load_timeout
        while len(self._messages("ready")) < max(model.launch.ranks, 1):
            if not self.alive():
                raise self._failure(f"{model.name} could not load")
            if time.monotonic() > deadline:
                cause = f"it took over {model.load_timeout:g} s. Raise `load_timeout` if it needs longer."
                raise self._failure(f"{model.name} could not load", cause)
            time.sleep(0.02)
        (self.folder / "busy").unlink()

    def ready(self) -> bool:
        """Whether it can take a request. One whose worker died in the middle of a rollout cannot."""
        return self.alive() and not any((self.folder / mark).exists() for mark in ("busy", "stop"))

    def load_s(self) -> float:
        return max(load["load_s"] for load in self._messages("ready"))

    def since_load_s(self) -> float:
        return time.time() - (self.folder / "ready.0").stat().st_mtime

    def idle_s(self) -> float:
        return time.time() - self.folder.stat().st_mtime

    def rollout(self, model: Launcher, request: Request, take: Callable[[Frame], None]) -> Rollout:
        """Pass each piece of the rollout to `take`, in another thread. After any failure the process is gone."""
        (self.folder / "busy").touch()
        note_rollout(self.folder, self.folder / "busy")
        self._measured = {}
        deadline = time.monotonic() + model.timeout
        try:
            self._exchange_by_deadline(max(model.launch.ranks, 1), request, take, deadline)
        except (EOFError, OSError):
            cause = timed_out(model) if time.monotonic() > deadline else None
            self._await_exit(model)
            raise self._failure(f"{model.name} failed", cause) from None
        except BaseException:
            self.stop()
            raise
        (self.folder / "busy").unlink()
        return self.so_far()

    def so_far(self) -> Rollout:
        """The last rollout, up to its last piece."""
        ranks = self._measured
        return Rollout(
            load_s=self.load_s(),
            generate_s=max(rank["generate_s"] for rank in ranks.values()),
            peak_gpu_bytes=max(rank["peak_gpu_bytes"] for rank in ranks.values()) or None,
            environment=ranks[0]["environment"],
            trimmed_frames=ranks[0]["trimmed"],
        )

    def _exchange_by_deadline(
        self, count: int, request: Request, take: Callable[[Frame], None], deadline: float
    ) -> None:
        """Another thread sends and receives, so that no stuck model or Ctrl-C catches this one inside a message."""
        with ExitStack() as stack:
            ranks = [stack.enter_context(Client(socket_of(self.folder, rank), "AF_UNIX")) for rank in range(count)]
            thread = stack.enter_context(futures.ThreadPoolExecutor(1))
            try:
                exchange = thread.submit(self._exchange, ranks, request, take)
                while not futures.wait([exchange], 0.1).done and self.alive():
                    if time.monotonic() > deadline:
                        (self.folder / "stop").touch()
                        break
            finally:
                # What has been sent can still be read. Then the exchange ends, whoever holds the other side.
                for connection in ranks:
                    with socket.socket(fileno=os.dup(connection.fileno())) as end, suppress(OSError):
                        end.shutdown(socket.SHUT_RDWR)
            exchange.result()

    def _exchange(self, ranks: list[Any], request: Request, take: Callable[[Frame], None]) -> None:
        for connection in ranks:
            send_request(connection, request)
        # Each rank's last message has no frames.
        unfinished = list(ranks)
        while unfinished:
            answering: list[Any] = wait(unfinished)
            for connection in answering:
                self._measured[ranks.index(connection)], frames = receive(connection)
                if frames is None:
                    unfinished.remove(connection)
                else:
                    take(frames)

    def _await_exit(self, model: Launcher) -> None:
        """Give a dying model a moment to say why. One rank's error may only be that another was killed."""
        deadline = time.monotonic() + 5
        while self.alive() and (model.launch.ranks or not self._messages("error")) and time.monotonic() < deadline:
            time.sleep(0.02)

    def _messages(self, kind: str) -> list[dict[str, Any]]:
        return [json.loads(path.read_text()) for path in sorted(self.folder.glob(f"{kind}.*"))]

    def _failure(self, what: str, cause: str | None = None) -> Failure:
        self.stop()
        killed = " / ".join(ending(f"rank {rank['rank']}", -rank["signal"]) for rank in self._messages("killed"))
        errors = self._messages("error")
        if cause or killed:
            return Failure(what, cause or killed, self.log)
        if not errors:
            return Failure(what, ending("its process", self._status()), self.log)
        cause = " / ".join(dict.fromkeys(error["error"] for error in errors))
        return Failure(what, cause, self.log, kind=errors[0]["type"], gpu_fault=may_be_gpu_fault(cause))
