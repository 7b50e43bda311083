"""Measuring a whole process, from the interpreter's start to its exit."""

import json
import os
import resource
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.support.project import Project

# The peak is read before the process exits. On the way out, torch's libraries page in over 100 MiB of their own files,
# which raises the process's peak or not, by what the heap happens to hold at that moment.
_PRINT_THE_PEAK = """
import atexit, pathlib, re

def print_peak():
    kib = re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]
    print('{"peak_mib": %f}' % (int(kib) / 1024))

atexit.register(print_peak)
"""


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float
    scores: list[dict[str, Any]]


def run_python(*arguments: str | Path) -> Run:
    """Run a program that prints one JSON object a line. Its libraries choose their own thread counts."""
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    started, cpu_before = time.perf_counter(), _cpu_seconds_of_children()
    finished = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)
    seconds, cpu_seconds = time.perf_counter() - started, _cpu_seconds_of_children() - cpu_before
    assert finished.returncode == 0, finished.stderr
    return Run(seconds, cpu_seconds, [json.loads(line) for line in finished.stdout.splitlines()])


def peak_of_scoring(video: Path, *options: str | Path) -> tuple[float, dict[str, Any]]:
    """The peak resident size of `memtax score` in MiB, and its scores."""
    program = f"from memtax.cli import main\n{_PRINT_THE_PEAK}\nmain()"
    scores, memory = run_python("-c", program, "score", video, *options, "--json").scores
    return memory["peak_mib"], scores


def peak_of_a_run(project: Project, *arguments: str) -> float:
    """The peak resident size of `pytest benchmarks` in MiB. It reads and scores; a model has a process of its own."""
    program = f"import pytest\n{_PRINT_THE_PEAK}\nraise SystemExit(pytest.main())"
    ran = project.finish(project.spawn([sys.executable, "-c", program, "benchmarks", *arguments]))
    return float(json.loads(ran.text.splitlines()[-1])["peak_mib"])


def _cpu_seconds_of_children() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime
