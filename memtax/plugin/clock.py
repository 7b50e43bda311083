"""How long a run still has to go."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Set

from memtax.core.progress import duration
from memtax.plugin.state import RunState
from memtax.run.spec.case_spec import CaseSpec
from memtax.run.status import status

FIRST_AFTER_S = 15
"""A shorter run is not worth a look at what every other case needs."""


class Clock:
    """It goes by the pace of the cases that this run has worked on, in frames a second for each method."""

    def __init__(self, run: RunState) -> None:
        self.time_left = ""
        """Such as `about 4 min`. Empty while it cannot be told."""
        self._run = run
        self._began = time.monotonic()
        self._seconds = defaultdict[str, float](float)
        self._frames = defaultdict[str, int](int)
        self._to_do: list[CaseSpec] | None = None

    def timed(self, spec: CaseSpec, worked_s: float, ended: Set[str]) -> None:
        """After a case that was generated or scored. `ended` names every case that is over."""
        self._seconds[spec.method.name] += worked_s
        self._frames[spec.method.name] += spec.sample.frames
        if time.monotonic() >= self._began + FIRST_AFTER_S:
            self.time_left = self._time_for([case for case in self._work(ended) if case.name not in ended])

    def _work(self, ended: Set[str]) -> list[CaseSpec]:
        """The selected cases that had no current result when this was first asked."""
        if self._to_do is None:
            context, waiting = self._run.context, set(self._run.selection()) - ended
            cases = (case for name, case in context.cases.items() if name in waiting)
            self._to_do = [
                case for case in cases if not case.folder.exists() or status(case, context).action != "reuse"
            ]
        return self._to_do

    def _time_for(self, left: list[CaseSpec]) -> str:
        timed = [spec for spec in left if spec.method.name in self._frames]
        if not timed:
            return ""
        busy = sum(self._seconds.values())
        pace = {name: self._seconds[name] / frames for name, frames in self._frames.items()}
        work = sum(pace[spec.method.name] * spec.sample.frames for spec in timed)
        # Cases overlap, so the wall's time for each second of theirs is what it has been so far.
        seconds = work * min((time.monotonic() - self._began) / busy, 1)
        return f"{'about' if len(timed) == len(left) else 'at least'} {duration(seconds)}"
