"""Runs pytest many times, each in a fork of one process that has made the slow imports.

Each line of input is a JSON list: the folder, pytest's arguments, and the rename among the results at which to die.
"""

import gc
import json
import os
import signal
import sys

import numpy as np
import pytest
import pytest_benchmark.plugin  # noqa: F401
import xdist.plugin  # noqa: F401

import memtax
import memtax.plugin.activate


def run(folder, arguments, kill_at):
    def count(event, details):
        nonlocal kill_at
        if event == "os.rename" and "/res_casm_test_" in str(details[1]):
            kill_at -= 1
            if not kill_at:
                os.kill(os.getpid(), signal.SIGKILL)

    os.chdir(folder)
    os.environ["RUN_PID"] = str(os.getpid())
    with open("output.log", "w") as output:  # noqa: PTH123
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    sys.addaudithook(count)
    status = pytest.main(arguments)
    sys.stdout.flush()
    os._exit(status)


if __name__ == "__main__":
    memtax.score(np.zeros((9, 16, 16, 3), np.uint8), closure=True, metrics=["psnr", "ssim"])
    gc.freeze()
    for line in sys.stdin:
        if not (child := os.fork()):
            run(*json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
