"""`memtax.evaluate`: a model that is already loaded, in the caller's process."""

from __future__ import annotations

import random
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import ValidationError

from memtax.analysis.summary import sample_columns, sample_row, summary_rows
from memtax.config import config_file, read_config
from memtax.config.methods import MethodTable
from memtax.config.schema import Config
from memtax.core.errors import ConfigError, suggest
from memtax.core.files import user_path
from memtax.core.progress import progress
from memtax.core.protocol import FPS, Frame, Request
from memtax.datasets.sample import Listing
from memtax.media.arrays import KEYWORD_FIX
from memtax.media.folders import INPUT_IMAGE
from memtax.media.images import write_image
from memtax.media.write import write_video
from memtax.metrics.catalog import BUILT_IN
from memtax.models import Model
from memtax.models.process.frames import checked
from memtax.run.context import Context, not_measured, unmeasurable
from memtax.run.finish.suite_metrics import measure_suite_metrics
from memtax.run.manifests import manifest_of
from memtax.run.sample_checks import check_sample, check_suite
from memtax.run.spec.case_spec import CaseSpec, Series
from memtax.run.spec.shaping import commanded_path
from memtax.run.spec.suites import suites_of
from memtax.run.steps.scorer import Scorer
from memtax.store.layout import MethodResults
from memtax.store.schema import Result
from memtax.store.videos import VIDEO

if TYPE_CHECKING:
    import pandas as pd

_NAME = "model"


@dataclass(frozen=True, repr=False)
class Evaluation:
    suites: list[MethodResults]

    @property
    def results(self) -> list[Result]:
        """One for each sample, as metrics.json would hold it."""
        return [result for stored in self.suites for result in stored.results.values()]

    def to_pandas(self) -> pd.DataFrame:
        """A row for each sample, with `suite` and the columns of per_sample.csv."""

        def rows(stored: MethodResults) -> Iterator[dict[str, Any]]:
            columns = sample_columns(stored.manifest)
            for result in stored.results.values():
                row = sample_row(result, stored.manifest)
                yield {name: row.get(name) for name in columns}

        return self._frame(rows)

    def summary(self) -> pd.DataFrame:
        """The means over the chosen samples, with `suite` and the columns of summary.csv."""
        return self._frame(summary_rows)

    def __repr__(self) -> str:
        return self._overview().to_string(index=False, float_format="{:.3f}".format, na_rep="")

    def _repr_html_(self) -> str:
        return self._overview().to_html(index=False, float_format="{:.3f}".format, na_rep="")

    def _overview(self) -> pd.DataFrame:
        """The counts and the main scores. A suite of one task has one row."""

        def rows(stored: MethodResults) -> Iterator[dict[str, Any]]:
            shown = ["group", "scored", "expected", "absent", *stored.manifest.scoring.metrics, "revisit_gain"]
            shown += stored.suite_scores
            for row in summary_rows(stored):
                if row["group"] == "all" or len(stored.manifest.modes) > 1:
                    yield {name: row[name] for name in shown if row.get(name) is not None}

        frame = self._frame(rows)
        frame["absent"] = frame["absent"].map(lambda count: "" if np.isnan(count) else str(int(count)))
        return frame

    def _frame(self, rows: Callable[[MethodResults], Iterable[dict[str, Any]]]) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame([{"suite": stored.manifest.suite, **row} for stored in self.suites for row in rows(stored)])


def evaluate(
    model: Model | Callable[[Request], Iterable[Any]],
    config: str | Path | None = None,
    *,
    tasks: str | Collection[str] = (),
    samples: str | Collection[str] = (),
    limit: int | None = None,
    metrics: str | Sequence[str] | None = None,
    seed: int | None = None,
    output_range: tuple[float, float] | None = None,
    trim_tail: bool = False,
    length: str | None = None,
    pose_every: int = 1,
    keys: dict[str, float] | None = None,
    size: tuple[int, int] | None = None,
    device: str = "cpu",
    videos: str | Path | None = None,
) -> Evaluation:
    """Run a loaded model, or its `rollout`, on the config's samples, and score it as the suite would.

    `tasks` names tasks or suites, `samples` names ids, and `limit` takes that many samples of each task. `metrics` and
    `seed` take the place of the config's, and `output_range` to `size` are as in a method's table. `device` is "cpu",
    or "auto" to score on a GPU if there is one. The videos are kept only if `videos` names a new folder. Nothing is
    reused, and the config's results are not touched.
    """
    if device not in ("cpu", "auto"):
        raise ConfigError(f'device is {device!r}. Give "cpu", or "auto" to score on the first visible GPU.')
    if isinstance(model, type):
        raise ConfigError(f"evaluate takes a loaded model, not its class. Pass {model.__name__}(...).")
    rollout: Any = getattr(model, "rollout", model)
    file = config_file(config)
    given, table = read_config(file), _table({"length": length, "pose_every": pose_every, "keys": keys, "size": size})
    metrics = [metrics] if isinstance(metrics, str) else list(metrics or given.metrics)
    if seed is None:
        seed = given.given_seeds[0] if given.given_seeds else given.seed
    with tempfile.TemporaryDirectory(prefix="memtax-") as scratch:
        folder = user_path(videos).absolute() if videos else Path(scratch, "videos")
        if folder.exists() and any(folder.iterdir()):
            raise ConfigError(f"{folder} is not empty, and no video is overwritten. Give `videos` a new folder.")
        changes = {"out": Path(scratch, "results"), "score_device": device, "metrics": metrics}
        context = _context(file, given, changes, table.model_copy(update={"videos": folder}))
        chosen = _chosen(context, _names(tasks), _names(samples), limit)
        context.series = {series.name: series for series in chosen}
        specs = [spec for series in chosen for spec in series.cases]
        for spec in specs:
            _check(spec, context)
        trimmed: dict[CaseSpec, int] = {}
        with progress("Generating") as update:
            for done, spec in enumerate(specs, 1):
                request, place = replace(spec, seed=seed).request(), _place(folder, spec)
                write_image(place / INPUT_IMAGE, spec.sample.input_frame())
                with _seeded(request.seed):
                    pieces = checked(
                        rollout(request),
                        request.num_frames,
                        output_range=output_range,
                        trim_tail=trim_tail,
                        fix=KEYWORD_FIX,
                    )
                    frames = spec.sample.frames
                    write_video(place / VIDEO, _first(frames, pieces), fps=FPS, lossless=given.lossless)
                trimmed[spec] = pieces.trimmed + request.num_frames - frames
                update(done, len(specs))
        return Evaluation([_scored(series, context, Scorer(context, specs, 0, 1), trimmed) for series in chosen])


