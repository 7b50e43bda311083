"""summary.csv and per_sample.csv, rebuilt from the results that match a folder's manifest."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from memtax.core.files import Lock, user_path, write_text
from memtax.core.protocol import modes_of
from memtax.metrics.scores import FLAGS, METRICS
from memtax.store.layout import MethodResults, method_folders, read_method, work_folder
from memtax.store.schema import Result

Row = dict[str, Any]

MIXED_REFERENCES = "closure was scored against the input image for some samples and frame 0 for others: not pooled"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def mixes_references(results: Iterable[Result]) -> bool:
    return len({result.closure_reference for result in results} - {None}) > 1


def mean_of(results: Iterable[Result], metric: str) -> float | None:
    """The unweighted mean, or None if there is nothing to average, a value is unmeasured, or they may not be pooled."""
    results = list(results)
    values = [getattr(result, metric) for result in results]
    if not values or None in values or mixes_references(results):
        return None
    return math.fsum(values) / len(values)


def flag_count(results: Sequence[Result], flag: str) -> int | None:
    """How many results carry a camera flag, or None if any camera went unchecked."""
    checks = [result.camera for result in results if result.camera]
    return sum(check.flag == flag for check in checks) if checks and len(checks) == len(results) else None


def summary_rows(stored: MethodResults) -> list[Row]:
    """`all`, then each task or split that the sample list has. Mixed closure references get a row each at the end."""
    results = list(stored.results.values())
    listed = [entry.mode for entry in stored.manifest.samples]
    rows = [_summary_row("all", results, len(listed), len(stored.manifest.absent))]
    for mode in modes_of(stored.manifest.suite):
        if mode in listed:
            rows.append(_summary_row(mode, [result for result in results if result.mode == mode], listed.count(mode)))
    if mixes_references(results):
        for reference in ("input", "frame0"):
            group = [result for result in results if result.closure_reference == reference]
            rows.append(_summary_row(f"closure_{reference}", group, len(group)))
    return rows


def _summary_row(group: str, results: list[Result], expected: int, absent: int | None = None) -> Row:
    means = {metric: mean_of(results, metric) for metric in METRICS}
    return {
        "group": group,
        "scored": len(results),
        "expected": expected,
        **means,
        "one_minus_lpips": None if means["lpips"] is None else 1 - means["lpips"],
        "absent": absent,
        "capped_frames": sum(result.capped_frames for result in results),
        **{flag: flag_count(results, flag) for flag in FLAGS},
        "note": MIXED_REFERENCES if mixes_references(results) else None,
    }


def _sample_columns(suite: str) -> list[str]:
    columns = ["sample", "mode", "start_frame", *METRICS]
    if suite == "memobench":
        columns += ["hfov", "hfov_group"]
        columns += [f"{phase}_{metric}" for phase in ("visible", "disappeared", "reappear") for metric in METRICS]
    else:
        columns += ["closure_reference"]
    return [*columns, "scene", "frames", "camera_flag", "peak_turn_deg", "commanded_turn_deg"]


def _sample_row(result: Result) -> Row:
    row = dict(result)
    row["hfov_group"] = None if result.hfov is None else round(result.hfov)
    for name, phase in result.phases.items():
        row |= {f"{name}_{metric}": getattr(phase, metric) for metric in METRICS}
    if camera := result.camera:
        row["camera_flag"] = camera.flag
        row |= {"peak_turn_deg": camera.peak_turn_deg, "commanded_turn_deg": camera.commanded_turn_deg}
    return row


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]], columns: Sequence[str] | None = None) -> None:
    """Write rows at full precision. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    import pandas as pd

    names = list(columns or rows[0])
    cells = [[_as_text(row.get(name)) for name in names] for row in rows]
    write_text(path, pd.DataFrame(cells, columns=names, dtype=object).to_csv(index=False, lineterminator="\n"))


def _as_text(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value


def write_summaries(folder: Path) -> MethodResults:
    """Rebuild one method folder's CSVs, and return what they were built from."""
    # Reading under the lock means that, of several shards that end together, the last to write has seen the most.
    with Lock(work_folder(folder.parent) / "locks" / f"{folder.name}.lock"):
        stored = read_method(folder, per_frame=False)
        rows = [_sample_row(result) for result in stored.results.values()]
        write_csv(folder / "per_sample.csv", rows, _sample_columns(stored.manifest.suite))
        write_csv(folder / "summary.csv", summary_rows(stored))
    return stored


def summarize(results: str | Path) -> list[MethodResults]:
    """Rebuild the CSVs of every method in a results folder. It returns the results without per-frame scores."""
    return [write_summaries(folder) for folder in method_folders(user_path(results).absolute())]
