"""One model, by every way in."""

import json
import random
import sys

import numpy as np
import pytest
import torch
from PIL import Image

import memtax
from memtax.core.camera import yaw_poses
from memtax.core.errors import MemtaxError
from memtax.core.protocol import TASKS
from memtax.media.write import write_video
from tests.support.project import clip, picture

MODEL = """
import numpy as np

def generate(image, poses, seed):
    noise = np.random.default_rng(seed).integers(0, 40, image.shape, np.uint8)
    return np.stack([np.roll(image, round(20 * pose[0, 2]), axis=1) // 2 + noise for pose in poses])

class Model:
    def __init__(self, device): ...
    def rollout(self, request):
        yield generate(request.first_frame, request.camera_to_world, request.seed)
"""
SCRIPT = """
import sys, numpy as np
from pathlib import Path
from PIL import Image
from memtax.media.write import write_video
from model import generate

image, poses, seed, out = sys.argv[1:]
write_video(Path(out), [generate(np.array(Image.open(image)), np.load(poses), int(seed))], fps=16, lossless=True)
"""


@pytest.fixture
def model(project):
    """Its config has OV samples and a clip, and stores videos without loss."""
    (project.folder / "model.py").write_text(MODEL)
    clip(project.folder / "pan.mp4", 12)
    np.save(project.folder / "pan.npy", yaw_poses(np.linspace(0, 20, 12)))
    (project.folder / "clips.jsonl").write_text('{"video": "pan.mp4", "prompt": "p", "poses": "pan.npy", "hfov": 60}')
    project.keys = {"lossless": True, "datasets": {"own": {"clips": "clips.jsonl", "frames": 10}}}
    project.configure(methods={}, **project.keys)
    exec(MODEL, namespace := {})
    return namespace["Model"]("cpu")


@pytest.mark.slow
def test_a_class_a_command_an_export_and_evaluate_give_the_same_scores(project, model):
    (project.folder / "infer.py").write_text(SCRIPT)
    assert "Exported 3 samples" in project.memtax("export", "out there")
    root = project.folder / "out there"
    for line in map(json.loads, (root / "index.jsonl").read_text().splitlines()):
        image, poses = np.array(Image.open(root / line["image"])), np.load(root / line["poses"])
        rows = np.loadtxt(root / line["realestate10k"], skiprows=1)
        assert np.allclose(np.load(root / line["world_to_camera"]) @ poses, np.eye(4))
        assert np.allclose(rows[:, 7:].reshape(-1, 3, 4) @ poses, np.eye(4)[:3], atol=1e-8)
        assert np.degrees(2 * np.arctan(0.5 / rows[:, 1])) == pytest.approx(line["hfov"])
        assert [path.name for path in (root / line["folder"]).glob("*.png")] == ["input.png"]
        request = memtax.Request(image, line["prompt"], poses, None, line["seed"])
        write_video(root / line["out"], model.rollout(request), fps=16, lossless=True)

    methods = {
        "as_class": {"adapter": "model.py:Model", "gpus": 0},
        "as_command": {"command": [sys.executable, "infer.py", "{image}", "{poses}", "{seed}", "{out}"], "gpus": 0},
        "exported": {"videos": "out there"},
    }
    project.configure(methods=methods, **project.keys)
    project.run()
    before = sorted(project.out.glob("res_*/**/*"))
    frame = memtax.evaluate(model, project.folder / "memtax.toml").to_pandas()
    assert list(frame["sample"]) == ["OV_s0", "OV_s1", "pan"] and sorted(project.out.glob("res_*/**/*")) == before
    for name in methods:
        rows = [
            row for suite in ("casm_test", "own") for row in project.summary(f"res_{suite}_{name}", "per_sample.csv")
        ]
        assert [[float(row["psnr"]), float(row["ssim"])] for row in rows] == frame[["psnr", "ssim"]].values.tolist()

    Image.fromarray(picture(9)).save(project.folder / "s1.png")
    assert "its video was made from another input.png" in project.memtax("export", "out there", "-m", "OV", status=1)


def test_evaluate_leaves_the_caller_as_it_was(project, model):
    def state():
        generators = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
        return generators, torch.get_num_threads(), torch.is_grad_enabled()

    def rollout(request):
        yield torch.rand(request.num_frames + 3, 3, 16, 24) * np.random.random() * random.random()

    def run(**keywords):
        return memtax.evaluate(rollout, project.folder / "memtax.toml", tasks="OV", limit=1, **keywords)

    before = state()
    first = run(output_range=(0, 1), trim_tail=True, videos=project.folder / "kept")
    assert state() == before
    torch.manual_seed(1)
    assert [(result.sample, result.trimmed_frames) for result in first.results] == [("OV_s0", 3)]
    assert run(output_range=(0, 1), trim_tail=True).results[0].ssim == first.summary()["ssim"][0]
    assert run(output_range=(0, 1), trim_tail=True, seed=1).results[0].ssim != first.results[0].ssim
    for keywords, words in [
        ({}, r"output_range=\(0, 1\)"),
        ({"output_range": (0, 1)}, "trim_tail"),
        ({"samples": "OV_s7"}, "has no sample 'OV_s7'"),
        ({"videos": project.folder / "kept"}, "no video is overwritten"),
    ]:
        with pytest.raises(MemtaxError, match=words):
            run(**keywords)


