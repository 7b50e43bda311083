"""Measuring a whole process, from the interpreter's start to its exit."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# A process starts with its parent's peak memory as its own, so a small parent stands between it and pytest.
_LAUNCHER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
seconds, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps([seconds, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024]))
"""


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float
    peak_mib: float
    scores: list[dict[str, Any]]


def run_python(*arguments: str | Path) -> Run:
    """Run a program that prints one JSON object a line. Its libraries choose their own thread counts."""
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    command = [sys.executable, "-c", _LAUNCHER, sys.executable, *arguments]
    finished = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    *scores, (seconds, cpu_seconds, peak_mib) = map(json.loads, finished.stdout.splitlines())
    return Run(seconds, cpu_seconds, peak_mib, scores)
