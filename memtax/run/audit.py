"""Checking the stored results that a run did not touch, so that no summary, gate or table counts a stale one."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress

from memtax.core.errors import MemtaxError, some
from memtax.core.files import WriteError
from memtax.run.cases import Series
from memtax.run.context import Context
from memtax.run.manifests import manifest_of, scoring_changes
from memtax.run.status import status
from memtax.store.digests import changes
from memtax.store.layout import MANIFEST, METRICS_FILE, NOTICE, MethodResults, read_method, write_problem, write_record
from memtax.store.schema import Manifest, Notice


def audit(series: Series, context: Context, trusted: Collection[str], *, mark: bool) -> MethodResults:
    """The series' current results. `trusted` names cases that this run has just checked.

    With `mark`, a stale result is recorded as such, for the commands that read the results without the config.
    """
    stored, stale = read_method(series.folder, manifest_of(series, context), per_frame=False), {}
    for case in series.cases:
        result = (stored.seeds.get(case.seed or 0) or stored.results).get(case.sample.id)
        if result and case.name not in trusted and (found := status(case, context)).action != "reuse":
            stale[case.sample.id] = f"stale: {found.reason}"
            if mark:
                # It voids that one result only, so it is harmless if another run has replaced it meanwhile.
                with suppress(WriteError):
                    write_problem(case.folder, stale[case.sample.id], result.provenance.scoring_key)
    return stored.without(stale)


def review_others(context: Context, selected: Collection[Series], *, mark: bool) -> Iterator[str]:
    """A sentence for each folder that the run did not select and that is not of today's config.

    With `mark`, tables then leave it unranked, until a run finds it current again. Its results are not touched.
    """
    by_folder = {series.folder: series for series in context.series.values()}
    for folder in sorted(path.parent for path in context.config.out.glob(f"res_*/{MANIFEST}")):
        series = by_folder.get(folder)
        if series in selected:
            continue
        try:
            manifest = Manifest.read(folder / MANIFEST)
            # Several configs may share one results folder.
            if not series and manifest.config not in (None, context.file.name):
                continue
            why = _why_stale(series, context, manifest) if series else _why_gone(context, manifest)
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


def _why_gone(context: Context, manifest: Manifest) -> str:
    if manifest.method in context.methods and manifest.suite in context.suites:
        return "its videos or its data are gone"
    return f"{context.file.name} no longer has it"


def _why_stale(series: Series, context: Context, stored: Manifest) -> str | None:
    today = manifest_of(series, context)
    changed = scoring_changes(stored.scoring, today.scoring)
    changed += [f"metric {name}" for name in changes(stored.scoring.suite_metrics, today.scoring.suite_metrics)]
    if stored.demo != today.demo:
        changed.append("data")
    if not changed and stored.seeds != today.seeds:
        changed.append("seeds")
    stale = {}
    for case in () if changed else series.cases:
        if (case.folder / METRICS_FILE).exists() and (found := status(case, context)).action != "reuse":
            stale[case.sample.id] = found.reason.partition("\n")[0].rstrip(".")
    if changed or stale:
        method = context.identity(series.method).changes_since(stored.method_info, series.seeds[0], lambda: None)
        changed = method + changed
    if changed:
        return f"{', '.join(changed)} changed"
    return f"for {some(stale, 3)}, {next(iter(stale.values()))}" if stale else None
