"""A part of a long clip: `pytest speed/test_ranges.py`."""

import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np

from memtax.core.camera import yaw_poses
from memtax.core.protocol import CASM_HFOV
from speed.clips import write_repeated, write_turn
from speed.processes import peak_of_a_run
from tests.support.project import Project
from tests.support.rooms import dataset

ROUNDS = 3
NOISE = 0.01
"""The peak moves a little from run to run, and the long clip's poses and index take some room."""


def test_a_range_needs_no_more_memory_than_a_clip_of_its_length(say: Callable[[str], None], tmp_path: Path) -> None:
    yaws = np.linspace(0, 40, 81)
    short_clip = write_turn(tmp_path / "short.mp4", yaws)
    long_clip = write_repeated(tmp_path / "long.mp4", short_clip, 100)
    np.save(tmp_path / "short.npy", yaw_poses(yaws))
    np.save(tmp_path / "long.npy", yaw_poses(np.tile(yaws, 100)))
    lines = {short_clip: {}, long_clip: {"start_frame": 98 * 81, "end_frame": 99 * 81 - 1}}

    project, peaks, seconds, scores = Project(tmp_path), {}, {}, set()
    for clip, line in lines.items():
        files = {"video": clip.name, "poses": f"{clip.stem}.npy", "hfov": CASM_HFOV}
        dataset(tmp_path, line | files, methods={"recall": {}}, frames=81)
        started = time.perf_counter()
        peaks[clip] = median(peak_of_a_run(project, f"--memtax-out={clip.stem}{turn}") for turn in range(ROUNDS))
        seconds[clip] = (time.perf_counter() - started) / ROUNDS
        scores.add(project.csvs(f"{clip.stem}0")["res_rooms_recall/summary.csv"][0]["psnr"])
    growth = peaks[long_clip] / peaks[short_clip] - 1
    say(
        f"Peak memory of a run: {peaks[short_clip]:.0f} MiB for a clip of 81 frames, {peaks[long_clip]:.0f} MiB for 81 "
        f"near the end of 8,100: {growth:+.1%} (target: no more). They take {seconds[short_clip]:.0f} s and "
        f"{seconds[long_clip]:.0f} s."
    )
    assert len(scores) == 1
    assert growth <= NOISE
