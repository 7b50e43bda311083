"""The config's thresholds and the baseline, applied to a plan's methods and samples."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from statistics import fmean

from memtax.analysis.limits import Limit, MeanGate, assert_within
from memtax.analysis.saved_run import DECIMALS, Saved, read_baseline
from memtax.analysis.summary import MIXED_REFERENCES
from memtax.config.schema import CaseTolerance, MeanTolerance, Threshold
from memtax.core.errors import ConfigError, suggest
from memtax.core.protocol import modes_of
from memtax.metrics.scores import HIGHER_IS_BETTER
from memtax.run.plan import Plan, Track
from memtax.store.schema import Result

ALL = "all"


class Gates:
    """What the `gates` fixture gives. Making it refuses any rule that could never be judged."""

    def __init__(self, plan: Plan, baseline: Path | None) -> None:
        self._plan = plan
        self._tracks = {track.name: track for track in plan.tracks}
        self._cases: dict[tuple[str, str], list[Limit]] = defaultdict(list)
        self._means: dict[tuple[str, str], list[Limit]] = defaultdict(list)
        self.notes: list[str] = []
        for number, threshold in enumerate(plan.config.threshold, 1):
            self._add_threshold(threshold, f"threshold #{number}")
        if baseline:
            self._add_baseline(baseline)

    def assert_case(self, result: Result) -> None:
        track = self._tracks[f"{result.suite}/{result.method}"]
        assert_within(self._cases[track.name, result.sample], result, track.folder / result.sample / result.video)

    def means(self, track: Track) -> list[MeanGate]:
        gates = []
        for group in (ALL, *modes_of(track.suite)):
            if limits := self._means.get((track.name, group)):
                # The user chose CASM's samples, so an absent one is missing. A MemoBench download is its own list.
                absent = track.listing.absent if track.suite == "casm" else []
                absent = [sample for sample in absent if group in (ALL, sample.partition("_")[0])]
                gates.append(MeanGate(track.suite, track.method.name, group, _ids(track, group) + absent, limits))
        return gates

    def _add_threshold(self, threshold: Threshold, name: str) -> None:
        plan, where = self._plan, f"{self._plan.file}: {name}"
        if threshold.method is not None and threshold.method not in plan.methods:
            raise ConfigError(
                f"{where}: unknown method '{threshold.method}'. {suggest(threshold.method, plan.methods)}"
            )
        for metric in threshold.bounds:
            if metric not in plan.config.metrics:
                raise ConfigError(
                    f"{where} limits {metric}, which this run does not measure. Measure it, or remove it."
                )
        if threshold.max_flags and not plan.config.camera_check:
            raise ConfigError(f"{where} limits camera flags, but `camera_check` is false. Remove one of them.")

        group = threshold.mode or ALL
        tracks = [
            track
            for track in plan.tracks
            if threshold.suite in (None, track.suite) and threshold.method in (None, track.method.name)
            if _ids(track, group)
        ]
        if not tracks:
            filters = threshold.model_dump(include={"suite", "method", "mode"}, exclude_none=True)
            wanted = ", ".join(f"{key} {value}" for key, value in filters.items())
            raise ConfigError(f"{where} can match nothing: no case has {wanted}. Correct it, or add that data.")
        limits = [Limit(what, bound, name) for what, bound in (threshold.bounds | threshold.max_flags).items()]
        for track in tracks:
            if threshold.scope == "mean":
                self._means[track.name, group] += limits
            else:
                for sample in _ids(track, group):
                    self._cases[track.name, sample] += limits

    def _add_baseline(self, path: Path) -> None:
        config = self._plan.config
        listed = {name: _ids(track, ALL) for name, track in self._tracks.items()}
        baseline = read_baseline(path, self._plan.scoring_info, config.data.demo, listed)

        def limits(saved: list[Saved], tolerance: CaseTolerance | MeanTolerance) -> list[Limit]:
            found, references = [], {entry.closure_reference for entry in saved} - {None}
            for metric in baseline.metrics:
                values = [getattr(entry, metric, None) for entry in saved]
                if None in values:
                    raise ConfigError(
                        f"{path}: a sample lacks its {metric}. Save it again with --memtax-save-baseline."
                    )
                value, margin = fmean(values), getattr(tolerance, metric)  # type: ignore[arg-type]
                source = f"baseline {value:.6f} in {path.name}, tolerance {margin:g}"
                # The file's own rounding must not fail a run at tolerance 0.
                slack = (margin + 10**-DECIMALS) * (-1 if HIGHER_IS_BETTER[metric] else 1)
                found.append(Limit(metric, value + slack, source, next(iter(references), None)))
            return found

        for name, track in self._tracks.items():
            saved = baseline.scores.get(name)
            if saved is None:
                self.notes.append(f"{path.name} has no scores for {name}, so it does not gate them.")
                continue
            for sample, entry in saved.items():
                self._cases[name, sample] += limits([entry], config.tolerance.case)
            for group in (ALL, *modes_of(track.suite)):
                entries = [saved[sample] for sample in _ids(track, group)]
                if len({entry.closure_reference for entry in entries} - {None}) > 1:
                    self.notes.append(f"{path.name} does not gate the mean of {name} {group}: {MIXED_REFERENCES}.")
                elif entries:
                    self._means[name, group] += limits(entries, config.tolerance.mean)
        self.notes += [
            f"{path.name} holds {name}, which is not configured." for name in baseline.scores.keys() - listed
        ]


def _ids(track: Track, group: str) -> list[str]:
    return [sample.id for sample in track.listing.samples if group in (ALL, sample.mode)]
