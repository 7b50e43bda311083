"""The one version of a model that a run stands for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from memtax.run.cache import RunCache
from memtax.run.reuse.today import Today
from memtax.store.digests import ABSENT


class RunValues:
    """An entry's value counts for the whole run, as any of its processes first found it."""

    def __init__(self, method: str, today: Today, cache: RunCache) -> None:
        self._today = today
        self._first_found = cache.table(f"first found/{method}")
        self._held = cache.table(f"held/{method}")

    def of(self, entries: Iterable[str]) -> dict[str, str]:
        def look(new_entries: list[str]) -> dict[str, str]:
            values = {entry: version.value for entry, version in self._today.look(new_entries).items()}
            self._today.own.refresh()
            # What another worker's model is writing has no version yet.
            return values | dict.fromkeys(filter(self._today.is_being_written, new_entries), ABSENT)

        return self._first_found.get(entries, look)

    def so_far(self) -> dict[str, str]:
        return self._first_found.all()

    def hold(self, loaded: Mapping[str, str]) -> None:
        """The values of a video that the run has made or reuses."""

        def given(entries: list[str]) -> dict[str, str]:
            return {entry: loaded[entry] for entry in entries}

        self._first_found.get(loaded, given)
        self._held.get(loaded, given)

    def held(self) -> dict[str, str]:
        return self._held.all()
