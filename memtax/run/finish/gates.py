"""The config's thresholds and a saved run, applied to a run's methods and samples."""

from __future__ import annotations

import os
from collections import defaultdict
from pathlib import Path

from memtax.analysis.limits import Limit, MeanGate, assert_within
from memtax.analysis.means import ALL
from memtax.config.gates import Threshold
from memtax.core.errors import ConfigError, suggest
from memtax.core.protocol import PHASES, SUITES, TASKS
from memtax.datasets.sample import AbsentSample
from memtax.metrics.catalog import BUILT_IN
from memtax.metrics.columns import CYCLE_PHASES, GAIN, Column, columns_of
from memtax.run.context import Context
from memtax.run.finish.saved_limits import SavedLimits
from memtax.run.spec.case_spec import CaseSpec, Series
from memtax.store.saved_run import SavedRun
from memtax.store.schema import Result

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
            saved = SavedLimits(saved_run, baseline, context)
            if check_fit:
                saved.require_fit()
            self._add_saved_run(saved)

    def assert_case(self, result: Result) -> None:
        """With several seeds, a sample's limits hold for its mean over them, which is judged at the end."""
        series = self._series[f"{result.suite}/{result.method}"]
        if len(series.seeds) == 1:
            assert_within(self._cases[series.name, result.sample], result, series.folder / result.sample / result.video)

    def means(self, series: Series) -> list[MeanGate]:
        suite, method = series.suite.name, series.method.name
        gates = [
            MeanGate(suite, method, group, self._ids(series, group), self._means[series.name, group])
            for group in _groups(series)
        ]
        if len(series.seeds) > 1:
            for sample in series.listing.samples:
                gates.append(MeanGate(suite, method, sample.id, [sample.id], self._cases[series.name, sample.id]))
        return [gate for gate in gates if gate.limits]

    def absent_cases(self, series: Series) -> list[CaseSpec]:
        """In CI, a case for each gated sample that is not on disk, so that a run that would select it fails."""
        if not in_ci():
            return []
        on_disk, cases = {sample.id for sample in series.listing.samples}, []
        for sample, mode in self._expected[series.name].items():
            limits = self._cases[series.name, sample] + self._means[series.name, ALL] + self._means[series.name, mode]
            if limits and sample not in on_disk:
                absent = AbsentSample(sample, series.suite.task_of(sample), None, None)
                cases.append(series.case(absent, series.seeds[0]))
        return cases

    def _ids(self, series: Series, group: str) -> list[str]:
        return [sample for sample, mode in self._expected[series.name].items() if group in (ALL, mode)]

    def _add_threshold(self, threshold: Threshold, name: str) -> None:
        where, group = f"{self._context.file}: {name}", threshold.mode or ALL
        self._check_names(threshold, where)
        limits = self._limits_of(threshold, name, where)
        matched = [series for series in self._series.values() if self._applies(threshold, limits, series)]
        if not any(group in (ALL, sample.mode) for series in matched for sample in series.listing.samples):
            filters = {"suite": threshold.suite, "method": threshold.method, "mode": threshold.mode}
            wanted = ", ".join(f"{key} {value}" for key, value in filters.items() if value)
            raise ConfigError(f"{where} can match nothing: no case has {wanted}. Correct it, or add that data.")
        for series in matched:
            if threshold.scope == "mean":
                self._means[series.name, group] += limits
            else:
                for sample in self._ids(series, group):
                    self._cases[series.name, sample] += limits

    def _check_names(self, threshold: Threshold, where: str) -> None:
        context = self._context
        known_names = {
            "suite": [*SUITES, *context.suites],
            "mode": [*TASKS, *(task.mode for suite in context.suites.values() for task in suite.tasks)],
            "method": [*context.methods, *(method.sweep.of for method in context.methods.values() if method.sweep)],
        }
        for key, known in known_names.items():
            given = getattr(threshold, key)
            if given is not None and given not in known:
                raise ConfigError(f"{where}: unknown {key} '{given}'. {suggest(given, known)}")

    def _limits_of(self, threshold: Threshold, name: str, where: str) -> list[Limit]:
        limits = []
        for side, key, bound in threshold.bounds:
            column = self._column(f"{side}_{key}", where)
            if column.kind == "suite" and (threshold.mode or threshold.scope != "mean"):
                raise ConfigError(f"{where} limits a metric of a whole suite. Remove `mode` and `scope` from it.")
            limits.append(Limit(column, side, bound, name))
        if threshold.max_flags and not self._context.config.camera_check:
            raise ConfigError(f"{where} limits camera flags, but `camera_check` is false. Remove one of them.")
        return limits + [Limit(flag, "max", bound, name) for flag, bound in threshold.max_flags.items()]

    def _applies(self, threshold: Threshold, limits: list[Limit], series: Series) -> bool:
        if not series.method.goes_by(threshold.method) or not self._ids(series, threshold.mode or ALL):
            return False
        if threshold.suite is not None:
            return threshold.suite == series.suite.name
        # A rule on phases alone needs no `suite`: it is for the suites that have those phases.
        phases = {_phase_of(limit) for limit in limits}
        return None in phases or phases <= set(_phases_of(series))

    def _column(self, key: str, where: str) -> Column:
        name, measured = key[4:], self._context.columns(phases=_ALL_PHASES)
        if name in measured:
            return measured[name]
        if name.startswith(f"{GAIN}_"):
            raise ConfigError(f"{where} limits {name}, but there is only one gain. Limit {GAIN}, which is from 0 to 1.")
        metrics = [*BUILT_IN, *self._context.config.custom_metrics]
        if name in columns_of(dict.fromkeys(metrics, "higher"), phases=_ALL_PHASES, gains=True, camera=True):
            raise ConfigError(f"{where} limits {name}, which this run does not measure. Measure it, or remove it.")
        raise ConfigError(f"{where}: unknown key '{key}'. {suggest(key, (key[:4] + known for known in measured))}")

    def _add_saved_run(self, saved: SavedLimits) -> None:
        for name, series in self._series.items():
            scores = saved.scores_of(series)
            for sample, entry in scores.items():
                self._cases[name, sample] += saved.limits({sample: entry}, "case")
            for group in _groups(series):
                entries = {sample: scores[sample] for sample in self._ids(series, group) if sample in scores}
                self._means[name, group] += saved.mean_limits(entries, f"{name} {group}")
        self.notes += [*saved.notes, *saved.unconfigured()]


def _expected(series: Series, saved_run: SavedRun | None) -> dict[str, str]:
    """The task of each sample that the series' gates are over, on disk or not."""
    listing, absent = series.listing, series.listing.absent
    if not listing.samples and saved_run and series.name in saved_run.scores:
        absent = list(saved_run.scores[series.name])
    elif listing.samples and not series.suite.listed:
        absent = []
    on_disk = {sample.id: sample.mode for sample in listing.samples}
    return on_disk | {sample: series.suite.task_of(sample).mode for sample in absent}


def _phase_of(limit: Limit) -> str | None:
    if isinstance(limit.what, Column) and limit.what.kind == "phase":
        return limit.what.name.partition("_")[0]
    return None


def _phases_of(series: Series) -> tuple[str, ...]:
    if series.suite.name == "memobench":
        return PHASES
    return CYCLE_PHASES if any(task.cycle and not task.closure for task in series.suite.tasks) else ()


def _groups(series: Series) -> list[str]:
    return [ALL, *(task.mode for task in series.suite.tasks)]
