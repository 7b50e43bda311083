"""The suites and the metrics that a config names."""

from __future__ import annotations

import sys
from functools import cache, partial
from pathlib import Path

from memtax.config.extensions import MOST_FRAMES, MetricTable, TaskTable
from memtax.config.schema import Config, locate
from memtax.core.errors import ConfigError
from memtax.core.protocol import Task, turn_path
from memtax.datasets.casm import Casm
from memtax.datasets.clips import Clips
from memtax.datasets.demo import ensure_demo
from memtax.datasets.memobench import MemoBench, PoseSettings
from memtax.datasets.poses import read_pose_file
from memtax.datasets.suite import Suite
from memtax.datasets.turns import READY_MADE, Turns, closure_task
from memtax.metrics.catalog import BUILT_IN
from memtax.metrics.custom import CustomMetric
from memtax.metrics.metric import Metric
from memtax.run.sources import sources_of
from memtax.store.digests import Digests, key_of
from memtax.store.layout import work_folder


def suites_of(config: Config, file: Path) -> dict[str, Suite]:
    """The paper's first. The demo's data is rendered if need be."""
    data = config.data
    if data.demo:
        data = data.model_copy(update=vars(ensure_demo(work_folder(config.out) / "demo-data")))
    suites: list[Suite] = [Casm(data.casm, data.casm_samples)] if data.casm_samples else []
    if data.memobench:
        suites.append(
            MemoBench(data.memobench, PoseSettings(data.memobench_units, data.memobench_axes), data.memobench_clips)
        )
    suites += [Turns(name, _tasks(name, table, file), suites[0]) for name, table in config.tasks.items()]
    suites += [Clips(name, table.clips, table.frames) for name, table in config.datasets.items()]
    return {suite.name: suite for suite in suites}


def _tasks(name: str, table: TaskTable, file: Path) -> list[Task]:
    if table.poses:
        if len(poses := read_pose_file(table.poses)) > MOST_FRAMES:
            raise ConfigError(
                f"{table.poses}: {len(poses):,} poses is past the limit of {MOST_FRAMES:,}. Cut the path."
            )
        return [closure_task(name, name, poses, table.poses)]
    paths = {name: table.yaw} if table.yaw else READY_MADE[name]
    return [closure_task(name, mode, turn_path(yaw), f"{file}: tasks.{name}") for mode, yaw in paths.items()]


def metrics_of(config: Config, file: Path, digests: Digests) -> list[Metric]:
    return [BUILT_IN.get(name) or _custom(name, config.custom_metrics[name], file, digests) for name in config.metrics]


def _custom(name: str, table: MetricTable, file: Path, digests: Digests) -> Metric:
    source, _, function = table.function.rpartition(":")
    roots = [file.parent]
    if source.endswith(".py"):
        source = str(locate(source, file.parent))
        roots.insert(0, Path(source).parent)

    @cache
    def code_digest() -> str:
        where = f"{file}: custom_metrics.{name}.function"
        files = sources_of(source, roots, partial(Path, sys.executable), where).files
        return key_of([function, sorted(digests.each(files)), sorted(map(digests.of, table.watch))])

    return CustomMetric(name, table.better, f"{source}:{function}", roots, code_digest)
