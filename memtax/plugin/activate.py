"""Setting a process up for its part: the controller stores and judges, workers run cases, and without xdist one
process does both."""

from __future__ import annotations

import os
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest

from memtax.config import find_config
from memtax.core.cpus import thread_share
from memtax.core.errors import ConfigError, MemtaxError
from memtax.core.protocol import TASKS
from memtax.core.text import read_text
from memtax.machine.devices import allotted_gpus
from memtax.machine.session import Session
from memtax.metrics.custom import stop_custom_metrics
from memtax.plugin.case_filter import CaseFilter, named_methods, require_named_methods
from memtax.plugin.collection import Collection
from memtax.plugin.controller import Controller
from memtax.plugin.state import Handover, RunState, only_lists, path_option, settings_of
from memtax.plugin.worker import Worker
from memtax.run.context import unmeasurable
from memtax.run.spec.method import resolve_method


def activate(config: pytest.Config, benchmarks: Path) -> None:
    if hasattr(config, "workerinput"):
        run = RunState(config, Handover(**config.workerinput["memtax"]))
    else:
        run = _control(config, benchmarks)
    tasks = [*TASKS.values(), *(task for suite in run.context.suites.values() for task in suite.tasks)]
    markers = {task.mode: f"{task.suite} cases of this task or split" for task in tasks}
    for name, text in (markers | {task.suite: f"cases of the {task.suite} suite" for task in tasks}).items():
        config.addinivalue_line("markers", f"{name}: {text}")
    config.pluginmanager.register(Collection(run, CaseFilter(config, run.context), benchmarks), "memtax-collection")
    config.pluginmanager.register(Worker(run), "memtax-worker")


def auto_workers(config: pytest.Config, benchmarks: Path) -> int:
    """`-n auto`: a worker for each of the job's CPUs, or two for each GPU slot, so that one scores while one generates.

    xdist asks before anything is collected, so the methods are those that the options name, or else all.
    """
    cpus, gpus = thread_share(), []
    # `activate` reports a bad config.
    with suppress(MemtaxError):
        file = path_option(config, "config") or find_config(benchmarks.parent)
        tables = settings_of(config, read_text(file), file).methods
        methods = [resolve_method(name, table, file) for name, table in tables.items()]
        gpus = [method.gpus for method in named_methods(config, methods) or methods if method.gpus]
    slots = len(allotted_gpus()) // min(gpus) if gpus else 0
    return slots + min(slots, cpus) if slots else cpus


def _control(config: pytest.Config, benchmarks: Path) -> RunState:
    file = path_option(config, "config") or find_config(benchmarks.parent)
    text = read_text(file)
    settings = settings_of(config, text, file)
    require_named_methods(config, file, settings)
    if config.option.memtax_shard and config.option.memtax_save_baseline:
        raise ConfigError("A shard cannot save a baseline. Save it after all shards, with --memtax-stored-only.")
    unmeasured = {} if only_lists(config) else unmeasurable(settings)

    # Workers that are sent one case at a time stay on one method together, so each model loads once.
    if getattr(config.option, "maxschedchunk", 1) is None:
        config.option.maxschedchunk = 1
    _end_gracefully_on_sigterm(config)
    session = Session()
    config.add_cleanup(session.close)
    started = config.option.memtax_started or time.time()
    run = RunState(config, Handover(str(file), text, unmeasured, str(session.folder), started))
    config.pluginmanager.register(Controller(run, session, benchmarks), "memtax-controller")
    return run


def _end_gracefully_on_sigterm(config: pytest.Config) -> None:
    """A cancelled CI job or Slurm task ends like Ctrl-C, so that its JUnit file and summary say it is incomplete."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        return
    received = []

    def interrupt(*_: object) -> None:
        received.append(True)
        if len(received) == 1:
            stop_custom_metrics()
            raise KeyboardInterrupt

    def restore() -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if received:
            # Whoever sent it must see that it was the cause: Slurm's requeueing depends on that.
            with suppress(OSError):
                sys.stdout.flush()
            os.kill(os.getpid(), signal.SIGTERM)

    signal.signal(signal.SIGTERM, interrupt)
    config.add_cleanup(restore)
