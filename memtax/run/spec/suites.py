"""The suites that a config names."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from memtax.config.extensions import DatasetTable, TaskTable
from memtax.config.schema import Config
from memtax.core.errors import ConfigError
from memtax.core.protocol import MOST_FRAMES, Task, turn_path
from memtax.datasets.casm import Casm
from memtax.datasets.clips import ClipOptions, Clips
from memtax.datasets.demo import ensure_demo
from memtax.datasets.memobench import MemoBench, PoseSettings
from memtax.datasets.photos import Photos
from memtax.datasets.pose_files import read_path
from memtax.datasets.suite import Suite
from memtax.datasets.turns import READY_MADE, Turns, closure_task
from memtax.store.layout import work_folder


def suites_of(config: Config, file: Path) -> dict[str, Suite]:
    """The paper's first. The demo's data is rendered if need be."""
    data = config.data
    if data.demo:
        data = data.model_copy(update=vars(ensure_demo(work_folder(config.out) / "demo-data")))
    suites: list[Suite] = [Casm(data.casm, data.casm_samples, dict(data.casm_turns))] if data.casm_samples else []
    if data.memobench:
        suites.append(
            MemoBench(data.memobench, PoseSettings(data.memobench_units, data.memobench_axes), data.memobench_clips)
        )
    shares_ids = len(suites) + len(config.tasks) + len(config.datasets) > 1
    for name, table in config.tasks.items():
        tasks = [replace(task, shares_ids=shares_ids) for task in _tasks(name, table, file)]
        suites.append(Turns(name, tasks, Photos(name, tasks, table.images, table.hfov) if table.images else suites[0]))
    suites += [_clips(name, table, work_folder(config.out) / "clips") for name, table in config.datasets.items()]
    return {suite.name: suite for suite in suites}


def _clips(name: str, table: DatasetTable, notes: Path) -> Clips:
    task = Task(name, name, table.frames, cycle=table.cycle, context=table.context, returns=table.returns)
    poses, has_length = table.pose_options(f"datasets.{name}"), "frames" in table.model_fields_set
    return Clips(task, table.clips, ClipOptions(poses, table.stride, has_length, notes))


def _tasks(name: str, table: TaskTable, file: Path) -> list[Task]:
    if table.poses:
        options = table.pose_options(f"tasks.{name}")
        if len(poses := read_path(table.poses).poses(options)) > MOST_FRAMES:
            raise ConfigError(
                f"{table.poses}: {len(poses):,} poses is past the limit of {MOST_FRAMES:,}. Cut the path."
            )
        return [closure_task(name, name, poses, table.poses, options.units_fix)]
    paths = {name: table.yaw} if table.yaw else READY_MADE[name]
    return [closure_task(name, mode, turn_path(yaw), f"{file}: tasks.{name}") for mode, yaw in paths.items()]
