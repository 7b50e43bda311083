"""Runs pytest or memtax many times, each in a fork of one process that has made the slow imports.

Each line of input is a JSON object with the keywords of `run`. Each line of output is that run's exit status.
"""

import atexit
import faulthandler
import gc
import importlib
import json
import os
import runpy
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

import _pytest.config
import numpy as np
import PIL.Image
import pytest  # noqa: F401

import memtax
import memtax.cli
import memtax.plugin.activate
from memtax.core.records import Record
from memtax.run.dependencies.ignore import Ignore


def run(module, arguments, folder, environment, output, kill_at):
    """Act as `python -m module`. With `kill_at`, die at that rename among the results."""

    def count(event, details):
        nonlocal kill_at
        if event == "os.rename" and "/res_casm_test_" in str(details[1]):
            kill_at -= 1
            if not kill_at:
                os.kill(os.getpid(), signal.SIGKILL)

    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment, RUN_PID=str(os.getpid()))
    tempfile.tempdir = None
    with open(output, "w") as file, open(os.devnull) as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    if kill_at:
        sys.addaudithook(count)
    faulthandler.register(signal.SIGALRM, file=os.dup(2), chain=True)  # A run that hangs says where.
    signal.alarm(600)
    sys.path.insert(0, folder)
    sys.argv = [module, *arguments]
    status = 0
    try:
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    except SystemExit as end:
        status = end.code or 0
        if isinstance(status, str):
            print(status, file=sys.stderr)
            status = 1
    except BaseException:
        traceback.print_exc()
        status = 1
    atexit._run_exitfuncs()
    sys.stdout.flush()
    os._exit(status)


def build_models(base):
    """pydantic would build each on its first use, in every fork."""
    for model in base.__subclasses__():
        model.model_rebuild()
        build_models(model)


if __name__ == "__main__":
    for name in ("pytest_benchmark.plugin", "xdist.plugin", "rich.table", "scipy.spatial.transform"):
        importlib.import_module(name)
    for name in ("pdb", "execnet", "xdist.dsession", "xdist.looponfail", "rich.console"):
        importlib.import_module(name)
    for name in _pytest.config.default_plugins:
        importlib.import_module(f"_pytest.{name}")
    for name in ("av.subtitles.stream", "email.parser", "pytest_benchmark.storage.file", "xdist.newhooks"):
        importlib.import_module(name)
    Ignore(Path(), Path())  # `re` keeps the compiled patterns.
    PIL.Image.init()
    build_models(Record)
    memtax.score(np.zeros((9, 16, 16, 3), np.uint8), closure=True, metrics=["psnr", "ssim"])
    # A thread that was joined is still cleaning up for a moment. A fork would inherit any lock that it holds.
    time.sleep(0.5)
    gc.freeze()
    for line in sys.stdin:
        if not (child := os.fork()):
            run(**json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
