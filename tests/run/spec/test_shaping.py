"""Requests for models with a length, a pose rate or keys of their own."""

import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation, Slerp

from memtax.config.methods import MethodTable
from memtax.core.camera import Lens, relative_to, yaw_poses
from memtax.core.errors import ConfigError
from memtax.core.keyboard import press_keys
from memtax.core.protocol import TASKS, Request
from memtax.machine.inputs import INPUTS
from memtax.media.read import count_frames, read_frames
from memtax.media.write import write_video
from memtax.run.spec.shaping import MOST_OFF_DEG
from tests.machine.test_command import use
from tests.support.project import picture

LATENTS = {"length": "4k+1", "pose_every": 4}


def play(keys, turn, move=0):
    """The poses after each step, as a game would reach them."""
    yaw, pitch, poses = 0, 0, [np.eye(4)]
    for held in keys:
        yaw += turn * (("right" in held) - ("left" in held))
        pitch += turn * (("up" in held) - ("down" in held))
        stride = [("d" in held) - ("a" in held), 0, ("w" in held) - ("s" in held)]
        pose = poses[-1].copy()
        pose[:3, :3] = Rotation.from_euler("YX", [yaw, pitch], degrees=True).as_matrix()
        pose[:3, 3] += move * Rotation.from_euler("Y", yaw, degrees=True).apply(stride)
        poses.append(pose)
    return np.array(poses)


@pytest.mark.parametrize(
    ("length", "frames", "padded"),
    [
        (None, 162, 162),
        ("4k+1", 162, 165),
        ("4k+1", 161, 161),
        ("8 N + 1", 324, 329),
        ("16k", 162, 176),
        ("40k+57", 9, 57),
    ],
)
def test_a_length_is_the_shortest_that_holds_the_task(length, frames, padded):
    assert MethodTable(length=length).padded_length(frames) == padded


@pytest.mark.parametrize("seed", range(5))
def test_a_path_that_keys_made_gives_those_keys_back(seed):
    random = np.random.default_rng(seed)
    axes = [("w", "s", ""), ("d", "a", ""), ("right", "right", "left", ""), ("up", "down", "")]
    keys = [[key for key in map(str, map(random.choice, axes)) if key] for _ in range(40)]
    poses = play(keys, 7, 0.1)
    presses = press_keys(poses, 7, 0.1)
    assert presses.keys == keys
    assert np.allclose(presses.path(161, 4)[::4], poses)


def test_up_looks_up_and_w_goes_ahead():
    looking_up, ahead = np.eye(4), np.eye(4)
    looking_up[:3, :3] = [[1, 0, 0], [0, 0.8, -0.6], [0, 0.6, 0.8]]  # Its z axis points to -y, and y is down.
    ahead[2, 3] = 1
    assert press_keys(np.array([np.eye(4), looking_up]), 3, 0.1).keys == [["up"]]
    assert press_keys(np.array([np.eye(4), ahead]), 3, 0.1).keys == [["w"]]


def test_keys_follow_real_walks_out_and_back(real_data):
    files = sorted(real_data.glob("realestate10k-walks/0*.txt"))
    assert len(files) == 3
    for file in files:
        views = np.tile(np.eye(4), (16, 1, 1))
        views[:, :3] = np.loadtxt(file, skiprows=1)[:, 7:].reshape(-1, 3, 4)
        walk = relative_to(np.linalg.inv(views), np.linalg.inv(views[0]))
        # The clips keep few frames, so each interval is given four steps.
        times = np.abs(np.arange(-60, 61)) * -0.25 + 15
        path = np.tile(np.eye(4), (len(times), 1, 1))
        path[:, :3, :3] = Slerp(range(16), Rotation.from_matrix(walk[:, :3, :3]))(times).as_matrix()
        path[:, :3, 3] = np.transpose([np.interp(times, range(16), axis) for axis in walk[:, :3, 3].T])
        played = play(press_keys(path, 3, 0.08).keys, 3, 0.08)
        errors = Rotation.from_matrix(played[:, :3, :3]).inv() * Rotation.from_matrix(path[:, :3, :3])
        assert np.degrees(errors.magnitude()).max() < MOST_OFF_DEG and errors[-1].magnitude() < 1e-6
        # No key rolls, but the camera looks within half a step of the right way, in both yaw and pitch.
        assert (played[:, :3, 2] * path[:, :3, 2]).sum(axis=1).min() > np.cos(np.radians(np.hypot(1.5, 1.5)))
        assert np.linalg.norm((played - path)[:, [0, 2], 3], axis=1).max() < 0.08


def test_a_walk_needs_keys_that_move(bench):
    path = yaw_poses(np.zeros(81))
    path[:, 2, 3] = 0.6 - 0.6 * np.abs(np.linspace(-1, 1, 81))
    np.save(bench.project.folder / "walk.npy", path)

    def request(**keys):
        bench.project.configure({"keys": keys, **LATENTS}, tasks={"walk": {"poses": "walk.npy"}})
        with bench.run() as run:
            return run.specs[-1].request()

    assert [key for held in request(turn=3, move=0.08).keys for key in held] == ["w"] * 7 + ["s"] * 7
    with pytest.raises(ConfigError, match=r"0.60 m off at frame 40.* moves up to 0.060 m"):
        request(turn=3)


