"""`memtax rank`: the suite, on folders of videos that are meant to end where they began."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from memtax.analysis.leaderboard import leaderboard
from memtax.commands.rank_project import write_project
from memtax.config import CONFIG_NAME, read_config
from memtax.config.values import locate
from memtax.core.cpus import thread_share
from memtax.core.errors import MemtaxError, some
from memtax.metrics.columns import GAIN_COLUMN
from memtax.reporting.build import report
from memtax.reporting.rank_text import ranking_text
from memtax.reporting.selection import select

_MOST_WORKERS = 8
_PYTEST_STATUS_OF_FAILED_CASES = 1


@dataclass(frozen=True)
class Ranking:
    text: str
    project: Path
    is_complete: bool
    """Whether every video was scored, and some model is ranked."""
    results: Path
    methods: list[str]

    def write_report(self) -> Path:
        return report(self.results, methods=self.methods)


def rank(folders: Sequence[Path], *, truth: Path | None, poses: Path | None, hfov: float | None, out: Path) -> Ranking:
    """Write a project into `out`, and run its benchmarks. Their progress goes to the terminal."""
    here = Path.cwd()
    project = locate(out, here)
    located = [locate(folder, here) for folder in folders]
    written = write_project(project, located, truth and locate(truth, here), poses and locate(poses, here), hfov)
    print(f"Ranking {some(written.methods)}.", flush=True)

    workers = min(thread_share(), written.cases, _MOST_WORKERS)
    command = [
        sys.executable,
        "-m",
        "pytest",
        "benchmarks",
        "-qq",
        "--no-summary",
        f"-n{workers if workers > 1 else 0}",
    ]
    status = subprocess.run(command, cwd=project, check=False).returncode
    if status not in (0, _PYTEST_STATUS_OF_FAILED_CASES):
        raise MemtaxError(f"nothing was ranked: `pytest benchmarks` in {project} ended with status {status}.")

    results = read_config(project / CONFIG_NAME).out
    methods = select(results, methods=written.methods).stored
    has_a_winner = bool(leaderboard(methods, [GAIN_COLUMN]).ranking(GAIN_COLUMN))
    return Ranking(
        ranking_text(methods, written.notes), project, status == 0 and has_a_winner, results, written.methods
    )