def test_evaluate_has_the_suites_counts_takes_one_metric_and_prints_small(project, model):
    lines = [{"video": f"{name}.mp4", "prompt": "p", "poses": "pan.npy", "hfov": 60} for name in ("pan", "a", "b", "c")]
    (project.folder / "clips.jsonl").write_text("\n".join(map(json.dumps, lines)))
    project.configure(methods={"freeze": {}}, data={}, **project.keys)
    project.run()
    found = memtax.evaluate(model, project.folder / "memtax.toml", metrics="psnr")
    counts = ["scored", "expected", "absent"]
    assert found.summary()[counts].iloc[0].tolist() == [1, 1, 3]
    assert [project.summary("res_own_freeze")[0][name] for name in counts] == ["1", "1", "3"]
    head, row = map(str.split, repr(found).splitlines())
    assert head == ["suite", "group", *counts, "psnr"]
    assert row == ["own", "all", "1", "1", "3", f"{found.results[0].psnr:.3f}"]
    assert f"<td>{row[-1]}</td>" in found._repr_html_()


def test_evaluate_measures_a_metric_of_the_whole_suite(project, model):
    (project.folder / "mine.py").write_text("def count(videos, truths):\n    return len(videos) + 0.5\n")
    custom = {"count": {"function": "mine.py:count", "better": "higher", "scope": "suite"}}
    project.configure(methods={}, custom_metrics=custom)
    found = memtax.evaluate(model, project.folder / "memtax.toml", metrics=["psnr", "count"])
    assert found.summary()["count"][0] == 2.5 and "2.500" in repr(found)


def test_poses_that_do_not_fit_their_clip_reach_neither_evaluate_nor_an_export(project, model):
    np.save(project.folder / "pan.npy", yaw_poses(np.linspace(0, 20, 40)))
    with pytest.raises(MemtaxError, match="40 poses"):
        memtax.evaluate(lambda request: pytest.fail("a rollout began"), project.folder / "memtax.toml")
    assert "40 poses" in project.memtax("export", "there", status=1)
    assert not (project.folder / "there/own").exists()


def test_evaluate_gives_keys_and_drops_the_padding(project, model):
    def rollout(request):
        assert (request.num_frames, len(request.keys)) == (165, 41)
        return model.rollout(request)

    settings = {"tasks": "OV", "limit": 1, "length": "4k+1", "pose_every": 4}
    [result] = memtax.evaluate(rollout, project.folder / "memtax.toml", keys={"turn": 3}, **settings).results
    assert (result.frames, result.trimmed_frames) == (162, 3)
    with pytest.raises(MemtaxError, match=r"keys: unknown key 'tern'. Did you mean 'turn'"):
        memtax.evaluate(rollout, project.folder / "memtax.toml", keys={"tern": 3}, **settings)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("README.md", "# My paper"),
        ("index.jsonl", '{"folder": "mine"}'),
        ("index.jsonl", "[1, 2"),
        ("casm/OV_s0/prompt.txt", "my own prompt"),
    ],
)
def test_export_replaces_no_file_of_the_users(project, name, text):
    file = project.folder / "there" / name
    file.parent.mkdir(parents=True)
    file.write_text(text)
    assert f"{name} was not written by `memtax export`" in project.memtax("export", "there", status=1)
    assert file.read_text() == text


def test_exporting_again_keeps_what_the_user_added(project):
    readme, index = project.folder / "there/README.md", project.folder / "there/index.jsonl"
    project.memtax("export", "there", "--", "--memtax-sample=OV_s0")
    readme.write_text(notes := readme.read_text() + "My notes.")
    index.write_text(json.dumps(json.loads(index.read_text()) | {"job": 7}))
    project.configure({"length": "4k+1", "pose_every": 4, "keys": {"turn": 3}})
    project.memtax("export", "there")
    lines = list(map(json.loads, index.read_text().splitlines()))
    assert readme.read_text() == notes and [line.get("job") for line in lines] == [7, None]
    assert np.array_equal(np.load(project.folder / "there" / lines[1]["poses"]), TASKS["OV"].poses)


def test_score_takes_frames_in_memory(tmp_path):
    video, truth = (np.stack([picture(seed + index) for index in range(8)]) for seed in (0, 4))
    for name, frames in (("video", video), ("truth", truth)):
        write_video(tmp_path / f"{name}.mp4", [frames], fps=16, lossless=True)
    expected = memtax.score(tmp_path / "video.mp4", tmp_path / "truth.mp4", metrics=["ssim"]).ssim
    floats = torch.from_numpy(video).permute(0, 3, 1, 2) / 127.5 - 1
    for given in (video, floats, list(video), [Image.fromarray(frame) for frame in video]):
        for reference in (truth, tmp_path / "truth.mp4"):
            assert memtax.score(given, reference=reference, metrics=["ssim"], output_range=(-1, 1)).ssim == expected
    good, bad, path = memtax.score([video, floats, tmp_path / "video.mp4"], list(truth), metrics=["ssim"])
    assert (good.ssim, good.video, path.video.name) == (expected, None, "video.mp4")
    assert str(bad).startswith("video 1: ") and "output_range=" in str(bad)
    closed = memtax.score(video, Image.fromarray(video[-1]), closure=True, metrics=["psnr"], camera=True)
    assert (closed.psnr, closed.camera is None) == (100, False)