@pytest.mark.parametrize(("turn", "settings"), [(3, LATENTS), (3, {"pose_every": 4}), (1.5, {}), (2, {}), (7, LATENTS)])
def test_keys_close_task_a_and_the_camera_is_held_to_their_path(bench, turn, settings):
    bench.project.configure({"keys": {"turn": turn}, **settings}, tasks={"as_a": {"yaw": [0, 45, 90, 45, 0]}})
    with bench.run() as run:
        request, commanded = run.specs[-1].request(), run.specs[-1].extras.poses
    played = play(request.keys, turn)
    assert np.allclose(played, request.camera_to_world[:: request.pose_every])
    assert np.array_equal(commanded, request.camera_to_world[:324]) and np.allclose(commanded[-1], np.eye(4))
    peak = np.degrees(Rotation.from_matrix(played[:, :3, :3]).magnitude()).max()
    assert peak == pytest.approx(90, abs=turn / 2 + 0.6)


@pytest.mark.parametrize(
    ("table", "task", "words"),
    [
        ({"keys": {"turn": 1}, **LATENTS}, [0, 45, 0], "turns up to 2.25°"),
        ({"keys": {"turn": 200}}, [0, 45, 0], "45.0° off at frame 80"),
        ({"keys": {"turn": 7}}, [0, 180, 360], "end 3.0° from the first view"),
    ],
)
def test_a_path_that_the_keys_cannot_follow_loads_no_model(bench, table, task, words):
    bench.model()
    bench.project.configure({"adapter": "model.py:Model", **table}, tasks={"own": {"yaw": task}})
    with bench.run() as run:
        refusal = run.case(-1)
    assert "methods.toy.keys cannot follow the path of OV_s1" in refusal and words in refusal
    assert bench.count("loads") == 0


def test_a_class_is_asked_for_its_length_and_only_the_task_is_stored(bench):
    level = "np.arange(request.num_frames)[:, None, None, None]"
    bench.model(level, roll="assert request.num_frames == 169", length="8k+1")
    assert bench.once() == "generated" and bench.record()["trimmed_frames"] == 7
    assert [frame[0, 0, 0] for frame in read_frames(bench.project.sample() / "video.mp4")] == list(range(162))


@pytest.mark.parametrize("changed", [{"length": "8k+1"}, {"pose_every": 2}, {"keys": {"turn": 3}}])
def test_each_setting_is_part_of_the_key(bench, changed):
    def key(**table):
        bench.model(**table)
        with bench.run() as run:
            return run.context.fingerprint(run.specs[0].method).info.fingerprint

    assert key() == key(pose_every=1) != key(**changed)


def test_a_script_gets_one_pose_for_each_latent_in_every_form(bench):
    folder = bench.project.folder
    write_video(folder / "made.mp4", [np.zeros((165, 16, 16, 3), np.uint8)], fps=16, lossless=True)
    bench.write({"run.sh": 'cp made.mp4 "$1"; echo "$2 [$3]" > said.log; shift 3; cp "$@" got', "got/here": ""})
    files = ["{poses}", "{poses_json}", "{realestate10k}", "{world_to_camera}", "{intrinsics}"]
    use(bench, "sh", "run.sh", "{out}", "{frames}", "{context}", *files, **LATENTS, ignore=["got"])
    assert bench.once() == "generated" and count_frames(bench.project.sample() / "video.mp4") == 162
    assert (folder / "said.log").read_text() == "165 []\n"
    expected = TASKS["OV"].poses[[*range(0, 162, 4), 161]]
    numbered = json.loads((folder / "got/poses.json").read_text())
    assert list(numbered) == list(map(str, range(42)))
    assert np.array_equal([entry["extrinsic"] for entry in numbered.values()], expected)
    assert np.array_equal(numbered["41"]["K"], np.load(folder / "got/intrinsics.npy"))
    assert np.array_equal(np.load(folder / "got/poses.npy"), expected)
    assert np.allclose(np.load(folder / "got/poses_w2c.npy") @ expected, np.eye(4))
    rows = np.loadtxt(folder / "got/poses_re10k.txt", skiprows=1)
    assert np.allclose(rows[:, 7:].reshape(-1, 3, 4) @ expected, np.eye(4)[:3], atol=1e-8)


def test_the_contexts_files_hold_its_own_pixels_and_end_on_the_first_frame(tmp_path):
    frames, poses = np.stack([picture(index) for index in range(10)]), yaw_poses(range(-9, 1))
    context = {"context_frames": frames, "context_poses": poses, "pose_every": 4}
    request = Request(frames[-1], "p", yaw_poses(range(9)), Lens(60, 40), 7, **context)
    for name, make in (INPUTS["context"], INPUTS["context_poses"]):
        (tmp_path / name).write_bytes(make(request))
    assert np.array_equal(list(read_frames(tmp_path / "context.mp4")), frames)
    assert np.array_equal(np.load(tmp_path / "context_poses.npy"), poses[[1, 5, 9]])
