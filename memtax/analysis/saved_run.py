"""A run's scores, saved as a small file that later runs are held to."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from memtax.analysis.limits import truth_of
from memtax.core.errors import ConfigError, InputError, some
from memtax.core.files import write_text
from memtax.core.protocol import SUITES
from memtax.metrics.columns import GAIN, is_a_former_gain
from memtax.metrics.memory import defines_todays_gain
from memtax.metrics.scores import ByMetric
from memtax.store.layout import MethodResults
from memtax.store.legacy import as_codes
from memtax.store.schema import ScoringInfo, Stored

DECIMALS = 6
_AGAIN = "Use the settings that it was saved with, or save it again with --memtax-save-baseline."


class Saved(ByMetric[float]):
    """One sample's scores, as means over its seeds."""

    __pydantic_extra__: dict[str, float | None] = Field(init=False)

    closure_reference: str | None = None
    truth: str | None = None
    """As `truth_of` gives it. Earlier releases did not save it."""


class SavedRun(Stored):
    profile: str
    metrics: list[str]
    definition: dict[str, str]
    demo: bool
    scores: dict[str, dict[str, Saved]]
    """By `suite/method`, and then by sample."""
    paths: dict[str, str] = {}
    """By `suite/task`: a digest of the camera path that the scores are of. Earlier releases did not save it."""

    @property
    def has_todays_gain(self) -> bool:
        return defines_todays_gain(self.definition)

    def differences(self, scoring: ScoringInfo, demo: bool) -> list[str]:
        """What makes a run's scores incomparable with these. A run may measure more metrics."""
        if self.profile != scoring.profile:
            return [f"it has profile {self.profile}, and this run {scoring.profile}"]
        held = [metric for metric in self.metrics if not is_a_former_gain(metric)]
        if lacking := [metric for metric in held if metric not in scoring.columns(phases=False)]:
            return [f"it holds {some(lacking)}, which this run does not measure"]
        found = [
            f"its {name} is {value}, and this run's is {scoring.choices.get(name)}"
            for name, value in as_codes(self.definition).items()
            if name != "gain_version" and scoring.choices.get(name) != value
        ]
        if self.demo != demo:
            found.append(f"only {'it' if self.demo else 'this run'} is on the demo's data")
        return found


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
    names = [name for name, column in scoring.columns(phases=False).items() if column.saved]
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
        other_gain = scoring.revisit_gain and GAIN in old.metrics and not old.has_todays_gain
        if others and (old.differences(scoring, demo) or more_metrics or other_gain):
            raise InputError(
                f"{path} was not saved: it also holds {some(others)}, scored with other settings. "
                "Select those too, or name another file."
            )
        if any(paths.get(name, then) != then for name, then in old.paths.items() if _has_suite(others, name)):
            raise InputError(f"{path} was not saved: it also holds {some(others)}, on another path. Select those too.")
        scores, paths = old.scores | scores, old.paths | paths
    # The camera check has no say in a score.
    choices = {name: value for name, value in scoring.choices.items() if not name.startswith("camera_")}
    saved_run = SavedRun(
        profile=scoring.profile, metrics=names, definition=choices, demo=demo, scores=scores, paths=paths
    )
    write_text(path, _one_sample_a_line(saved_run))


def _has_suite(series: list[str], task: str) -> bool:
    return task.partition("/")[0] in {name.partition("/")[0] for name in series}


def _one_sample_a_line(saved_run: SavedRun) -> str:
    def lines(value: object, depth: int, indent: str) -> str:
        if not isinstance(value, dict) or not depth:
            return json.dumps(value, ensure_ascii=False)
        inner = f"{indent}  "
        rows = [f"{inner}{lines(key, 0, '')}: {lines(item, depth - 1, inner)}" for key, item in value.items()]
        return "{\n" + ",\n".join(rows) + f"\n{indent}}}"

    content = saved_run.model_dump(exclude_none=True)
    content["scores"] = {name: dict(sorted(samples.items())) for name, samples in sorted(content["scores"].items())}
    return lines(content, 3, "") + "\n"
