"""summary.csv and per_sample.csv, rebuilt from the results that match a folder's manifest."""

from __future__ import annotations

import csv
import gc
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from memtax.analysis.folders import Folders, folder_paths, read_folders
from memtax.analysis.means import ALL, MIXED_REFERENCES, flagged, having, mean_of, mixes_references, spread_over_seeds
from memtax.analysis.method_notes import mixed_environments
from memtax.core.files import Lock, write_text
from memtax.core.protocol import PHASES
from memtax.metrics.scores import FLAGS, METRICS
from memtax.store.layout import MethodResults, method_folders, read_method, work_folder
from memtax.store.released.folder import is_released
from memtax.store.schema import Manifest, Result

Row = dict[str, Any]

_LATE_PREFIXES = ("over_turn", "aligned_", "rot_err", "return_err", "generate_s", "peak_gpu_gib", "defects")
_LAST_COLUMNS = ("off_path", "revisit_left")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def summary_rows(stored: MethodResults) -> list[Row]:
    """`all`, then each task or split that the sample list has. Mixed closure references get a row each at the end."""
    results = list(stored.results.values())
    listed = [entry.mode for entry in stored.manifest.samples]
    rows = [_summary_row(stored, ALL, results, len(listed), len(stored.manifest.absent))]
    for mode in dict.fromkeys([*stored.manifest.modes, *(group for group in stored.stated if group != ALL)]):
        rows.append(
            _summary_row(stored, mode, [result for result in results if result.mode == mode], listed.count(mode))
        )
    if mixes_references(results):
        for reference in ("input", "frame0"):
            group = [result for result in results if result.closure_reference == reference]
            rows.append(_summary_row(stored, f"closure_{reference}", group, len(group)))
    return rows


def _summary_row(
    stored: MethodResults, group: str, results: list[Result], expected: int, absent: int | None = None
) -> Row:
    columns = stored.manifest.columns
    means: Row = dict.fromkeys(METRICS) | {name: mean_of(results, column) for name, column in columns.items()}
    counts = {column.count_name: len(having(results, column)) for column in columns.values() if column.partial}
    for name, whole in stored.suite_scores.items():
        if len(results) == whole.samples:
            means[name], counts[columns[name].count_name] = whole.value, whole.samples
    scored = len(results)
    if not stored.results:
        means |= stored.stated.get(group, {})
        scored = stored.stated_counts.get(group, 0)
    videos = [own[result.sample] for own in stored.seeds.values() for result in results] or results
    notes = [MIXED_REFERENCES] if mixes_references(results) else []
    if mixed := mixed_environments(videos):
        notes.append(mixed)
    row: Row = {
        "group": group,
        "scored": scored,
        "expected": max(expected, scored),
        **{metric: means[metric] for metric in METRICS},
        "one_minus_lpips": None if means["lpips"] is None else 1 - means["lpips"],
        "absent": absent,
        "capped_frames": sum(result.capped_frames for result in results),
        **{flag: None if (samples := flagged(results, flag)) is None else len(samples) for flag in FLAGS},
        "note": "; ".join(notes) or None,
        **means,
        **counts,
    }
    if stored.seeds:
        row["seeds"] = len(stored.seeds)
        row |= {f"{name}_sd": spread_over_seeds(stored, results, column) for name, column in columns.items()}
    return {name: row[name] for name in _in_order(row)}


def _in_order(names: Iterable[str]) -> list[str]:
    """Programs may read columns by place. So that none moves, columns that are added go after all that were there."""
    return sorted(names, key=lambda name: (name in _LAST_COLUMNS, name.startswith(_LATE_PREFIXES)))


def sample_columns(manifest: Manifest) -> list[str]:
    columns = ["sample", "mode", "start_frame", *METRICS]
    if manifest.suite == "memobench":
        columns += ["hfov", "hfov_group", *(f"{phase}_{metric}" for phase in PHASES for metric in METRICS)]
    else:
        columns += ["closure_reference"]
    columns += ["scene", "frames", "camera_flag", "peak_turn_deg", "commanded_turn_deg"]
    columns += [name for name, column in manifest.columns.items() if column.kind != "suite"]
    columns.append("defects")
    if manifest.scoring.revisit_gain:
        columns.append("revisit_left")
    if manifest.seeds:
        columns.append("seed")
    return _in_order(dict.fromkeys(columns))


def sample_row(result: Result, manifest: Manifest) -> Row:
    return _sample_row(result, manifest.columns)


def _sample_row(result: Result, columns: Iterable[str]) -> Row:
    row = vars(result) | {name: result.get(name) for name in columns}
    row["defects"] = " ".join(result.defects)
    row["revisit_left"] = result.revisits.left if result.revisits else None
    row["seed"] = result.provenance.method.seed
    row["hfov_group"] = None if result.hfov is None else round(result.hfov)
    if camera := result.camera:
        row["camera_flag"] = camera.flag
        row |= {"peak_turn_deg": camera.peak_turn_deg, "commanded_turn_deg": camera.commanded_turn_deg}
    return row


def write_csv(path: Path, rows: Iterable[Mapping[str, Any]], columns: Sequence[str] | None = None) -> None:
    """Write rows at full precision. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    if columns is None:
        rows = list(rows)
        columns = list(rows[0])
    writer.writerow(columns)
    writer.writerows([_as_text(row.get(name)) for name in columns] for row in rows)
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
        write_csvs(folder, stored)
    return stored


def write_csvs(folder: Path, stored: MethodResults) -> None:
    names, columns = sample_columns(stored.manifest), stored.manifest.columns
    write_csv(folder / "per_sample.csv", (_sample_row(result, columns) for result in stored.every_result()), names)
    write_csv(folder / "summary.csv", summary_rows(stored))


def summarize(results: Folders) -> list[MethodResults]:
    """Rebuild the CSVs of every method in a results folder. It returns the results without per-frame scores.

    Of several folders, only the first is written to. A release's scores are returned as they stand.
    """
    paths = folder_paths(results)
    own = set(method_folders(paths[0]))

    def read(folder: Path) -> MethodResults:
        return write_summaries(folder) if folder in own else read_method(folder, per_frame=False)

    # Results hold no cycles, and searching them all again and again makes the time grow faster than their number.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return read_folders(paths, read)
    finally:
        if was_collecting:
            gc.enable()
