"""A bundle's `res_*` folders, and the methods that import them."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from memtax.analysis.summary import write_csvs
from memtax.commands.bundle.contents import Contents
from memtax.config.methods import SHAPING
from memtax.config.sweeps import as_word
from memtax.core.progress import progress
from memtax.datasets.exported import EXPORTED_FILES
from memtax.media.folders import INPUT_IMAGE, frame_files
from memtax.reporting.paths import without_paths
from memtax.run.spec.case_spec import CaseSpec, Series
from memtax.run.spec.method import Method
from memtax.store.layout import MethodResults, method_folder, write_record
from memtax.store.schema import Origin, Result
from memtax.store.videos import ORIGIN, VIDEO


def method_tables(results: Mapping[Series, MethodResults], contents: Contents) -> dict[str, Any]:
    methods, tables = list({series.method.name: series.method for series in results}.values()), {}
    with progress("Copying the videos") as update:
        for done, (series, stored) in enumerate(results.items(), 1):
            name, values = _without_folders(series.method, methods)
            folder = method_folder(Path(), series.suite.name, name)
            for case in series.cases:
                by_sample = stored.seeds.get(case.seed or 0, stored.results)
                if result := by_sample.get(case.sample.id):
                    _copy_case(case, result, folder / case.place, contents)
            write_csvs(contents.folder / folder, stored)
            tables[name] = _table(series, values)
            update(done, len(results))
    return {"methods": tables}


def _table(series: Series, swept: dict[str, Any]) -> dict[str, Any]:
    method = series.method
    labels = {name: value for name, value in asdict(method.labels).items() if value is not None}
    table: dict[str, Any] = {"videos": ".", "labels": labels}
    if method.made_elsewhere:
        return table | method.table.model_dump(include={"trim_tail"}, exclude_defaults=True)
    table |= method.table.model_dump(include=SHAPING, exclude_defaults=True) | {"seeds": series.seeds}
    return table | {"bundled": {"sweep": {"of": method.sweep.of, "values": swept}} if method.sweep else {}}


def _without_folders(method: Method, methods: Sequence[Method]) -> tuple[str, dict[str, Any]]:
    """Its name and its swept values. An absolute path loses the folder that it shares with the sweep's others."""
    name, values = method.name, dict(method.sweep.values) if method.sweep else {}
    sweeps = [other.sweep for other in methods if other.sweep and method.goes_by(other.sweep.of)]
    for option, value in values.items():
        if _is_absolute(value):
            paths = [Path(sweep.values[option]) for sweep in sweeps if _is_absolute(sweep.values[option])]
            shared = os.path.commonpath([path.parent for path in paths])
            values[option] = str(Path(value).relative_to(shared))
            name = name.replace(f"_{option}_{as_word(shared)}_", f"_{option}_")
    return name, without_paths(values)


def _is_absolute(value: object) -> bool:
    return isinstance(value, str) and value.startswith("/")


def _copy_case(case: CaseSpec, result: Result, place: Path, contents: Contents) -> None:
    video, imported = case.video(), case.method.imported
    if imported and case.method.made_elsewhere:
        if video.is_dir():
            for frame in frame_files(video):
                contents.copy(frame, place / "frames" / frame.name)
        else:
            contents.copy(video, place / f"video{video.suffix}")
        # Scoring trusts the lens and the length of a video that lies beside the inputs that memtax exported.
        if exported := imported.export_folder(case.sample):
            for file in filter(Path.exists, (exported / name for name in (*EXPORTED_FILES, "poses_w2c.npy"))):
                contents.copy(file, place / file.name)
        image = imported.input_image(case.sample)
    else:
        contents.copy(video, place / VIDEO)
        environment = {
            name: value for name, value in result.provenance.environment.items() if name.startswith("model ")
        }
        timings = result.timings.model_copy(update={"score_s": None})
        lossless = result.provenance.method.lossless
        origin = Origin(timings=timings, environment=without_paths(environment), lossless=lossless)
        write_record(contents.folder / place / ORIGIN, origin)
        image = video.with_name(INPUT_IMAGE)
    if image and image.exists():
        contents.copy(image, place / INPUT_IMAGE)
