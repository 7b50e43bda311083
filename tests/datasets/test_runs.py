"""A user's own clips, through the suite."""

import json
import re
import runpy

import numpy as np
import pytest
from PIL import Image

import memtax
from memtax.media.read import first_frame
from tests.support.project import TOY, Project, clip, recipe
from tests.support.rooms import dataset, elsewhere, film, path_of, video, write_poses

# It paints each pixel from the earliest frame that it knows to have seen it. It can only turn.
PAINTER = """
import numpy as np

class Painter:
    def __init__(self, device, remembers=True):
        self.remembers = remembers

    def rollout(self, request):
        open("rollouts.log", "a").write("x")
        height, width, _ = request.first_frame.shape
        matrix = request.intrinsics(width, height)
        known = [(request.first_frame, np.eye(4))]
        if self.remembers and request.context_frames is not None:
            np.save("context.npy", request.context_frames)
            known += zip(request.context_frames[::-1], request.context_poses[::-1])
        rays = np.stack([*np.meshgrid(np.arange(width) + 0.5, np.arange(height) + 0.5), np.ones((height, width))], -1)
        for pose in request.camera_to_world:
            frame = np.full((height, width, 3), 128, np.uint8)
            for seen, then in known:
                x, y, z = np.moveaxis(rays @ (matrix @ (then.T @ pose)[:3, :3] @ np.linalg.inv(matrix)).T, -1, 0)
                inside = (x > 0) & (x < z * width) & (y > 0) & (y < z * height)
                frame[inside] = seen[(y / z)[inside].astype(int), (x / z)[inside].astype(int)]
            yield frame
"""
PAINTS = {"adapter": "painter.py:Painter", "gpus": 0}


@pytest.fixture
def project(tmp_path):
    (tmp_path / "painter.py").write_text(PAINTER)
    return Project(tmp_path)


def pooled(project, method, suite="rooms"):
    return project.summary(f"res_{suite}_{method}")[0]


def test_a_wrong_convention_starts_no_rollout_and_loses_no_video(project):
    turn = path_of(9, 24, 4, to=0)
    video(project.folder / "truth.mp4", film(turn))
    np.save(project.folder / "poses.npy", np.linalg.inv(elsewhere(turn)))
    settings = {"methods": {"painter": PAINTS}, "frames": 9, "top": {"camera_check": False}}
    dataset(project.folder, **settings)
    assert 'Set pose_convention = "opencv-w2c" under [datasets.rooms]' in project.run(status=1)
    assert not (project.folder / "rollouts.log").exists()

    dataset(project.folder, **settings, pose_convention="opencv-w2c")
    project.run()
    right = pooled(project, "painter")["ssim"]
    dataset(project.folder, **settings)
    project.run(status=1)
    dataset(project.folder, **settings, pose_convention="opencv-w2c")
    project.run()
    assert (project.folder / "rollouts.log").read_text() == "x" and pooled(project, "painter")["ssim"] == right
    assert float(right) > 0.7


def test_a_model_that_remembers_its_context_beats_one_that_ignores_it(project):
    away = path_of(25, 120, 0, to=0)
    path = np.concatenate([away, away[-2::-1]])
    video(project.folder / "truth.mp4", frames := film(path))
    np.save(project.folder / "poses.npy", path)
    methods = {"remembers": PAINTS, "ignores": PAINTS | {"options": {"remembers": False}}}
    dataset(project.folder, methods=methods, frames=25, context=25)
    project.run()
    assert np.array_equal(np.load(project.folder / "context.npy"), frames[:25])
    remembers, ignores = (pooled(project, method) for method in methods)
    assert float(remembers["ssim"]) > 0.8 and float(ignores["ssim"]) < 0.5
    assert float(remembers["revisit_gain"]) > 0.9 and float(ignores["revisit_gain"]) < 0.2


def test_a_cycle_that_leaves_its_first_view_has_a_revisit_gain(project):
    turn = path_of(21, 120, 0, to=0)
    video(project.folder / "truth.mp4", film(turn))
    np.save(project.folder / "poses.npy", turn)
    dataset(project.folder, methods={"recall": {}}, frames=41, cycle=True, top={"camera_check": False})
    project.run()
    assert float(pooled(project, "recall")["revisit_gain"]) > 0.9


