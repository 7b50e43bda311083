"""`--memtax-regenerate`. The decision is stored, so that no later run takes an old video back."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from memtax.run.context import Context, cached_in_context
from memtax.run.spec.case_spec import CaseSpec
from memtax.store.layout import void_result, write_record
from memtax.store.regeneration import REGENERATION, Regeneration, case_key, regeneration_lock

REGENERATE_REASON = "--memtax-regenerate was given"


def unfinished_requests(cases: Iterable[CaseSpec]) -> set[float]:
    """When each of these cases that is still to be generated again was asked for."""
    times = set()
    for folder, by_key in _by_folder(cases).items():
        stored = Regeneration.of(folder)
        times |= {stored.since[key] for key in stored.unfinished if key in by_key and key in stored.since}
    return times


def resuming(cases: Iterable[CaseSpec], now: float) -> str | None:
    """What to tell the user, if `--memtax-regenerate` goes on with an earlier request."""
    earlier = unfinished_requests(cases) - {now}
    if not earlier:
        return None
    return (
        f"--memtax-regenerate resumes the unfinished one of {time.ctime(min(earlier))}, and keeps the videos made "
        "since. To start over, give --memtax-regenerate=again."
    )


def begin_regeneration(cases: Sequence[CaseSpec], now: float, *, again: bool) -> None:
    """Every worker of a run calls this, and only the first changes anything."""
    resumed = () if again else unfinished_requests(cases)
    for folder, by_key in _by_folder(cases).items():
        with regeneration_lock(folder):
            before = Regeneration.of(folder)
            after = before.asked_for(by_key, now, resumed)
            if after != before:
                write_record(folder / REGENERATION, after)
            for key, case in by_key.items():
                if after.since[key] != before.since.get(key) and case.folder.exists():
                    void_result(case.folder, f"stale: {REGENERATE_REASON}")


def finish_regeneration(cases: Iterable[CaseSpec]) -> None:
    """Once all that were asked for together have finished, `--memtax-regenerate` starts over."""
    for folder, by_key in _by_folder(cases).items():
        if Regeneration.of(folder).unfinished:
            with regeneration_lock(folder):
                write_record(folder / REGENERATION, Regeneration.of(folder).finished(by_key))


def suppose_regeneration(cases: Sequence[CaseSpec], context: Context, now: float, *, again: bool) -> None:
    """Have `status` answer as if `begin_regeneration` had been called. Nothing is written."""
    resumed = () if again else unfinished_requests(cases)
    for folder, by_key in _by_folder(cases).items():
        _supposed_regenerations(context)[folder] = Regeneration.of(folder).asked_for(by_key, now, resumed)


@cached_in_context
def _supposed_regenerations(context: Context) -> dict[Path, Regeneration]:
    """By method folder: what `memtax plan` supposes in place of the stored one."""
    return {}


def ruled_out_before(case: CaseSpec, context: Context, method_folder: Path) -> float:
    """The time before which no video of this case in that folder may have been made."""
    regeneration = _supposed_regenerations(context).get(method_folder) or Regeneration.of(method_folder)
    return regeneration.since.get(case_key(case.sample.id, case.seed), 0)


def withdraw_regeneration(case: CaseSpec) -> None:
    with regeneration_lock(case.method_folder):
        stored, key = Regeneration.of(case.method_folder), case_key(case.sample.id, case.seed)
        since = {other: time for other, time in stored.since.items() if other != key}
        write_record(case.method_folder / REGENERATION, stored.finished([key]).model_copy(update={"since": since}))


def _by_folder(cases: Iterable[CaseSpec]) -> dict[Path, dict[str, CaseSpec]]:
    by_folder: dict[Path, dict[str, CaseSpec]] = defaultdict(dict)
    for case in cases:
        if not case.method.imported:
            by_folder[case.method_folder][case_key(case.sample.id, case.seed)] = case
    return by_folder
