"""How long a run still has to go."""

from __future__ import annotations

import time
from collections import defaultdict

from memtax.core.progress import duration
from memtax.plugin.run import Run
from memtax.run.cases import CaseSpec
from memtax.run.status import status

FIRST_AFTER_S, THEN_EVERY_S = 15, 60


class Clock:
    """It goes by the pace of the cases that this run has worked on, in frames a second for each method."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._began = time.monotonic()
        self._next = self._began + FIRST_AFTER_S
        self._ended: set[str] = set()
        self._seconds = defaultdict[str, float](float)
        self._frames = defaultdict[str, int](int)
        self._to_do: list[CaseSpec] | None = None

    def ended(self, spec: CaseSpec, worked_s: float | None) -> None:
        self._ended.add(spec.name)
        if worked_s is None:
            return
        self._seconds[spec.method.name] += worked_s
        self._frames[spec.method.name] += spec.sample.frames
        if time.monotonic() >= self._next and (left := [one for one in self._work() if one.name not in self._ended]):
            self._next = time.monotonic() + THEN_EVERY_S
            cases = "1 case" if len(left) == 1 else f"{len(left)} cases"
            self._run.say(f"{cases} left; {self._time_for(left)}")

    def _work(self) -> list[CaseSpec]:
        """The selected cases that had no current result when this was first asked."""
        if self._to_do is None:
            context, waiting = self._run.context, set(self._run.selection()) - self._ended
            cases = (case for name, case in context.cases.items() if name in waiting)
            self._to_do = [
                case for case in cases if not case.folder.exists() or status(case, context).action != "reuse"
            ]
        return self._to_do

    def _time_for(self, left: list[CaseSpec]) -> str:
        timed = [spec for spec in left if spec.method.name in self._frames]
        if not timed:
            return "time unknown"
        busy = sum(self._seconds.values())
        pace = {name: self._seconds[name] / frames for name, frames in self._frames.items()}
        work = sum(pace[spec.method.name] * spec.sample.frames for spec in timed)
        # Cases overlap, so the wall's time for each second of theirs is what it has been so far.
        time_left = f"about {duration(work * min((time.monotonic() - self._began) / busy, 1))}"
        if len(timed) == len(left):
            return time_left
        return f"{time_left} for {len(timed)} of them, and unknown for the rest"
