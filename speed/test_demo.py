"""The demo against that of 0.3.0: `pytest speed/test_demo.py` on an idle machine."""

from collections.abc import Callable
from pathlib import Path

import psutil
import pytest

from speed.test_release import LATEST_RELEASE, Version, tree_of
from tests.support.project import ROOT

MOST_SHARE_OF_CPU_TIME = 0.5
MOST_BYTES = 200e6


def busy_seconds() -> float:
    """Of the whole machine, since a model's process is no child that pytest waits for."""
    times = psutil.cpu_times()
    return times.user + times.system


def test_the_demo(say: Callable[[str], None], tmp_path_factory: pytest.TempPathFactory, tmp_path: Path) -> None:
    """Both run as in a fresh clone: they render the town and compile their kernels."""
    trees = {"old": tree_of(LATEST_RELEASE, tmp_path_factory.mktemp("release")), "new": ROOT}
    seconds, sizes = {}, {}
    for name, tree in trees.items():
        version = Version(tmp_path / name, tree)
        before = busy_seconds()
        version.python("-m", "pytest", "benchmarks", "-n2", NUMBA_CACHE_DIR=str(tmp_path / f"{name}-kernels"))
        seconds[name] = busy_seconds() - before
        sizes[name] = sum(path.stat().st_size for path in version.project.out.rglob("*") if path.is_file())
        say(f"{name}: {seconds[name]:.0f} s of CPU time, {sizes[name] / 1e6:.0f} MB")
    assert seconds["new"] <= MOST_SHARE_OF_CPU_TIME * seconds["old"]
    assert sizes["new"] <= MOST_BYTES
