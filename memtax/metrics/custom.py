"""A metric that is a user's function: of a frame and its truth, of a whole video, or of all of a suite's videos."""

from __future__ import annotations

import multiprocessing
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakSet

from memtax.core.errors import ConfigError, MemtaxError, some
from memtax.core.protocol import Frame
from memtax.core.records import Record
from memtax.metrics.metric import Better, Kernel, KernelOptions, Metric, Pairwise, Scope
from memtax.metrics.profiles import Profile
from memtax.models.process.tracer import stamp_of

_RUNNING: WeakSet[subprocess.Popen[bytes]] = WeakSet()


class MetricCode(Record):
    """A metric's files, as they were when the run began."""

    digest: str = ""
    """A digest of its function's file, what that plainly imports, and its watched paths."""
    more: str | None = None
    """A digest of the other files that it loads."""
    sources: dict[str, str] = {}
    """The bytes of its Python files, as Latin-1."""
    stamps: dict[str, str] = {}
    """The stamps of its other files."""
    named: dict[str, str] = {}
    """The stamps of the files that its strings name, or that lie in a folder that they name."""
    error: str | None = None
    """Why it does not import."""


class MetricProcess:
    """The process that runs a metric's function. `custom_host` is its program."""

    def __init__(self, source: str, search_path: Sequence[Path], sources: Mapping[str, str]) -> None:
        """Raises MemtaxError if the function does not import."""
        self._source = source
        self._one_at_a_time = threading.Lock()
        self._connection, theirs = multiprocessing.Pipe()
        with theirs:
            self._process = _start(theirs.fileno())
        code = {path: text.encode("latin-1") for path, text in sources.items()}
        self.read: dict[str, str] = {}
        """The stamp of each file that it has read."""
        self.written: set[str] = set()
        self.module_path = self.call(source, list(map(str, search_path)), code)

    def call(self, *arguments: Any) -> Any:
        with self._one_at_a_time:
            try:
                self._connection.send(arguments)
                value, error, opened = self._connection.recv()
                self.read |= {path: stamp for path, stamp in opened if stamp}
                self.written |= {path for path, stamp in opened if not stamp}
            except (EOFError, OSError):
                value, error = None, f"the process of {self._source} ended with status {self._process.wait()}"
        if error:
            raise MemtaxError(error)
        return value

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def close(self) -> None:
        self._process.kill()
        self._connection.close()


def _start(descriptor: int) -> subprocess.Popen[bytes]:
    """The process dies with the thread that started it, so that thread lasts as long as it does."""
    command = [sys.executable, "-P", "-m", "memtax.metrics.custom_host", str(descriptor)]
    started: Future[subprocess.Popen[bytes]] = Future()

    def run() -> None:
        try:
            started.set_result(subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[descriptor]))
        except OSError as error:
            started.set_exception(error)
        else:
            started.result().wait()

    threading.Thread(target=run, daemon=True).start()
    _RUNNING.add(started.result())
    return started.result()


def stop_custom_metrics() -> None:
    """For a run that is being cancelled: a metric that hangs would keep its scoring threads from ending."""
    for process in list(_RUNNING):
        process.kill()


@dataclass(eq=False)
class CustomMetric(Metric):
    name: str
    better: Better
    source: str
    """`/path/file.py:function` or `module:function`."""
    search_path: list[Path]
    code: Callable[[], MetricCode] = MetricCode
    scope: Scope = "frame"

    def __post_init__(self) -> None:
        self.title = self.name
        self._process: MetricProcess | None = None
        self._starting = threading.Lock()

    def definition(self, profile: Profile) -> dict[str, str]:
        if self.scope == "suite":
            return {}
        code, name = self.code(), f"metric {self.name}"
        choices = {name: code.digest} if code.digest else {}
        choices[f"{name}'s direction"] = self.better
        if code.more:
            choices[f"{name}'s other files"] = code.more
        if self.scope != "frame":
            choices[f"{name}'s scope"] = self.scope
        return choices

    def code_key(self) -> str:
        return f"{self.code().digest} {self.code().more or ''}".strip()

    def check(self) -> str:
        if error := self.code().error:
            raise ConfigError(f"custom_metrics.{self.name}: {error}")
        return f"{self.source} imports"

    def value(self, *arguments: Any) -> float:
        """Call the user's function. Raises MemtaxError if it fails, or if its files changed during the run."""
        with self._starting:
            if not (self._process and self._process.is_alive()):
                self._process = MetricProcess(self.source, self.search_path, self.code().sources)
        value = self._process.call(*arguments)
        changed = [path for path, stamp in self.code().stamps.items() if _stamp(path) != stamp]
        if changed:
            raise MemtaxError(f"{some(changed, 3)} changed during this run. Rerun to use what is there now")
        return value

    def files_used(self) -> dict[str, str]:
        """The stamps of the files that the metric names or has read so far, without any that it has written."""
        code, read = self.code(), dict(self._process.read) if self._process else {}
        left_out = {*self.files_written(), *code.sources, *code.stamps}
        return {path: stamp for path, stamp in (code.named | read).items() if path not in left_out}

    def files_written(self) -> set[str]:
        return set(self._process.written) if self._process else set()

    def kernel(self, scoring: KernelOptions) -> Kernel:
        self.check()

        def measure(frame: Frame, truth: Frame) -> float | MemtaxError:
            try:
                return self.value(frame, truth)
            except MemtaxError as error:
                return error

        return Pairwise(measure)

    def score_video(self, frames: Frame, truth: Frame | None) -> float | MemtaxError:
        self.check()
        return self.value(frames, truth)


def _stamp(path: str) -> str | None:
    return stamp_of(Path(path).stat()) if Path(path).exists() else None
