"""Checking the stored results that a run did not touch, so that no summary, gate or table counts a stale one."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress

from memtax.core.errors import InputError, MemtaxError, some
from memtax.core.files import WriteError
from memtax.run.plan import Plan
from memtax.run.series import Series
from memtax.store.layout import MANIFEST, NOTICE, MethodResults, read_method, write_problem, write_record
from memtax.store.schema import Manifest, Notice


def audit(series: Series, trusted: Collection[str], *, mark: bool) -> MethodResults:
    """The series' current results. `trusted` names cases that this run has just checked.

    With `mark`, a stale result is recorded as such, for the commands that read the results without the config.
    """
    stored, stale = read_method(series.folder, series.manifest, per_frame=False), {}
    for spec in series.cases:
        result = (stored.seeds.get(spec.seed or 0) or stored.results).get(spec.sample.id)
        if result and spec.name not in trusted and (why := spec.outdated(result)):
            stale[spec.sample.id] = f"stale: {why}"
            if mark:
                # It voids that one result only, so it is harmless if another run has replaced it meanwhile.
                with suppress(WriteError):
                    write_problem(spec.folder, f"stale: {why}", result.provenance.scoring_key)
    return stored.without(stale)


def review_others(plan: Plan, selected: Collection[Series], *, mark: bool) -> Iterator[str]:
    """A sentence for each folder that the run did not select and that is not of today's config.

    With `mark`, tables then leave it unranked, until a run finds it current again. Its results are not touched.
    """
    by_folder = {series.folder: series for series in plan.series}
    for folder in sorted(path.parent for path in plan.config.out.glob(f"res_*/{MANIFEST}")):
        if by_folder.get(folder) in selected:
            continue
        try:
            manifest = Manifest.read(folder / MANIFEST)
            # Several configs may share one results folder.
            if folder not in by_folder and manifest.config not in (None, plan.file.name):
                continue
            why = _why_stale(by_folder[folder], manifest) if folder in by_folder else _why_gone(plan, manifest)
        except MemtaxError as error:
            yield f"{folder.name} was not selected, and could not be checked: {str(error).partition(chr(10))[0]}"
            continue
        if why:
            yield f"{manifest.name} was not selected, and is not current: {why}."
        with suppress(OSError, WriteError):
            if mark and why:
                write_record(folder / NOTICE, Notice(reason=why))
            elif mark:
                (folder / NOTICE).unlink(missing_ok=True)


def _why_gone(plan: Plan, manifest: Manifest) -> str:
    if manifest.method in plan.methods and manifest.suite in plan.suites:
        return "its videos or its data are gone"
    return f"{plan.file.name} no longer has it"


def _why_stale(series: Series, manifest: Manifest) -> str | None:
    changed = series.changes_since(manifest, series.seeds[0]) or ["seeds"] * (manifest.seeds != series.manifest.seeds)
    if changed:
        return f"{', '.join(changed)} changed"
    stale = {}
    for spec in series.cases:
        with suppress(InputError):
            if (result := spec.stored()) and (why := spec.outdated(result)):
                stale[spec.sample.id] = why.partition("\n")[0].rstrip(".")
    return f"for {some(stale, 3)}, {next(iter(stale.values()))}" if stale else None
