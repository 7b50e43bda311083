"""A method folder's regenerate.json: the videos that `--memtax-regenerate` has ruled out, for every later run too."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from memtax.core.files import Lock
from memtax.store.layout import work_folder
from memtax.store.schema import Stored

REGENERATION = "regenerate.json"


class Regeneration(Stored):
    since: dict[str, float] = {}
    """By `case_key`: no video that was made before this time is used."""
    unfinished: list[str] = []
    """Those of them that have had no result since. Asking for one again resumes the request that it was part of."""

    @classmethod
    def of(cls, method_folder: Path) -> Regeneration:
        path = method_folder / REGENERATION
        return cls.read(path) if path.exists() else cls()

    def asked_for(self, keys: Collection[str], now: float, resumed: Collection[float]) -> Regeneration:
        """A case that was asked for at one of the `resumed` times stays as it is, finished or not."""
        new = {key for key in keys if self.since.get(key) not in (now, *resumed)}
        return Regeneration(
            since=self.since | dict.fromkeys(sorted(new), now), unfinished=sorted({*self.unfinished, *new})
        )

    def finished(self, keys: Collection[str]) -> Regeneration:
        return Regeneration(since=self.since, unfinished=sorted(set(self.unfinished) - set(keys)))


def case_key(sample: str, seed: int | None) -> str:
    """Not the case's folder, which changes with the order of `seeds`."""
    return f"{sample}/seed_{seed}"


def regeneration_lock(method_folder: Path) -> Lock:
    return Lock(work_folder(method_folder.parent) / "locks" / f"{method_folder.name}.{REGENERATION}")
