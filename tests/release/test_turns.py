"""Which way a release turns."""

import json

import cv2
import numpy as np
import pytest

import memtax
from memtax.config import read_config
from memtax.core.protocol import CASM_HFOV, TASKS
from memtax.release.contents import read_release
from memtax.release.turns import measure_turns
from memtax.reporting.tasks import task_views
from tests.release.test_init import PAPER, command
from tests.support.datasets import put
from tests.support.project import Project
from tests.support.releases import Harness, decoded, save, view

pytestmark = pytest.mark.usefixtures("small_sizes")
WIDTH, HEIGHT = 128, 72


def film(yaws, pitches=0):
    """A camera that turns on the spot before a patterned wall. Positive degrees are right, and up."""
    focal = WIDTH / 2 / np.tan(np.radians(CASM_HFOV / 2))
    lens = np.array([[focal, 0, WIDTH / 2], [0, focal, HEIGHT / 2], [0, 0, 1]])
    wall = cv2.resize(np.random.default_rng(0).integers(0, 256, (100, 200, 3), np.uint8), (1000, 500))
    onto_wall = np.array([[focal, 0, 500], [0, focal, 250], [0, 0, 1]])
    frames = []
    for yaw, pitch in np.broadcast(yaws, pitches):
        rotation, _ = cv2.Rodrigues(np.radians([pitch, yaw, 0.0]))
        warp = onto_wall @ rotation @ np.linalg.inv(lens)
        frames.append(cv2.warpPerspective(wall, warp, (WIDTH, HEIGHT), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP))
    return frames


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """The bytes of a short video of each kind."""
    folder, out = tmp_path_factory.mktemp("videos"), np.linspace(0, 20, 11)
    films = {
        "left": film(-out),
        "right": film(out),
        "up": film(0, out),
        "still": film(0 * out),
        "drifts": film(out / 4),
        "noise": list(np.random.default_rng(0).integers(0, 256, (11, HEIGHT, WIDTH, 3), np.uint8)),
        "left, then far right": film(np.interp(range(162), [0, 80, 161], [0, -20, 35])),
    }
    made = {kind: save(folder / f"{kind}.mp4", frames).read_bytes() for kind, frames in films.items()}
    return made | {"damaged": made["right"][:200]}


def release(folder, videos, methods, mode="OV"):
    """`methods` has, for each method, the kind of each of its videos."""
    for number, kinds in enumerate(methods):
        for index, kind in enumerate(kinds):
            sample = folder / f"res_casm_test_m{number}" / f"{mode}_s{index:02d}"
            put(sample / "metrics.json", json.dumps({"ssim": 0.5}))
            (sample / "video.mp4").write_bytes(videos[kind])
    return folder


@pytest.mark.parametrize(
    ("methods", "side", "counts"),
    [
        ([["right"]], "right", "0 left, 1 right, 0 unclear"),
        ([["left"], ["left"], ["right"]], "left", "2 left, 1 right, 0 unclear"),
        ([["left"], ["still"], ["drifts"], ["up"], ["noise"], ["damaged"]], "left", "1 left, 0 right, 5 unclear"),
        ([["left, then far right"]], "left", "1 left, 0 right, 0 unclear"),
        ([["right"] * 20, ["left"] * 4, ["left"] * 4], "left", "8 left, 4 right, 0 unclear"),
        ([["noise"] * 4 + ["left"] * 4] * 3, "left", "4 left, 0 right, 8 unclear"),
        ([["left"] * 3, ["right"] * 2], None, "3 left, 2 right, 0 unclear"),
        ([["still"], ["noise"]], None, "0 left, 0 right, 2 unclear"),
    ],
)
def test_a_clear_majority_of_the_clear_turns_decides(tmp_path, videos, methods, side, counts):
    turns, [line] = measure_turns(read_release(release(tmp_path, videos, methods)))
    if side:
        assert turns == {"OV": side} and f"OV turns {side} first ({counts})" in line
    else:
        assert turns == {} and f"cannot tell which way OV turns ({counts}), so it keeps the default, right" in line


def test_a_release_without_closure_videos_has_nothing_to_say(tmp_path, videos):
    assert measure_turns(read_release(release(tmp_path, videos, [["left"]], "D"))) == ({}, [])


@pytest.mark.parametrize(("a", "ov"), [("right", "left"), ("left", "right")])
def test_init_sets_each_tasks_own_side(tmp_path, a, ov):
    harness = Harness(tmp_path / "release", *PAPER)
    for mode, side in (("A", a), ("OV", ov)):
        yaws = 20 * np.sin(np.linspace(0, 3, TASKS[mode].frames))
        harness.add("i3dm", f"{mode}_s0", film(yaws if side == "right" else -yaws), view(0))
    [line] = [line for line in command("init", "--from-release", "release").splitlines() if "casm_turns" in line]
    assert f"A turns {a} first" in line and f"OV turns {ov} first" in line
    assert dict(read_config(tmp_path / "memtax.toml").data.casm_turns) == {"A": a, "OV": ov}


def test_the_report_of_a_release_alone_names_no_side(tmp_path, videos):
    [task] = task_views(memtax.summarize(release(tmp_path, videos, [["left"]])))
    assert "turns 45° to one side and back" in task.path


def test_echo_memorys_left_turn_is_not_flagged(tmp_path, real_data):
    frames = decoded(real_data / "labelled-rollouts/echo_legacy_videossm.mp4")
    # The published video has the frame at the chunk boundary once, and the task has it twice.
    Harness(tmp_path / "release", *PAPER).add("echo", "OV_bear", frames[:81] + frames[80:], frames[0])
    project = Project.existing(tmp_path / "project")
    assert "OV turns left first" in command("init", project.folder, "--from-release", "release")
    assert memtax.verify("release", lpips=False).ok
    config = project.folder / "memtax.toml"
    config.write_text('metrics = ["psnr", "ssim"]\n' + config.read_text())
    project.run()
    [row] = project.summary("res_casm_test_echo", "per_sample.csv")
    assert (row["frames"], row["camera_flag"]) == ("162", "") and float(row["rot_err"]) < 6
