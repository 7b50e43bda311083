"""The config's thresholds and a saved run, applied to a run's methods and samples."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import fmean
from typing import Literal

from memtax.analysis.limits import Limit, MeanGate, assert_within
from memtax.analysis.means import MIXED_REFERENCES
from memtax.analysis.saved_run import DECIMALS, Saved, SavedRun, require_fit
from memtax.config.gates import Threshold
from memtax.core.errors import ConfigError, some, suggest
from memtax.core.protocol import PHASES, SUITES, TASKS
from memtax.datasets.sample import AbsentSample
from memtax.metrics.catalog import BUILT_IN
from memtax.metrics.columns import CYCLE_PHASES, GAIN, Column, columns_of, is_a_former_gain
from memtax.run.context import Context
from memtax.run.keys import poses_key
from memtax.run.spec.case_spec import CaseSpec, Series
from memtax.store.digests import key_of
from memtax.store.layout import stored_manifest
from memtax.store.schema import Result, TaskInfo

ALL = "all"
_ALL_PHASES = (*PHASES, *CYCLE_PHASES)


def in_ci() -> bool:
    return os.environ.get("CI", "").lower() not in ("", "0", "false")


class Gates:
    """What the `gates` fixture gives. Making it refuses any rule that could never be judged."""

    def __init__(self, context: Context, baseline: Path | None, *, check_fit: bool = True) -> None:
        """Without `check_fit`, a saved run is not compared with the scoring settings, which needs their weights."""
        self._context = context
        self._series = context.series
        self._cases: dict[tuple[str, str], list[Limit]] = defaultdict(list)
        self._means: dict[tuple[str, str], list[Limit]] = defaultdict(list)
        self.notes: list[str] = []
        saved_run = SavedRun.read(baseline) if baseline else None
        self._expected = {series.name: _expected(series, saved_run) for series in context.series.values()}
        for number, threshold in enumerate(context.config.threshold, 1):
            self._add_threshold(threshold, f"threshold #{number}")
        if baseline and saved_run:
            self._add_saved_run(saved_run, baseline, check_fit=check_fit)

    def assert_case(self, result: Result) -> None:
        """With several seeds, a sample's limits hold for its mean over them, which is judged at the end."""
        series = self._series[f"{result.suite}/{result.method}"]
        if len(series.seeds) == 1:
            assert_within(self._cases[series.name, result.sample], result, series.folder / result.sample / result.video)

    def means(self, series: Series) -> list[MeanGate]:
        groups = [(group, self._ids(series, group), self._means[series.name, group]) for group in _groups(series)]
        if len(series.seeds) > 1:
            groups += [(one.id, [one.id], self._cases[series.name, one.id]) for one in series.listing.samples]
        return [MeanGate(series.suite.name, series.method.name, *group) for group in groups if group[2]]

    def absent_cases(self, series: Series) -> list[CaseSpec]:
        """In CI, a case for each gated sample that is not on disk, so that a run that would select it fails."""
        on_disk = {sample.id for sample in series.listing.samples}
        return [
            series.case(AbsentSample(sample, series.suite.task_of(sample), None, None), series.seeds[0])
            for sample, mode in self._expected[series.name].items()
            if in_ci() and sample not in on_disk
            if self._cases[series.name, sample] or self._means[series.name, ALL] or self._means[series.name, mode]
        ]

    def _ids(self, series: Series, group: str) -> list[str]:
        return [sample for sample, mode in self._expected[series.name].items() if group in (ALL, mode)]

    def _add_threshold(self, threshold: Threshold, name: str) -> None:
        context, where = self._context, f"{self._context.file}: {name}"
        modes = [task.mode for suite in context.suites.values() for task in suite.tasks]
        suite, group = threshold.suite, threshold.mode or ALL
        methods = [*context.methods, *(method.sweep.of for method in context.methods.values() if method.sweep)]
        for key, known in {"suite": [*SUITES, *context.suites], "mode": [*TASKS, *modes], "method": methods}.items():
            if (given := getattr(threshold, key)) not in (None, *known):
                raise ConfigError(f"{where}: unknown {key} '{given}'. {suggest(given, known)}")
        limits = [
            Limit(self._column(f"{side}_{key}", where), side, bound, name) for side, key, bound in threshold.bounds
        ]
        if any(isinstance(limit.what, Column) and limit.what.kind == "suite" for limit in limits) and (
            threshold.mode or threshold.scope != "mean"
        ):
            raise ConfigError(f"{where} limits a metric of a whole suite. Remove `mode` and `scope` from it.")
        if threshold.max_flags and not context.config.camera_check:
            raise ConfigError(f"{where} limits camera flags, but `camera_check` is false. Remove one of them.")
        limits += [Limit(flag, "max", bound, name) for flag, bound in threshold.max_flags.items()]
        # A rule on phases needs no `suite`: it is for the suites that have those phases.
        phases = {
            limit.what.name.partition("_")[0] if isinstance(limit.what, Column) and limit.what.kind == "phase" else None
            for limit in limits
        }
        matched = [
            series
            for series in context.series.values()
            if suite in (None, series.suite.name)
            and (suite or None in phases or phases <= set(_phases_of(series)))
            and series.method.goes_by(threshold.method)
            and self._ids(series, group)
        ]
        if not any(group in (ALL, sample.mode) for series in matched for sample in series.listing.samples):
            filters = {"suite": suite, "method": threshold.method, "mode": threshold.mode}
            wanted = ", ".join(f"{key} {value}" for key, value in filters.items() if value)
            raise ConfigError(f"{where} can match nothing: no case has {wanted}. Correct it, or add that data.")
        for series in matched:
            if threshold.scope == "mean":
                self._means[series.name, group] += limits
            else:
                for sample in self._ids(series, group):
                    self._cases[series.name, sample] += limits

    def _column(self, key: str, where: str) -> Column:
        name, measured = key[4:], self._context.columns(phases=_ALL_PHASES)
        if name in measured:
            return measured[name]
        if is_a_former_gain(name):
            raise ConfigError(f"{where} limits {name}, but there is only one gain. Limit {GAIN}, which is from 0 to 1.")
        metrics = [*BUILT_IN, *self._context.config.custom_metrics]
        if name in columns_of(dict.fromkeys(metrics, "higher"), phases=_ALL_PHASES, gains=True, camera=True):
            raise ConfigError(f"{where} limits {name}, which this run does not measure. Measure it, or remove it.")
        raise ConfigError(f"{where}: unknown key '{key}'. {suggest(key, (key[:4] + known for known in measured))}")

    def _edited_paths(self, saved_run: SavedRun) -> list[str]:
        held = [series for name, series in self._series.items() if name in saved_run.scores]
        if saved_run.paths:
            return [name for name, now in task_paths(held).items() if saved_run.paths.get(name, now) != now]
        # An earlier release saved no paths, so the results on disk are all that can tell.
        edited: dict[str, None] = {}
        for series in held:
            stored = stored_manifest(series.folder)
            for task in series.suite.tasks if stored else ():
                then, now = stored and stored.tasks.get(task.mode), TaskInfo.of(task)
                if then and (then.frames, then.yaw) != (now.frames, now.yaw):
                    edited[f"{series.suite.name}/{task.mode}"] = None
        return list(edited)

    def _check_unsaved_truths(self, series: Series, saved: dict[str, Saved], path: Path) -> None:
        """An earlier release did not save which frames it scored. It took every clip whole."""
        samples = [sample for sample in series.listing.samples if sample.id in saved and not sample.task.closure]
        samples = [sample for sample in samples if not saved[sample.id].truth]
        if cut := [sample.id for sample in samples if sample.cut]:
            raise ConfigError(
                f"{path}: this baseline does not fit the run: it is of whole clips, and this run cuts {some(cut)}. "
                "Save it again with --memtax-save-baseline."
            )
        if any(sample.task.context or sample.task.cycle for sample in samples):
            self.notes.append(
                f"{path.name} does not say with which `context` and `cycle` {series.name} was scored. "
                "Save it again with --memtax-save-baseline."
            )

    def _add_saved_run(self, saved_run: SavedRun, path: Path, *, check_fit: bool) -> None:
        context = self._context
        listed = {
            name: [sample.id for sample in series.listing.samples] or list(saved_run.scores.get(name, ()))
            for name, series in self._series.items()
        }
        if check_fit:
            require_fit(saved_run, path, context.scoring_info, context.config.data.demo, listed)
            if edited := self._edited_paths(saved_run):
                raise ConfigError(
                    f"{path}: this baseline does not fit the run: the camera path of {some(edited)} has changed since "
                    "it was saved. Put the path back, or save it again with --memtax-save-baseline."
                )
        columns = [column for name, column in context.columns(phases=False).items() if name in saved_run.metrics]
        if not saved_run.has_todays_gain and any(column.kind == "gain" for column in columns):
            columns = [column for column in columns if column.kind != "gain"]
            self.notes.append(
                f"{path.name} does not gate the revisit gain, which an earlier memtax measured in another way. "
                "Save it again with --memtax-save-baseline."
            )

        def limits(by_sample: dict[str, Saved], scope: Literal["case", "mean"]) -> Iterator[Limit]:
            saved = list(by_sample.values())
            truths = frozenset((sample, entry.truth) for sample, entry in by_sample.items() if entry.truth)
            reference = next(iter({entry.closure_reference for entry in saved} - {None}), None)
            for column in columns:
                values = [value for entry in saved if (value := entry.get(column.name)) is not None]
                if len(values) < len(saved) and not column.partial:
                    raise ConfigError(
                        f"{path}: a sample lacks its {column.name}. Save it again with --memtax-save-baseline."
                    )
                if values:
                    value = fmean(values)
                    margin = getattr(context.config.tolerance, scope).get(column.name, column.tolerance(scope, value))
                    source = f"baseline {value:.6f} in {path.name}, tolerance {margin:g}"
                    # The file's own rounding must not fail a run at tolerance 0.
                    bound = value - column.sign * (margin + 10**-DECIMALS)
                    yield Limit(column, "min" if column.sign > 0 else "max", bound, source, reference, truths)

        for name, series in self._series.items():
            saved = saved_run.scores.get(name)
            if saved is None:
                self.notes.append(f"{path.name} has no scores for {name}, so it does not gate them.")
                continue
            if not series.listing.samples:
                self.notes.append(f"{path.name} holds {name}, but none of its samples is on disk.")
            self._check_unsaved_truths(series, saved, path)
            for sample, entry in saved.items():
                self._cases[name, sample] += limits({sample: entry}, "case")
            for group in _groups(series):
                entries = {sample: saved[sample] for sample in self._ids(series, group) if sample in saved}
                if len({entry.closure_reference for entry in entries.values()} - {None}) > 1:
                    self.notes.append(f"{path.name} does not gate the mean of {name} {group}: {MIXED_REFERENCES}.")
                elif entries:
                    self._means[name, group] += limits(entries, "mean")
        self.notes += [
            f"{path.name} holds {name}, which is not configured." for name in saved_run.scores.keys() - listed
        ]


