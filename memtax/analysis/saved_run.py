"""Saving a run's scores, and checking that a saved run fits a later one."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from memtax.analysis.limits import truth_of
from memtax.core.errors import ConfigError, InputError, some
from memtax.core.files import write_text
from memtax.core.protocol import SUITES
from memtax.store.layout import MethodResults
from memtax.store.saved_run import DECIMALS, Saved, SavedRun
from memtax.store.schema import ScoringInfo, is_outdated

_AGAIN = "Use the settings that it was saved with, or save it again with --memtax-save-baseline."


def require_fit(
    saved_run: SavedRun, path: Path, scoring: ScoringInfo, demo: bool, samples: dict[str, list[str]]
) -> None:
    """Refuse a saved run that is of other settings or samples. `samples` has the ids of each `suite/method`."""
    differences = saved_run.differences(scoring, demo)
    shared = [name for name in saved_run.scores if name in samples]
    if not shared:
        differences.append(f"it holds {some(saved_run.scores) or 'nothing'}, and this run {some(samples)}")
    for name in shared:
        saved, listed = saved_run.scores[name].keys(), set(samples[name])
        for owner, extra in (("the baseline", saved - listed), ("this run", listed - saved)):
            if extra:
                differences.append(f"the sample lists of {name} differ: only {owner} has {some(sorted(extra))}")
    if differences:
        raise ConfigError(f"{path}: this baseline does not fit the run: {'; '.join(differences)}. {_AGAIN}")


def save_run(path: Path, methods: Sequence[MethodResults], paths: dict[str, str]) -> None:
    """Save whole methods. Those of an existing file that are not among them are kept."""
    for stored in methods:
        if stored.missing:
            raise InputError(
                f"{path} was not saved: {stored.folder.name} lacks {some(stored.missing)}. Finish the run first."
            )
    scoring, demo = methods[0].manifest.scoring, methods[0].manifest.demo
    columns = {name: column for name, column in scoring.columns(phases=False).items() if column.saved}
    names = list(columns)
    scores = {
        f"{stored.manifest.suite}/{stored.manifest.method}": {
            sample: Saved(
                **{name: round(value, DECIMALS) for name in names if (value := result.get(name)) is not None},
                closure_reference=result.closure_reference,
                # Each machine renders the demo's data for itself.
                truth=None if demo and result.suite in SUITES else truth_of(result),
            )
            for sample, result in stored.results.items()
        }
        for stored in methods
    }
    if path.exists():
        old = SavedRun.read(path)
        others = [name for name in old.scores if name not in scores]
        more_metrics = set(scoring.metrics) - set(old.metrics)
        outdated = [name for name in old.metrics if name in columns and is_outdated(columns[name], old.definition)]
        if others and (old.differences(scoring, demo) or more_metrics or outdated):
            raise InputError(
                f"{path} was not saved: it also holds {some(others)}, scored with other settings or by an earlier "
                "memtax. Select those too, or name another file."
            )
        if any(paths.get(name, then) != then for name, then in old.paths.items() if _has_suite(others, name)):
            raise InputError(f"{path} was not saved: it also holds {some(others)}, on another path. Select those too.")
        scores, paths = old.scores | scores, old.paths | paths
    # The camera check has no say in a score.
    choices = {name: value for name, value in scoring.definition.items() if not name.startswith("camera_")}
    saved_run = SavedRun(
        profile=scoring.profile, metrics=names, definition=choices, demo=demo, scores=scores, paths=paths
    )
    write_text(path, saved_run.text())


def _has_suite(series: list[str], task: str) -> bool:
    return task.partition("/")[0] in {name.partition("/")[0] for name in series}
