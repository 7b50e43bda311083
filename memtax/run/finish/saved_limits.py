"""The limits that a saved run sets: each of its scores, less the tolerance."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from statistics import fmean
from typing import Literal

from memtax.analysis.limits import Limit
from memtax.analysis.means import MIXED_REFERENCES
from memtax.analysis.saved_run import require_fit
from memtax.core.errors import ConfigError, some
from memtax.metrics.columns import Column
from memtax.run.context import Context
from memtax.run.keys import poses_key
from memtax.run.spec.case_spec import Series
from memtax.store.digests import key_of
from memtax.store.saved_run import DECIMALS, SAVE_AGAIN, Saved, SavedRun
from memtax.store.schema import is_outdated


class SavedLimits:
    def __init__(self, saved_run: SavedRun, path: Path, context: Context) -> None:
        self._saved_run, self._path, self._context = saved_run, path, context
        self.notes: list[str] = []
        """What the saved run does not gate, and why."""
        self._columns: list[Column] = []
        for name, column in context.columns(phases=False).items():
            if name not in saved_run.metrics:
                continue
            if is_outdated(column, saved_run.definition):
                why = "which an earlier memtax measured in another way"
                self.notes.append(f"{path.name} does not gate the {column.title.lower()}, {why}. {SAVE_AGAIN}")
            else:
                self._columns.append(column)

    def require_fit(self) -> None:
        """Refuse a saved run of other settings, samples or camera paths. This needs the metrics' weights."""
        saved_run, context = self._saved_run, self._context
        listed = {
            name: [sample.id for sample in series.listing.samples] or list(saved_run.scores.get(name, ()))
            for name, series in context.series.items()
        }
        require_fit(saved_run, self._path, context.scoring_info, context.config.data.demo, listed)
        held = [series for name, series in context.series.items() if name in saved_run.scores]
        if edited := saved_run.edited_paths(task_paths(held), {series.folder: series.suite.tasks for series in held}):
            raise ConfigError(
                f"{self._path}: this baseline does not fit the run: the camera path of {some(edited)} has changed "
                "since it was saved. Put the path back, or save it again with --memtax-save-baseline."
            )

    def scores_of(self, series: Series) -> dict[str, Saved]:
        """By sample."""
        if series.name not in self._saved_run.scores:
            self.notes.append(f"{self._path.name} has no scores for {series.name}, so it does not gate them.")
            return {}
        if not series.listing.samples:
            self.notes.append(f"{self._path.name} holds {series.name}, but none of its samples is on disk.")
        if note := self._saved_run.check_truths(series.name, series.listing.samples, self._path):
            self.notes.append(note)
        return self._saved_run.scores[series.name]

    def unconfigured(self) -> list[str]:
        names = [name for name in self._saved_run.scores if name not in self._context.series]
        return [f"{self._path.name} holds {name}, which is not configured." for name in names]

    def mean_limits(self, by_sample: dict[str, Saved], group: str) -> list[Limit]:
        if len(_closure_references(by_sample)) > 1:
            self.notes.append(f"{self._path.name} does not gate the mean of {group}: {MIXED_REFERENCES}.")
            return []
        return self.limits(by_sample, "mean")

    def limits(self, by_sample: dict[str, Saved], scope: Literal["case", "mean"]) -> list[Limit]:
        truths = frozenset((sample, saved.truth) for sample, saved in by_sample.items() if saved.truth)
        reference = next(iter(_closure_references(by_sample)), None)
        limits = []
        for column in self._columns:
            values = [value for saved in by_sample.values() if (value := saved.get(column.name)) is not None]
            if len(values) < len(by_sample) and not column.partial:
                raise ConfigError(f"{self._path}: a sample lacks its {column.name}. {SAVE_AGAIN}")
            if not values:
                continue
            mean = fmean(values)
            margin = getattr(self._context.config.tolerance, scope).get(column.name, column.tolerance(scope, mean))
            source = f"baseline {mean:.6f} in {self._path.name}, tolerance {margin:g}"
            # The file's own rounding must not fail a run at tolerance 0.
            bound = mean - column.sign * (margin + 10**-DECIMALS)
            limits.append(Limit(column, "min" if column.sign > 0 else "max", bound, source, reference, truths))
        return limits


def _closure_references(by_sample: dict[str, Saved]) -> set[str]:
    return {saved.closure_reference for saved in by_sample.values() if saved.closure_reference}


def task_paths(every_series: Iterable[Series]) -> dict[str, str]:
    """By `suite/task`, a digest of each task's length and path, and of how its lines cut paths that have no clip."""
    digests = {}
    for series in every_series:
        for task in series.suite.tasks:
            parts: list[object] = [task.frames, None if task.poses is None else poses_key(task.poses)]
            if task.image_only:
                parts += sorted(
                    (sample.id, sample.cut, sample.frames) for sample in series.listing.samples if sample.cut
                )
            digests[f"{series.suite.name}/{task.mode}"] = key_of(parts)[:23]
    return digests
