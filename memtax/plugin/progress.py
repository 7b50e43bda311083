"""How far a run has come: one bar on a terminal, and in a log a line at ever longer intervals."""

from __future__ import annotations

import shutil
import threading
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

import pytest

from memtax.plugin.clock import Clock
from memtax.plugin.state import CLEAR_LINE, RunState
from memtax.run.spec.case_spec import CaseSpec

FIRST_LINE_AFTER_S, MOST_BETWEEN_LINES_S = 30, 600
_LOOK_EVERY_S = 0.25
_BAR_CELLS = 20


class Progress:
    """Without `-v`, it takes the place of pytest's dots."""

    def __init__(self, run: RunState) -> None:
        self._run = run
        self._clock = Clock(run)
        self._cases = 0
        self._ended: set[str] = set()
        self._failed: set[str] = set()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)

    @contextmanager
    def shown(self) -> Iterator[None]:
        reporter = self._run.config.pluginmanager.get_plugin("terminalreporter")
        if reporter and not self._run.is_verbose:
            reporter.showfspath = False
        self._thread.start()
        try:
            yield
        finally:
            self._stop()

    def pytest_enter_pdb(self) -> None:
        self._stop()

    def _stop(self) -> None:
        self._stopped.set()
        if self._thread.is_alive():
            self._thread.join()

    def ended(self, name: str, *, failed: bool) -> None:
        self._ended.add(name)
        if failed:
            self._failed.add(name)

    def timed(self, spec: CaseSpec, worked_s: float) -> None:
        self._clock.timed(spec, worked_s, self._ended)

    @pytest.hookimpl(wrapper=True)
    def pytest_report_teststatus(self) -> Generator[None, Any, Any]:
        category, letter, word = yield
        hides_dots = self._thread.is_alive() and not self._run.is_verbose
        return (category, "", "") if hides_dots else (category, letter, word)

    def _follow(self) -> None:
        if self._run.has_bar:
            self._draw_bar()
        else:
            self._write_lines()

    def _draw_bar(self) -> None:
        """Only when it has changed, so that it leaves the prompt of a model's `breakpoint()` alone."""
        drawn = ""
        while not self._stopped.wait(_LOOK_EVERY_S):
            if not (text := self._text()):
                continue
            full = _BAR_CELLS * len(self._ended) // self._cases
            line = f"[{'#' * full:<{_BAR_CELLS}}] {text}"[: shutil.get_terminal_size().columns - 1]
            if line != drawn:
                self._run.write(CLEAR_LINE + line)
                drawn = line
        if drawn:
            self._run.write(CLEAR_LINE)

    def _write_lines(self) -> None:
        pause = FIRST_LINE_AFTER_S
        while not self._stopped.wait(pause):
            if text := self._text():
                self._run.write(f"memtax: {text}\n")
            pause = min(2 * pause, MOST_BETWEEN_LINES_S)

    def _text(self) -> str:
        """Empty until the cases have been collected."""
        self._cases = self._cases or len(set(self._run.selection()))
        if not self._cases:
            return ""
        parts = [f"{len(self._ended)}/{self._cases} cases"]
        if self._failed:
            parts.append(f"{len(self._failed)} failed")
        if self._clock.time_left:
            parts.append(f"{self._clock.time_left} left")
        activity = self._run.activity()
        is_over = activity.partition(": ")[0] in self._ended
        return ", ".join(parts) + (f"; {activity}" if activity and not is_over else "")
