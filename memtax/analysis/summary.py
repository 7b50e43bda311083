"""summary.csv and per_sample.csv, rebuilt from the results that match a folder's manifest."""

from __future__ import annotations

import csv
import gc
import io
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from memtax.core.files import Lock, user_path, write_text
from memtax.core.protocol import PHASES
from memtax.metrics.columns import Column
from memtax.metrics.scores import FLAGS, METRICS
from memtax.store.layout import MethodResults, method_folders, read_method, work_folder
from memtax.store.legacy import as_named_today
from memtax.store.released.folder import is_released
from memtax.store.released.keys import rounding
from memtax.store.schema import Manifest, Result

Row = dict[str, Any]

MIXED_REFERENCES = "closure was scored against the input image for some samples and frame 0 for others: not pooled"
_PLACES = ("model gpu", "model offload", "model placement")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def mixes_references(results: Iterable[Result]) -> bool:
    return len({result.closure_reference for result in results} - {None}) > 1


def mean_of(results: Iterable[Result], column: Column) -> float | None:
    """The unweighted mean, or None if there is nothing to average, a value is unmeasured, or they may not be pooled."""
    results = having(results, column) if column.partial else list(results)
    values: list[Any] = [result.get(column.name) for result in results]
    # Only a metric's own score is held against the closure reference.
    if not values or None in values or (column.kind == "metric" and mixes_references(results)):
        return None
    return math.fsum(values) / len(values)


def having(results: Iterable[Result], column: Column) -> list[Result]:
    return [result for result in results if result.get(column.name) is not None]


def spread_over_seeds(stored: MethodResults, results: Sequence[Result], column: Column) -> float | None:
    """The sample standard deviation of the seeds' means over these samples."""
    means: list[Any] = [mean_of((own[result.sample] for result in results), column) for own in stored.seeds.values()]
    return statistics.stdev(means) if means and None not in means else None


def mixed_environments(results: Iterable[Result]) -> str | None:
    """A sentence, if the model's own libraries were not the same for all of these videos."""
    seen = defaultdict[str, Counter[str]](Counter)
    for result in results:
        for name, value in result.provenance.environment.items():
            if name.startswith("model ") and not name.startswith(_PLACES):
                seen[name.removeprefix("model ")][as_named_today(name, value)] += 1
    mixed = [
        f"{name} {' and '.join(f'{value} ({count})' for value, count in sorted(values.items()))}"
        for name, values in sorted(seen.items())
        if len(values) > 1
    ]
    return f"its videos were generated in different environments: {'; '.join(mixed)}" if mixed else None


def flag_count(results: Sequence[Result], flag: str) -> int | None:
    """How many results carry a camera flag, or None if any camera went unchecked."""
    checks = [result.camera for result in results if result.camera]
    return sum(check.flag == flag for check in checks) if checks and len(checks) == len(results) else None


def summary_rows(stored: MethodResults) -> list[Row]:
    """`all`, then each task or split that the sample list has. Mixed closure references get a row each at the end."""
    results = list(stored.results.values())
    listed = [entry.mode for entry in stored.manifest.samples]
    rows = [_summary_row(stored, "all", results, len(listed), len(stored.manifest.absent))]
    for mode in dict.fromkeys([*stored.manifest.modes, *(group for group in stored.stated if group != "all")]):
        rows.append(_summary_row(stored, mode, [one for one in results if one.mode == mode], listed.count(mode)))
    if mixes_references(results):
        for reference in ("input", "frame0"):
            group = [result for result in results if result.closure_reference == reference]
            rows.append(_summary_row(stored, f"closure_{reference}", group, len(group)))
    return rows


