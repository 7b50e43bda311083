"""Checking the stored results that a run did not touch, so that no summary, gate or table counts a stale one."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import suppress

from memtax.core.errors import MemtaxError, some
from memtax.core.files import WriteError
from memtax.run.context import Context
from memtax.run.manifests import manifest_of, scoring_changes
from memtax.run.spec.case_spec import CaseSpec, Series
from memtax.run.status import Status, status
from memtax.run.steps.records import reused_result
from memtax.store.digests import changes
from memtax.store.layout import (
    MANIFEST,
    METRICS_FILE,
    NOTICE,
    SUITE_SCORES,
    MethodResults,
    case_lock,
    current_result,
    notice_of,
    read_method,
    without_frames,
    write_problem,
    write_record,
    write_result,
)
from memtax.store.schema import NO_LONGER_IN_CONFIG, Manifest, Notice, Result, SuiteScores
from memtax.store.videos import CaseVideos


def audit(series: Series, context: Context, own: Mapping[str, Result], *, mark: bool) -> MethodResults:
    """The series' results for this run's version of the model. `own` has the run's results, by case.

    Those count as they are, even if another run has since stored its own in their place. With `mark`, each other
    result is stored as stale or under today's keys, for the commands that read the results without the config.
    """
    judged = {case.place: own.get(case.name) or _judged(series, case, context, mark=mark) for case in series.cases}
    stored = read_method(series.folder, manifest_of(series, context), per_frame=False, judged=judged)
    for metric in context.suite_metrics:
        score = stored.suite_scores.get(metric.name)
        if score and context.metric_files.changed(score.metric_files, [metric]):
            del stored.suite_scores[metric.name]
            if mark:
                write_record(series.folder / SUITE_SCORES, SuiteScores(scores=stored.suite_scores))
    return stored


def _judged(series: Series, case: CaseSpec, context: Context, *, mark: bool) -> Result | str:
    stored = current_result(series.folder, manifest_of(series, context), case.sample.id, case.seed)
    if isinstance(stored, str) and not stored.startswith("stale:"):
        return stored
    lock = case_lock(case.method_folder, case.place)
    try:
        # A case that another run is working on is left to it.
        may_write = mark and lock.acquire(wait=False)
        to_do = status(case, context)
        if to_do.result and to_do.action == "reuse":
            result = reused_result(case, context, case.video(), to_do.result, to_do.record)
            if may_write and result != stored:
                with suppress(WriteError):
                    _store(case, context, to_do, result)
            return without_frames(result)
        if isinstance(stored, str):
            return stored
        if may_write:
            with suppress(WriteError):
                write_problem(case.folder, f"stale: {to_do.reason}", stored.provenance.scoring_key)
        return f"stale: {to_do.reason}"
    finally:
        lock.release()


def _store(case: CaseSpec, context: Context, to_do: Status, result: Result) -> None:
    if to_do.video and to_do.record:
        CaseVideos(case.folder, context.digests).make_current(to_do.video, to_do.record)
    write_result(case.folder, result)


def review_others(context: Context, selected: Collection[Series], *, mark: bool) -> tuple[list[Series], list[str]]:
    """Of the folders that the run did not select: those that are of today's config, and a sentence for each other.

    With `mark`, tables leave the others unranked, until a run finds them current again. No result is touched.
    """
    by_folder = {series.folder: series for series in context.series.values()}
    current, sentences = [], []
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
            first_line = str(error).partition("\n")[0]
            sentences.append(f"{folder.name} was not selected, and could not be checked: {first_line}")
            continue
        # Taking a method out of the config is no accident, so it is said once.
        is_known_to_be_gone = not series and why == notice_of(folder)
        if why and not is_known_to_be_gone:
            sentences.append(f"{manifest.name} was not selected, and is not current: {why}.")
        if series and not why:
            current.append(series)
        with suppress(OSError, WriteError):
            if mark and why:
                write_record(folder / NOTICE, Notice(reason=why))
            elif mark:
                (folder / NOTICE).unlink(missing_ok=True)
    return current, sentences


def _why_gone(context: Context, manifest: Manifest) -> str:
    if manifest.method in context.methods and manifest.suite in context.suites:
        return "its videos or its data are gone"
    return f"{context.file.name} {NO_LONGER_IN_CONFIG}"


def _why_stale(series: Series, context: Context, stored: Manifest) -> str | None:
    today = manifest_of(series, context)
    changed = scoring_changes(stored.scoring, today.scoring)
    changed += [f"metric {name}" for name in changes(stored.scoring.suite_metrics, today.scoring.suite_metrics)]
    if stored.demo != today.demo:
        changed.append("data")
    if not changed and stored.seeds != today.seeds:
        changed.append("seeds")
    if changed:
        return f"{', '.join(changed)} changed"
    reasons = {}
    for case in series.cases:
        if (case.folder / METRICS_FILE).exists():
            to_do = status(case, context)
            if to_do.action != "reuse":
                reasons[case.sample.id] = to_do.reason.partition("\n")[0].rstrip(".")
    if not reasons:
        return None
    first_reason = next(iter(reasons.values()))
    if len(reasons) == len(series.listing.samples) and len(set(reasons.values())) == 1:
        return first_reason
    return f"for {some(reasons, 3)}, {first_reason}"