def _table(settings: dict[str, Any]) -> MethodTable:
    try:
        return MethodTable.model_validate(settings)
    except ValidationError as error:
        fault = error.errors()[0]
        name = ".".join(map(str, fault["loc"]))
        raise ConfigError(f"{name}: {fault['msg'].removeprefix('Value error, ')}") from None


def _check(spec: CaseSpec, context: Context) -> None:
    """A sample that would be refused must not cost the rollouts before it."""
    # On a copy of the method, which remembers the first listing of its videos. There are none yet.
    check_sample(replace(spec, method=replace(spec.method)), context)
    check_suite(spec, context)
    commanded_path(spec.method, spec.sample)


def _first(count: int, pieces: Iterable[Frame]) -> Iterator[Frame]:
    """The rest are read too, so that their number is checked."""
    for piece in pieces:
        yield piece[: max(count, 0)]
        count -= len(piece)


def _context(file: Path, given: Config, changes: dict[str, Any], table: MethodTable) -> Context:
    """The model stands in it as a folder of videos, so that no key could claim to know its weights."""
    config = given.model_copy(update={**changes, "methods": {}})
    known = [*BUILT_IN, *config.custom_metrics]
    for name in config.metrics:
        if name not in known:
            raise ConfigError(f"Unknown metric '{name}'. {suggest(name, known)}")
    unmeasured = unmeasurable(config)
    for why in not_measured(unmeasured):
        warnings.warn(why, stacklevel=3)
    config = config.model_copy(update={"methods": {_NAME: table}})
    context = Context(file, config, unmeasured=unmeasured)
    context.suites = suites_of(given, file)
    context.scoring.check()
    return context


def _names(given: str | Collection[str]) -> set[str]:
    return {given} if isinstance(given, str) else set(given)


def _chosen(context: Context, tasks: set[str], ids: set[str], limit: int | None) -> list[Series]:
    listed = [sample for listing in context.listings.values() for sample in listing.samples]
    known = {"task": [*context.suites, *(sample.mode for sample in listed)], "sample": [sample.id for sample in listed]}
    for kind, names in (("task", tasks), ("sample", ids)):
        for name in sorted(names):
            if name not in known[kind]:
                raise ConfigError(f"{context.file} has no {kind} '{name}'. {suggest(name, known[kind])}")

    def is_wanted(suite: str, mode: str, sample: str) -> bool:
        return (not tasks or bool(tasks & {suite, mode})) and (not ids or sample in ids)

    chosen = []
    for name, suite in context.suites.items():
        taken, listing = Counter[str](), Listing([])
        for sample in context.listings[name].samples:
            if is_wanted(name, sample.mode, sample.id):
                taken[sample.mode] += 1
                if limit is None or taken[sample.mode] <= limit:
                    listing.samples.append(sample)
        absent = context.listings[name].absent
        listing.absent.extend(
            sample_id for sample_id in absent if is_wanted(name, suite.task_of(sample_id).mode, sample_id)
        )
        if listing.samples or listing.absent:
            chosen.append(context.new_series(suite, context.methods[_NAME], listing))
    if not any(series.listing.samples for series in chosen):
        raise ConfigError(f"{context.file} has no sample that these `tasks`, `samples` and `limit` choose.")
    return chosen


def _place(folder: Path, spec: CaseSpec) -> Path:
    return folder / spec.suite / spec.sample.id


def _scored(series: Series, context: Context, scorer: Scorer, trimmed: dict[CaseSpec, int]) -> MethodResults:
    results = {}
    for spec in series.cases:
        result = scorer.score(spec, spec.video(), None, just_generated=False)
        results[spec.sample.id] = result.model_copy(
            update={"trimmed_frames": trimmed[spec], "notes": spec.extras.faults}
        )
    stored = MethodResults(series.folder, manifest_of(series, context), results, {})
    measure_suite_metrics(series, context, stored)
    return stored


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seed the global generators as the model process does, and then give the caller's back."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        random.seed(seed)
        np.random.seed(seed)
        if torch := sys.modules.get("torch"):
            # torch.manual_seed would also leave a seed waiting for a CUDA that starts later.
            cuda = torch.cuda.default_generators if torch.cuda.is_initialized() else ()
            for generator in (torch.default_generator, *cuda):
                stack.callback(generator.set_state, generator.get_state())
                generator.manual_seed(seed)
        yield