def _summary_row(
    stored: MethodResults, group: str, results: list[Result], expected: int, absent: int | None = None
) -> Row:
    """The columns of 0.1.0 keep their places, and all others follow."""
    columns = stored.manifest.columns
    means: Row = dict.fromkeys(METRICS) | {name: mean_of(results, column) for name, column in columns.items()}
    if not stored.results:
        means |= stored.stated.get(group, {})
    videos = [own[one.sample] for own in stored.seeds.values() for one in results] or results
    notes = [MIXED_REFERENCES if mixes_references(results) else None, mixed_environments(videos)]
    row: Row = {
        "group": group,
        "scored": len(results),
        "expected": expected,
        **{metric: means[metric] for metric in METRICS},
        "one_minus_lpips": None if means["lpips"] is None else 1 - means["lpips"],
        "absent": absent,
        "capped_frames": sum(result.capped_frames for result in results),
        **{flag: flag_count(results, flag) for flag in FLAGS},
        "note": "; ".join(filter(None, notes)) or None,
        **means,
        **{column.count_name: len(having(results, column)) for column in columns.values() if column.partial},
    }
    if stored.seeds:
        row["seeds"] = len(stored.seeds)
        row |= {f"{name}_sd": spread_over_seeds(stored, results, column) for name, column in columns.items()}
    return row


def unlike_stated(stored: MethodResults) -> list[str]:
    """A sentence for each mean in a release's summary that is not the mean of its samples, rounding aside."""
    found = []
    for group, stated in stored.stated.items():
        members = [result for result in stored.results.values() if group in ("all", result.mode)]
        for metric, value in stated.items():
            scores: list[Any] = [result.get(metric) for result in members if result.get(metric) is not None]
            summary = [means[metric] for means in stored.stated.values() if metric in means]
            if not scores:
                continue
            mean, slack = statistics.fmean(scores), rounding(metric, scores) + rounding(metric, summary) + 1e-5
            if abs(value - mean) > slack:
                tasks = [means[metric] for mode, means in stored.stated.items() if mode != "all" and metric in means]
                by_task = group == "all" and len(tasks) > 1 and abs(value - statistics.fmean(tasks)) <= 2 * slack
                found.append(
                    f"its summary gives {metric.upper()} {value:.4f} for {group}, but the mean of its {len(scores)} "
                    f"samples is {mean:.4f}" + ". The summary's is the mean of the tasks' means" * by_task
                )
    return found


def sample_columns(manifest: Manifest) -> list[str]:
    columns = ["sample", "mode", "start_frame", *METRICS]
    if manifest.suite == "memobench":
        columns += ["hfov", "hfov_group", *(f"{phase}_{metric}" for phase in PHASES for metric in METRICS)]
    else:
        columns += ["closure_reference"]
    columns += ["scene", "frames", "camera_flag", "peak_turn_deg", "commanded_turn_deg", *manifest.columns]
    return list(dict.fromkeys(columns + ["seed"] * bool(manifest.seeds)))


def sample_row(result: Result, manifest: Manifest) -> Row:
    row = dict(result) | {name: result.get(name) for name in manifest.columns}
    row["seed"] = result.provenance.method.seed
    row["hfov_group"] = None if result.hfov is None else round(result.hfov)
    if camera := result.camera:
        row["camera_flag"] = camera.flag
        row |= {"peak_turn_deg": camera.peak_turn_deg, "commanded_turn_deg": camera.commanded_turn_deg}
    return row


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]], columns: Sequence[str] | None = None) -> None:
    """Write rows at full precision. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    names, text = list(columns or rows[0]), io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [names, *([_as_text(row.get(name)) for name in names] for row in rows)]
    )
    write_text(path, text.getvalue())


def _as_text(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value


def write_summaries(folder: Path) -> MethodResults:
    """Rebuild one method folder's CSVs, and return what they were built from. A release is only read."""
    if is_released(folder):
        return read_method(folder, per_frame=False)
    # Reading under the lock means that, of several shards that end together, the last to write has seen the most.
    with Lock(work_folder(folder.parent) / "locks" / f"{folder.name}.lock"):
        stored = read_method(folder, per_frame=False)
        rows = [sample_row(result, stored.manifest) for result in stored.every_result()]
        write_csv(folder / "per_sample.csv", rows, sample_columns(stored.manifest))
        write_csv(folder / "summary.csv", summary_rows(stored))
    return stored


def summarize(results: str | Path) -> list[MethodResults]:
    """Rebuild the CSVs of every method in a results folder. It returns the results without per-frame scores.

    A release's scores are returned as they stand, and nothing is written there.
    """
    with ExitStack() as stack:
        # Results hold no cycles, and searching them all again and again makes the time grow faster than their number.
        if gc.isenabled():
            gc.disable()
            stack.callback(gc.enable)
        return [write_summaries(folder) for folder in method_folders(user_path(results).absolute())]
