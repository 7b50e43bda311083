"""Setting a process up for its part: the controller stores and judges, workers run cases, and without xdist one
process does both."""

from __future__ import annotations

import time
from pathlib import Path

import pytest

from memtax.config import find_config, read_config
from memtax.core.errors import ConfigError
from memtax.core.protocol import SUITES, TASKS
from memtax.plugin.collection import Collection
from memtax.plugin.controller import Controller
from memtax.plugin.run import Handover, Run, path_option
from memtax.plugin.selectors import Selectors, require_named_methods
from memtax.plugin.worker import Worker
from memtax.run.plan import without_missing_lpips
from memtax.runtime.session import Session


def activate(config: pytest.Config, benchmarks: Path) -> None:
    for suite in SUITES:
        config.addinivalue_line("markers", f"{suite}: cases of the {suite} suite")
    for task in TASKS.values():
        config.addinivalue_line("markers", f"{task.mode}: {task.suite} cases of this task or split")

    if hasattr(config, "workerinput"):
        run = Run(config, Handover(**config.workerinput["memtax"]))
    else:
        run = _control(config, benchmarks)
    config.pluginmanager.register(Collection(run, Selectors(config, run.plan)), "memtax-collection")
    config.pluginmanager.register(Worker(run), "memtax-worker")


def _control(config: pytest.Config, benchmarks: Path) -> Run:
    file = path_option(config, "config") or find_config(benchmarks.parent)
    settings = read_config(file, path_option(config, "out"))
    require_named_methods(config, file, settings)
    if config.option.memtax_shard and config.option.memtax_save_baseline:
        raise ConfigError("A shard cannot save a baseline. Save it after all shards, with --memtax-stored-only.")
    settings, warning = without_missing_lpips(settings)

    # Workers that are sent one case at a time stay on one method together, so each model loads once.
    if getattr(config.option, "maxschedchunk", 1) is None:
        config.option.maxschedchunk = 1
    session = Session()
    config.add_cleanup(session.close)
    started = config.option.memtax_started or time.time()
    run = Run(config, Handover(str(file), settings.model_dump_json(exclude_unset=True), str(session.folder), started))
    config.pluginmanager.register(Controller(run, session, benchmarks, warning), "memtax-controller")
    return run
