"""The file of a saved run: scores that later runs are held to."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from pydantic import Field

from memtax.core.errors import ConfigError, some
from memtax.core.protocol import Task
from memtax.datasets.sample import Sample
from memtax.metrics.scores import ByMetric
from memtax.store.layout import stored_manifest
from memtax.store.legacy import FORMER_GAIN
from memtax.store.schema import Definition, ScoringInfo, Stored, TaskInfo

DECIMALS = 6
SAVE_AGAIN = "Save it again with --memtax-save-baseline."


def tolerance_names(columns: Collection[str]) -> set[str]:
    """What a config may give a tolerance: these columns, and what a saved run of any format holds beside them."""
    return {*columns, *(f"{FORMER_GAIN}{name}" for name in columns)}


class Saved(ByMetric[float]):
    """One sample's scores, as means over its seeds."""

    __pydantic_extra__: dict[str, float | None] = Field(init=False)

    closure_reference: str | None = None
    truth: str | None = None
    """A digest of the frames that it was scored against. Formats 1 to 3 lack it."""


class SavedRun(Stored):
    profile: str
    metrics: list[str]
    definition: Definition
    demo: bool
    scores: dict[str, dict[str, Saved]]
    """By `suite/method`, and then by sample."""
    paths: dict[str, str] = {}
    """By `suite/task`: a digest of the camera path that the scores are of. Formats 1 and 2 lack it."""

    def differences(self, scoring: ScoringInfo, demo: bool) -> list[str]:
        """What makes a run's scores incomparable with these. A run may measure more metrics."""
        if self.profile != scoring.profile:
            return [f"it has profile {self.profile}, and this run {scoring.profile}"]
        held = [metric for metric in self.metrics if not metric.startswith(FORMER_GAIN)]
        if lacking := [metric for metric in held if metric not in scoring.columns(phases=False)]:
            return [f"it holds {some(lacking)}, which this run does not measure"]
        differences = [
            f"its {name} is {value}, and this run's is {scoring.definition.get(name)}"
            for name, value in self.definition.items()
            if name != "gain_version" and scoring.definition.get(name) != value
        ]
        if self.demo != demo:
            differences.append(f"only {'it' if self.demo else 'this run'} is on the demo's data")
        return differences

    def edited_paths(self, today: Mapping[str, str], tasks_by_folder: Mapping[Path, Sequence[Task]]) -> list[str]:
        """The tasks whose camera path has changed since. `today` is like `paths`, for the methods in these folders."""
        if self.paths:
            return [name for name, digest in today.items() if self.paths.get(name, digest) != digest]
        # The results on disk are all that can tell.
        edited = []
        for folder, tasks in tasks_by_folder.items():
            manifest = stored_manifest(folder)
            for task in tasks:
                if manifest and task.mode in manifest.tasks:
                    then, now = manifest.tasks[task.mode], TaskInfo.of(task)
                    if (then.frames, then.yaw) != (now.frames, now.yaw):
                        edited.append(f"{manifest.suite}/{task.mode}")
        return list(dict.fromkeys(edited))

    def check_truths(self, series: str, samples: Sequence[Sample], path: Path) -> str | None:
        """A sample without `truth` was scored on its whole clip. This refuses one that is now cut, or gives a note."""
        saved = self.scores[series]
        replays = [sample for sample in samples if sample.id in saved and not sample.task.closure]
        unknown = [sample for sample in replays if not saved[sample.id].truth]
        if cut := [sample.id for sample in unknown if sample.cut]:
            raise ConfigError(
                f"{path}: this baseline does not fit the run: it is of whole clips, and this run cuts {some(cut)}. "
                f"{SAVE_AGAIN}"
            )
        if any(sample.task.context or sample.task.cycle for sample in unknown):
            return f"{path.name} does not say with which `context` and `cycle` {series} was scored. {SAVE_AGAIN}"
        return None

    def text(self) -> str:
        """JSON with one sample on a line, so that a diff shows which have changed."""
        content = self.model_dump(exclude_none=True)
        content["scores"] = {name: dict(sorted(saved.items())) for name, saved in sorted(content["scores"].items())}
        return _json_lines(content, depth=3, indent="") + "\n"


def _json_lines(value: object, depth: int, indent: str) -> str:
    """Objects get a line for each key, down to this depth."""
    if not isinstance(value, dict) or not depth:
        return json.dumps(value, ensure_ascii=False)
    inner = f"{indent}  "
    rows = [
        f"{inner}{json.dumps(key, ensure_ascii=False)}: {_json_lines(item, depth - 1, inner)}"
        for key, item in value.items()
    ]
    return "{\n" + ",\n".join(rows) + f"\n{indent}}}"
