"""A bundle's data. The user's own is copied whole. Of CASM and MemoBench, which have their own licences and can be
downloaded, the ground truth is only named."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from memtax.commands.bundle.contents import INPUTS, Contents
from memtax.config.extensions import DatasetTable, TaskTable
from memtax.core.errors import InputError, some
from memtax.core.files import user_path, write_text
from memtax.datasets.casm.samplelist import read_sample_list, write_sample_list
from memtax.datasets.casm.suite import CasmSample, list_casm
from memtax.datasets.clips.lines import read_clip_list
from memtax.datasets.photos import photos_in
from memtax.datasets.pose_files import files_of_track
from memtax.datasets.turns import own_list
from memtax.media.folders import frame_files
from memtax.run.context import Context
from memtax.run.spec.case_spec import Series
from memtax.store.layout import MethodResults

_CASM, _MEMOBENCH = Path("data/casm"), Path("data/memobench")
_CASM_LIST = Path(INPUTS, "casm.jsonl")


def data_tables(context: Context, results: Mapping[Series, MethodResults], contents: Contents) -> dict[str, Any]:
    """The bundle's `[data]`, `[tasks]` and `[datasets]`, for the suites that have results."""
    config, suites = context.config, {series.suite.name for series in results}
    tasks = {name: table for name, table in config.tasks.items() if name in suites}
    data = config.data.model_dump(exclude_defaults=True, exclude={"casm", "casm_samples", "memobench"})
    if config.data.demo:
        contents.lacks.append("The ground truth of the demo world. memtax renders it again.")
    if config.data.casm_samples and ("casm" in suites or any(not table.images for table in tasks.values())):
        data |= _casm(config.data.casm, config.data.casm_samples, list(tasks), contents)
    if config.data.memobench and "memobench" in suites:
        clips = [sample.id for sample in context.listings["memobench"].samples]
        data |= {"memobench": str(_MEMOBENCH), "memobench_clips": clips}
        contents.lacks.append(
            f"MemoBench, the ground truth of {some(clips, 3)}. Run `memtax download memobench` in the bundle, "
            f"or link a copy to {_MEMOBENCH}."
        )
    tables = {
        "data": data,
        "tasks": {name: _task(name, table, contents) for name, table in tasks.items()},
        "datasets": {name: _clips(name, table, contents) for name, table in config.datasets.items() if name in suites},
    }
    return {name: table for name, table in tables.items() if table}


def _casm(root: Path | None, sample_list: Path, tasks: list[str], contents: Contents) -> dict[str, Any]:
    lists = {sample_list: _CASM_LIST} | {own_list(sample_list, task): own_list(_CASM_LIST, task) for task in tasks}
    for path, place in lists.items():
        if not path.exists():
            continue
        samples, entries = {sample.id: sample for sample in list_casm(root, path).samples}, []
        for entry in read_sample_list(path):
            if entry.image:
                entry = replace(entry, image=contents.folder / contents.add_input(entry.image))
            if isinstance(sample := samples.get(entry.id), CasmSample):
                _copy_dataset_inputs(sample, contents)
                with suppress(InputError):
                    entry = replace(entry, prompt=sample.prompt())
            entries.append(entry)
        write_sample_list(contents.folder / place, entries)
    if replays := [sample.id for sample in list_casm(root, sample_list).samples if not sample.task.closure]:
        contents.lacks.append(
            f"CASM's frames, the ground truth of {some(replays, 3)}. Run `memtax download casm` in the bundle, "
            f"or set `casm` in its memtax.toml to a copy."
        )
    has_frames = (contents.folder / _CASM).exists()
    return {"casm_samples": str(_CASM_LIST), **({"casm": str(_CASM)} if has_frames else {})}


def _copy_dataset_inputs(sample: CasmSample, contents: Contents) -> None:
    """Its first frame and its poses, in the dataset's layout, so that a download adds only the rest."""
    if sample.root is None or sample.image:
        return
    with suppress(InputError):
        files = [sample.first_frame()]
        if not sample.task.closure:
            files.append(sample.root / "jsons" / f"{sample.scene}.json")
        for file in filter(Path.exists, files):
            contents.copy(file, _CASM / file.relative_to(sample.root))


def _task(name: str, table: TaskTable, contents: Contents) -> dict[str, Any]:
    settings = table.model_dump(exclude_unset=True)
    if table.poses:
        settings["poses"] = str(contents.add_input(table.poses, files_of_track(table.poses)))
    if table.images:
        photos = photos_in(table.images, f"`images` under [tasks.{name}]")
        place = contents.add_input(table.images, photos)
        for photo, prompt in photos.items():
            if prompt:
                write_text(contents.folder / place / f"{photo.stem}.txt", prompt)
        settings["images"] = str(place)
    return settings


def _clips(name: str, table: DatasetTable, contents: Contents) -> dict[str, Any]:
    lines, _ = read_clip_list(table.clips, f"datasets.{name}", ids_suffice=table.returns)
    text = ""
    for sample, line in lines.items():
        fields = line.model_dump(exclude_none=True) | {"id": sample}
        for field in fields.keys() & {"video", "image", "poses"}:
            path = table.clips.parent / user_path(fields[field])
            if field == "poses":
                files = files_of_track(path)
            elif path.is_dir():
                files = frame_files(path)
            else:
                files = [path]
            # The list lies among the inputs, and its paths start there.
            fields[field] = str(contents.add_input(path, files).relative_to(INPUTS))
        text += json.dumps(fields) + "\n"
    place = Path(INPUTS, f"{name}.jsonl")
    write_text(contents.folder / place, text)
    return table.model_dump(exclude_unset=True) | {"clips": str(place)}