@pytest.mark.slow
def test_an_image_gets_what_needs_no_ground_truth(project):
    Image.fromarray(film(path_of(1))[0]).save(project.folder / "a.png")
    np.save(project.folder / "poses.npy", path_of(13, 30, 0, to=0))
    line, methods = {"video": None, "image": "a.png"}, {"painter": PAINTS, "freeze": {}}
    dataset(project.folder, line, methods=methods, frames=25)
    assert "No faults found" in project.memtax("doctor")
    project.run()
    painter, freeze = (pooled(project, method) for method in methods)
    assert painter["ssim"] == freeze["ssim"] == "" and painter["scored"] == "1"
    assert float(painter["rot_err"]) < 3 and float(freeze["rot_err"]) == pytest.approx(15, abs=1)
    project.memtax("report")

    dataset(project.folder, line, methods=methods, frames=25, cycle=True)
    project.run("-k", "painter")
    assert float(pooled(project, "painter")["ssim"]) > 0.9 and float(pooled(project, "painter")["return_err"]) < 2


def test_videos_from_an_export_are_refused_once_the_tasks_path_is_edited(project):
    project.samples(1)
    project.configure(tasks={"wide": {"yaw": [0, 90, 0]}}, methods={"toy": TOY})
    project.memtax("export", "made", "-m", "wide")
    exported = project.folder / "made/wide/OV_s0"
    clip(exported / "video.mp4", 162)
    assert np.array_equal(first_frame(exported / "video.mp4"), first_frame(exported / "input.png"))
    project.configure(tasks={"wide": {"yaw": [0, 90, 0]}}, methods={"made": {"videos": "made"}})
    assert "1 passed" in project.run()
    project.configure(tasks={"wide": {"yaw": [0, -90, 0]}}, methods={"made": {"videos": "made"}})
    words = "the camera path of OV_s0 changed after this folder was exported"
    assert words in project.run(status=1) and pooled(project, "made", "wide")["scored"] == "0"
    assert any(words in finding.text for finding in memtax.doctor(project.folder / "memtax.toml"))


def follow_recipe(folder, monkeypatch):
    memtax.init(folder)
    monkeypatch.chdir(folder)
    *files, (_, commands) = re.findall(r"```(\w+)\n(.*?)```", recipe("A RealEstate10K loop"), re.S)
    for _, code in files:
        (folder / re.match(r"# (\S+)\n", code)[1]).write_text(code)
    assert len([line for line in (folder / "memtax.toml").read_text().splitlines()[1:] if line]) < 10
    (_, script), (_, _, *arguments) = map(str.split, commands.splitlines())
    runpy.run_path(script)
    project = Project.existing(folder)
    return project, project.run(*arguments)


def test_the_realestate10k_recipe(tmp_path, monkeypatch):
    walk = path_of(16, 40, 0, to=(0.1, 0, 0.1))
    video(tmp_path / "re10k/0a1b.mp4", film(walk, (96, 64)))
    write_poses(tmp_path, "re10k.txt", elsewhere(walk)).rename(tmp_path / "re10k/0a1b.txt")
    project, _ = follow_recipe(tmp_path, monkeypatch)
    recall, freeze = (pooled(project, method, "re10k") for method in ("recall", "freeze"))
    assert float(recall["back_ssim"]) > float(freeze["back_ssim"]) + 0.1 and float(recall["aligned_ssim"]) > 0.9
    assert float(recall["rot_err"]) < 3 and float(freeze["rot_err"]) > 15
    result = json.loads((project.out / "res_re10k_freeze/0a1b/metrics.json").read_text())
    assert result["per_frame"]["reference_frame"] == [*range(16), *range(14, -1, -1)]
    assert float(freeze["out_ssim"]) == pytest.approx(float(freeze["back_ssim"]), abs=0.01)


@pytest.mark.slow
def test_the_realestate10k_recipe_on_real_walks(tmp_path, monkeypatch, real_data):
    (tmp_path / "re10k").symlink_to(real_data / "realestate10k-walks")
    project, ran = follow_recipe(tmp_path, monkeypatch)
    assert "6 passed" in ran
    recall, freeze = (pooled(project, method, "re10k") for method in ("recall", "freeze"))
    assert all(0 < float(row[column]) <= 1 for row in (recall, freeze) for column in ("back_ssim", "aligned_ssim"))
    # The walks' own mean rotations from frame 0 are 16.1°, 2.2° and 25.2°.
    assert float(recall["rot_err"]) < 5 and float(freeze["rot_err"]) == pytest.approx(14, abs=1.5)
