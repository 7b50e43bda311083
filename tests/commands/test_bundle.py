"""`memtax bundle`: another folder, without the model, gives the same table."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

import memtax
from memtax.core.camera import yaw_poses
from memtax.datasets.demo import ensure_demo
from tests.support.oracles import save_folder
from tests.support.project import MAE, Project
from tests.support.rooms import HFOV, film, video

SECRET = "hunter2-hunter2"
MODEL = """
from pathlib import Path

from memtax.models.toys import Forget


class Mine(Forget):
    def __init__(self, device, checkpoint, api_key):
        super().__init__(device, context=int(Path(checkpoint).read_text()))
"""
METRICS = """
from pathlib import Path

from helper import mae


def scaled(frame, truth):
    return mae(frame, truth) * float(Path(__file__).with_name("scale.txt").read_text())


def count(videos, truths):
    return len(videos)
"""


def moved(project, tmp_path):
    """The bundle, in another folder, after the project is deleted. Also what the command said."""
    said = project.memtax("bundle", "release")
    elsewhere = (project.folder / "release").rename(tmp_path / "elsewhere")
    shutil.rmtree(project.folder)
    return Project.existing(elsewhere), said


def table(out):
    found = memtax.paper_table(out, intervals=True)
    return found.latex(), found.rows()


@pytest.mark.slow
def test_seeds_a_sweep_and_custom_metrics_give_the_same_table_without_the_model(project, tmp_path):
    files = {"mine.py": MODEL, "lab/metrics.py": METRICS, "lab/helper.py": MAE, "lab/scale.txt": "2"}
    files |= {f"runs/checkpoint-{step}": context for step, context in ((20, "1"), (60, "3"), (300, "9"))}
    for name, text in files.items():
        (project.folder / name).parent.mkdir(exist_ok=True)
        (project.folder / name).write_text(text)
    project.samples(1)
    Image.fromarray(film(yaw_poses([0]))[0]).save(project.folder / "s0.png")
    sweep = {"checkpoint": f"{project.folder}/runs/checkpoint-*"}
    mine = {"adapter": "mine.py:Mine", "sweep": sweep, "options": {"api_key": SECRET}, "gpus": 0}
    keyed = {"adapter": "recall", "keys": {"turn": 2.25}, "pose_every": 4, "size": [96, 54], "seed": 5}
    own = {
        "scaled": {"function": f"{project.folder}/lab/metrics.py:scaled", "better": "lower"},
        "count": {"function": "lab/metrics.py:count", "better": "higher", "scope": "suite"},
    }
    scoring = {"metrics": ["ssim", *own], "custom_metrics": own, "revisit_gain": True, "camera_check": True}
    project.configure(methods={"mine": mine, "keyed": keyed}, seeds=[42, 43], lossless=False, **scoring)
    project.run()
    before, csvs = table(project.out), project.csvs()
    bundle, _ = moved(project, tmp_path)

    contents = [path for path in bundle.folder.rglob("*") if path.is_file()]
    assert not [path for path in contents if path.suffix == ".log" or path.name in ("mine.py", "checkpoint-20")]
    assert not [path for path in contents for text in (SECRET, str(tmp_path)) if text.encode() in path.read_bytes()]
    assert (bundle.folder / "res_casm_test_mine_checkpoint_checkpoint-20/OV_s0/seed_43/video.mp4").is_file()
    assert "0 generated, 7 scored from existing videos" in bundle.run()
    assert table(bundle.out) == before and bundle.csvs() == csvs == bundle.csvs(".")
    assert "7 reused" in bundle.run()
    assert list(memtax.report(bundle.out, max_previews=0).parent.glob("charts/*sweep-mine-checkpoint.pdf"))


def test_own_clips_photos_poses_and_imported_videos_travel_whole(project, tmp_path):
    outside = project.folder / "outside"
    poses = yaw_poses(np.interp(range(17), [0, 8, 16], [0, 60, 0]))
    (outside / "clips").mkdir(parents=True)
    save_folder(outside / "clips/hall", film(poses))
    np.save(outside / "clips/hall.npy", poses)
    (outside / "clips/hall/notes.log").write_text("private")
    line = {"video": str(outside / "clips/hall"), "poses": "outside/clips/hall.npy", "hfov": HFOV, "prompt": "A hall."}
    (project.folder / "clips.jsonl").write_text(json.dumps(line | {"stride": 1}))
    (outside / "photos").mkdir()
    Image.fromarray(film(poses)[0]).save(outside / "photos/door.jpg")
    (outside / "photos/prompt.txt").write_text("A door.")
    video(outside / "theirs/rooms/hall.mp4", film(poses)[:, ::-1].copy())
    project.configure(
        data=None,
        datasets={"rooms": {"clips": "clips.jsonl"}},
        tasks={"look": {"images": "outside/photos", "poses": "outside/clips/hall.npy"}},
        methods={"recall": {}, "theirs": {"videos": "outside/theirs"}},
        profile="own",
        profiles={"own": {"size": "native"}},
        revisit_gain=True,
        camera_check=True,
    )
    project.run()
    before = table(project.out)
    bundle, said = moved(project, tmp_path)
    assert "Not in it" not in said and not list(bundle.folder.rglob("*.log"))
    bundle.run()
    assert table(bundle.out) == before


@pytest.mark.slow
def test_the_ground_truth_of_the_papers_datasets_is_named_and_not_copied(project, tmp_path):
    data = ensure_demo(tmp_path / "datasets")
    lines = [{"mode": mode, "scene": "SummerSquare_0", "start_frame": 0} for mode in ("A", "D")]
    (project.folder / "samples.jsonl").write_text("\n".join(map(json.dumps, lines)))
    paths = {"casm": str(data.casm), "casm_samples": "samples.jsonl", "memobench": str(data.memobench)}
    small = {"profile": "small", "profiles": {"small": {"size": [64, 36]}}}
    project.configure(data=paths, methods={"forget": {"options": {"max_side": 64}}}, **small)
    project.run()
    before = table(project.out)
    bundle, said = moved(project, tmp_path)
    for text in (said.text, (bundle.folder / "README.md").read_text()):
        assert "ground truth of D_SummerSquare_0_start0" in text and "memtax download memobench" in text
    assert [path.name for path in bundle.folder.glob("data/**/*.png")] == ["0000.png"]

    assert "data/memobench: no such folder" in bundle.run(status=4)
    (bundle.folder / "data/memobench").symlink_to(data.memobench)
    [failure] = bundle.run(status=1).failures().values()
    assert "Run `memtax download casm`" in failure
    shutil.copytree(data.casm / "frames", bundle.folder / "data/casm/frames", dirs_exist_ok=True)
    bundle.run()
    assert table(bundle.out) == before


def test_a_sample_without_a_current_result_is_named_and_stays_missing(project, tmp_path):
    project.run()
    Image.new("RGB", (64, 48), "red").save(project.folder / "s1.png")
    bundle, said = moved(project, tmp_path)
    assert "casm/toy has no current result for OV_s1" in said
    assert list(bundle.run(status=1).failures()) == ["test_case[toy-OV_s1]"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f'api_key = "{SECRET}"', "holds a secret"),
        ("# Trained in {folder}/runs", "holds the absolute path"),
        ("# See /cluster/ada/notes.txt", "holds the absolute path /cluster/ada/notes.txt"),
    ],
)
@pytest.mark.slow
def test_a_file_that_would_leak_is_named_and_nothing_is_written(project, line, words):
    (project.folder / "own.py").write_text(f"{MAE}\n{line.format(folder=project.folder)}\n")
    project.configure(metrics=["mae"], custom_metrics={"mae": {"function": "own.py:mae", "better": "lower"}})
    project.run()
    ran = project.memtax("bundle", "sent/release", status=1)
    assert f"own.py {words}" in ran and SECRET not in ran and not list((project.folder / "sent").iterdir())


@pytest.mark.slow
def test_a_models_files_credentials_and_logs_stay_out_even_if_a_metric_watches_them(project):
    files = {"mine.py": MODEL, "model.ckpt": "2", "token.txt": "x", ".env": "A=1", "train.out": "", "own.py": MAE}
    (project.folder / "lab").mkdir()
    for name, text in (files | {"table.csv": "1,2"}).items():
        (project.folder / "lab" / name).write_text(text)
    options = {"checkpoint": "lab/model.ckpt", "api_key": SECRET}
    methods = {"mine": {"adapter": "lab/mine.py:Mine", "options": options, "gpus": 0}}
    own = {"function": "lab/own.py:mae", "better": "lower", "watch": ["lab"]}
    project.configure(methods=methods, metrics=["mae"], custom_metrics={"mae": own})
    project.run()
    assert "lab/mine.py, lab/model.ckpt, lab/token.txt, which" in project.memtax("bundle", "one")
    assert sorted(path.name for path in (project.folder / "one/lab").iterdir()) == ["own.py", "table.csv"]

    (project.folder / "lab/judge.yaml").write_text("api_key: 9f8e7d6c5b4a")
    project.run()
    assert "judge.yaml holds a secret" in project.memtax("bundle", "two", status=1)
    (project.folder / "lab/own.py").write_text(f"import mine\n{MAE}")
    project.run()
    assert "mine.py is the code of mine" in project.memtax("bundle", "two", status=1)


def test_an_option_that_is_only_named_like_a_secret_refuses_nothing(project):
    (project.folder / "mine.py").write_text(MODEL.replace("api_key", "cond_key"))
    (project.folder / "model.ckpt").write_text("2")
    options = {"checkpoint": "model.ckpt", "cond_key": "reference"}
    project.configure(methods={"mine": {"adapter": "mine.py:Mine", "options": options, "gpus": 0}})
    project.run()
    project.memtax("bundle", "release")
    assert "2 scored" in Project.existing(project.folder / "release").run("--memtax-out=results/second")


def test_it_replaces_nothing_and_needs_results(project):
    assert "Run `pytest benchmarks` first" in project.memtax("bundle", "release", status=1)
    project.run()
    assert "a bundle replaces nothing" in project.memtax("bundle", "benchmarks", status=1)
    assert "is in the results folder" in project.memtax("bundle", "results/release", status=1)
