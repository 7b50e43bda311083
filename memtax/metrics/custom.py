"""A metric that is a user's function of a frame and its truth."""

from __future__ import annotations

import importlib
import sys
import threading
import types
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from memtax.core.errors import ConfigError, MemtaxError, suggest
from memtax.core.protocol import Frame
from memtax.metrics.metric import Better, Kernel, Metric, Pairwise
from memtax.metrics.profiles import Profile

if TYPE_CHECKING:
    from memtax.metrics.settings import Scoring

# Nobody promised that their function can run in several threads.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(eq=False)
class CustomMetric(Metric):
    name: str
    better: Better
    source: str
    """`/path/file.py:function` or `module:function`."""
    search_path: list[Path]
    code_digest: Callable[[], str]

    def __post_init__(self) -> None:
        self.title = self.name

    def definition(self, profile: Profile) -> dict[str, str]:
        return {f"metric {self.name}": self.code_digest()}

    def check(self) -> str:
        return f"{self.source} imports as {getattr(self._function, '__name__', 'a callable')}"

    def kernel(self, scoring: Scoring) -> Kernel:
        function = self._function

        def measure(frame: Frame, truth: Frame) -> float | MemtaxError:
            try:
                with _ONE_AT_A_TIME:
                    # Copies, since the other metrics read the same pixels.
                    return float(function(frame.copy(), truth.copy()))
            except (Exception, SystemExit) as error:
                return MemtaxError(f"{type(error).__name__}: {error}. {self.source} must return one number")

        return Pairwise(measure)

    @cached_property
    def _function(self) -> Callable[[Frame, Frame], Any]:
        where, (source, _, name) = f"custom_metrics.{self.name}", self.source.rpartition(":")
        sys.path += [str(path) for path in self.search_path if str(path) not in sys.path]
        # Python's cached bytecode misses an edit of equal size within one second.
        before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            module = _run_file(Path(source)) if source.endswith(".py") else importlib.import_module(source)
        except (Exception, SystemExit) as error:
            raise ConfigError(
                f"{where}: {source} does not import ({type(error).__name__}: {error}). Mend it."
            ) from error
        finally:
            sys.dont_write_bytecode = before
        if not callable(function := getattr(module, name, None)):
            known = [key for key, value in vars(module).items() if callable(value)]
            raise ConfigError(f"{where}: {source} has no function '{name}'. {suggest(name, known)}")
        return function


def _run_file(file: Path) -> types.ModuleType:
    module = sys.modules[f"memtax_custom_{file.stem}"] = types.ModuleType(f"memtax_custom_{file.stem}")
    module.__file__ = str(file)
    exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    return module