def task_paths(series: Iterable[Series]) -> dict[str, str]:
    """By `suite/task`, a digest of each task's length and path, and of how its lines cut paths that have no clip."""
    digests = {}
    for one in series:
        for task in one.suite.tasks:
            parts: list[object] = [task.frames, None if task.poses is None else poses_key(task.poses)]
            if task.image_only:
                parts += sorted((sample.id, sample.cut, sample.frames) for sample in one.listing.samples if sample.cut)
            digests[f"{one.suite.name}/{task.mode}"] = key_of(parts)[:23]
    return digests


def _expected(series: Series, saved_run: SavedRun | None) -> dict[str, str]:
    """The task of each sample that the series' gates are over, on disk or not."""
    listing, absent = series.listing, series.listing.absent
    if not listing.samples and saved_run and series.name in saved_run.scores:
        absent = list(saved_run.scores[series.name])
    elif listing.samples and not series.suite.listed:
        absent = []
    return {sample.id: sample.mode for sample in listing.samples} | {
        one: series.suite.task_of(one).mode for one in absent
    }


def _phases_of(series: Series) -> tuple[str, ...]:
    if series.suite.name == "memobench":
        return PHASES
    return CYCLE_PHASES if any(task.cycle and not task.closure for task in series.suite.tasks) else ()


def _groups(series: Series) -> list[str]:
    return [ALL, *(task.mode for task in series.suite.tasks)]
