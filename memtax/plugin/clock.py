"""How long a run still has to go."""

from __future__ import annotations

import time
from collections import defaultdict

from memtax.core.progress import duration
from memtax.plugin.run import Run
from memtax.run.spec import CaseSpec
from memtax.store.layout import current_result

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
        self._seconds[spec.series.method.name] += worked_s
        self._frames[spec.series.method.name] += spec.sample.task.frames
        if time.monotonic() >= self._next and (left := [one for one in self._work() if one.name not in self._ended]):
            self._next = time.monotonic() + THEN_EVERY_S
            self._run.say(f"{len(left)} case{'s' * (len(left) != 1)} to go: {self._time_for(left)}")

    def _work(self) -> list[CaseSpec]:
        """The selected cases that had no result when this was first asked."""
        if self._to_do is None:
            selection, self._to_do = set(self._run.selection()), []
            for series in self._run.plan.series:
                manifest = series.stored_manifest()
                self._to_do += [
                    spec
                    for spec in series.cases
                    if spec.name in selection and spec.name not in self._ended
                    if self._run.config.option.memtax_regenerate
                    or not manifest
                    or isinstance(current_result(series.folder, manifest, spec.sample.id, spec.seed), str)
                ]
        return self._to_do

    def _time_for(self, left: list[CaseSpec]) -> str:
        timed = [spec for spec in left if spec.series.method.name in self._frames]
        busy = sum(self._seconds.values())
        pace = {name: self._seconds[name] / frames for name, frames in self._frames.items()}
        work = sum(pace[spec.series.method.name] * spec.sample.task.frames for spec in timed)
        # Cases overlap, so the wall's time for each second of theirs is what it has been so far.
        time_left = f"about {duration(work * min((time.monotonic() - self._began) / busy, 1))} left"
        if len(timed) == len(left):
            return time_left
        untimed = f"{len(left) - len(timed)} of methods that have not been timed yet"
        return f"{time_left}, plus {untimed}" if timed else f"all {untimed}"
