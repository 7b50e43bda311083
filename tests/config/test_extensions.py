"""A user's own metrics, profiles, tasks, datasets and benchmark files."""

import json
import sys

import numpy as np
import pytest
from PIL import Image
from skimage.metrics import structural_similarity

import memtax
from memtax.config import read_config
from memtax.core.camera import yaw_poses
from memtax.core.errors import MemtaxError
from memtax.media.read import count_frames, read_frames
from memtax.run.context import Context
from memtax.run.finish.gates import Gates
from tests.support.project import MAE, TOY, clip, picture
from tests.support.rooms import SmallProject

CUSTOM = {"custom_metrics": {"mae": {"function": "mine.py:mae", "better": "lower"}}, "metrics": ["ssim", "mae"]}


@pytest.fixture
def project(tmp_path):
    return SmallProject(tmp_path)


@pytest.mark.slow
def test_a_custom_metric_shows_wherever_ssim_does(project):
    (project.folder / "mine.py").write_text("from helper import mae")
    (project.folder / "helper.py").write_text(MAE)
    (project.folder / "weights.pt").write_text("forget")
    methods = {"toy": TOY, "worse": TOY | {"options": {"checkpoint": "weights.pt"}}}
    project.configure(**CUSTOM, methods=methods, threshold=[{"max_mae": 12}])
    ran = project.run("--memtax-save-baseline=saved.json", status=1)
    mae = project.metrics()["mae"]
    assert list(ran.failures()) == ["mean[casm-worse-all]"] and "is above the maximum 12" in ran
    assert project.metrics()["per_frame"]["mae"] == [mae] and 0 < mae < 12
    assert float(project.summary(name="per_sample.csv")[0]["mae"]) == mae
    assert float(project.summary()[0]["mae"]) == pytest.approx((mae + project.metrics("OV_s1")["mae"]) / 2)
    assert float(ran.cases()["test_case[toy-OV_s0]"].find(".//property[@name='mae']").get("value")) == mae
    saved = json.loads((project.folder / "saved.json").read_text())
    assert saved["scores"]["casm/toy"]["OV_s0"]["mae"] == round(mae, 6)
    [effect] = [one for one in memtax.compare(project.out, reference="worse")[0].effects[:2] if one.metric == "mae"]
    assert effect.wins == 2 and effect.net.value > 30

    saved["scores"]["casm/toy"]["OV_s0"]["mae"] = mae * 0.9
    (project.folder / "saved.json").write_text(json.dumps(saved))
    assert f"mae {mae:.6f} is above" in project.run("-k", "toy", "--memtax-baseline=saved.json", status=1)

    (project.folder / "helper.py").write_text(
        "def mae(frame, truth):\n"
        "    if abs(frame.astype(int) - truth).mean() > 30: return float('nan')\n"
        f"    return 1 / int(truth[0, 0, 0] != {picture(1)[0, 0, 0]})\n"
    )
    ran = project.run(status=1)
    failures = ran.failures()
    assert "mae is nan at frame 161" in failures["test_case[worse-OV_s0]"]
    assert "mae failed at frame 161" in failures["test_case[toy-OV_s1]"] and "ZeroDivisionError" in ran
    assert "metric mae changed" in ran and project.metrics()["mae"] == 1
    assert len(project.events("start")) == 4


def test_a_custom_metric_that_does_not_import_stops_the_run_before_it_generates(project):
    (project.folder / "mine.py").write_text("def mea(frame, truth): ...")
    project.configure(**CUSTOM)
    assert "has no function 'mae'. Did you mean 'mea'?" in project.run(status=4)
    assert project.events() == []


def test_a_profile_rescores_and_generates_nothing(project):
    project.run()
    profile = {"size": [80, 60], "filter": "lanczos", "ssim": "grey-gaussian"}
    project.configure(profile="paper", profiles={"paper": profile})
    assert "0 generated, 2 scored" in project.run()
    last, first = (
        np.asarray(Image.fromarray(frame).resize((80, 60), Image.LANCZOS).convert("L"))
        for frame in (list(read_frames(project.sample() / "video.mp4"))[-1], picture(0))
    )
    wang = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}
    assert project.metrics()["ssim"] == pytest.approx(structural_similarity(last, first, **wang), abs=1e-9)


@pytest.mark.slow
def test_tasks_and_datasets_are_suites_of_their_own(project):
    project.run()
    before = {path: path.read_bytes() for path in project.out.glob("res_casm_test_toy/**/*.*")}
    np.save(project.folder / "lap.npy", yaw_poses(np.linspace(0, 400, 41)))
    np.save(project.folder / "pan.npy", yaw_poses(np.linspace(0, 20, 12)))
    clip(project.folder / "clips/a b.mp4", 12)
    line = {"video": "clips/a b.mp4", "prompt": "A kitchen", "poses": "pan.npy", "hfov": 60}
    (project.folder / "clips.jsonl").write_text(json.dumps(line))
    for sample in ("OV_s0", "OV_s1"):
        clip(project.folder / f"made/{sample}.mp4", 162)
    project.configure(
        tasks={"wide": {"yaw": [0, 90, 180, 90, 0]}, "lap": {"poses": "lap.npy"}},
        datasets={"kitchens": {"clips": "clips.jsonl", "frames": 20}},
        methods={"toy": TOY, "made": {"videos": "made"}},
        threshold=[{"suite": "wide", "min_psnr": 10}, {"mode": "kitchens", "scope": "case", "min_ssim": 0.99}],
    )
    findings = memtax.doctor(project.folder / "memtax.toml")
    assert {("ok", "wide"), ("ok", "lap"), ("ok", "kitchens")} <= {(one.level, one.topic) for one in findings}

    assert list(project.run("-k", "wide", "--memtax-shard=1/2").cases()) == [
        "test_case[toy-OV_s0]",
        "mean[wide-toy-all]",
    ]
    ran = project.run("-m", "wide or lap or kitchens", "--strict-markers", status=1)
    assert list(ran.failures()) == ["test_case[toy-a b]"] and "5 passed" in ran
    assert count_frames(project.out / "res_wide_toy/OV_s1/video.mp4") == 324
    assert json.loads((project.out / "res_lap_toy/OV_s0/metrics.json").read_text())["per_frame"]["frame"] == [36]
    assert [row["frames"] for row in project.summary("res_kitchens_toy", "per_sample.csv")] == ["20"]
    assert not list(project.out.glob("res_*_made"))
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"tasks": {"away": {"yaw": [0, 90]}}}, "come back to it"),
        ({"tasks": {"spinn": {}}}, "Did you mean 'spin'"),
        ({"tasks": {"a": {"yaw": [0, 9, 0]}}}, "is taken"),
        ({"tasks": {"my-turn": {"yaw": [0, 9, 0]}}}, "becomes a marker"),
        ({"tasks": {"x": {"poses": "lost.npy"}}}, "lost.npy: no such file"),
        ({"tasks": {"x": {"yaw": [0, 9, 0]}}, "datasets": {"X": {"clips": "c"}}}, "is taken"),
        ({"datasets": {"x": {"clips": "samples.jsonl", "context": 2}}}, "has lines with an .image."),
        ({"custom_metrics": {"frames": {"function": "a.py:f", "better": "lower"}}}, "have a use for the name"),
        ({"custom_metrics": {"m": {"function": "a.py", "better": "lower"}}}, "file.py:function"),
        ({"threshold": [{"min_sim": 1}]}, "Did you mean 'min_ssim'"),
        ({"tolerance": {"case": {"sim": 1}}}, "Did you mean 'ssim'"),
        ({"profiles": {"memtax": {}}}, "is built in"),
        ({"seed": 1, "seeds": [1, 2]}, "takes the place of `seed`"),
        ({"seeds": [1, 1]}, "given twice"),
        ({"methods": {"forget": {"sweep": {"context": [0, 1]}}}}, "context"),
        ({"methods": {"m": {"command": "python infer.py"}}}, "no shell runs it"),
        (
            {"tasks": {"x": {"yaw": [0, 9, 0]}, "x_y": {"yaw": [0, 9, 0]}}, "methods": {"z": TOY, "y_z": TOY}},
            "would share a folder",
        ),
    ],
)
def test_a_mistake_names_its_fix(project, keys, words):
    project.configure(**keys)
    file = project.folder / "memtax.toml"
    with pytest.raises(MemtaxError, match=words):
        Gates(Context(file, read_config(file), print), None)


def test_a_third_file_in_benchmarks_works(project):
    (project.folder / "benchmarks/test_size.py").write_text(
        "import pytest\n"
        "def test_size(case, gpu):\n"
        "    assert case.generate(gpu).stat().st_size < 10\n"
        "@pytest.mark.parametrize('case', [1])\n"
        "def test_own(case):\n"
        "    assert case == 1\n"
    )
    ran = project.run(status=1)
    assert set(ran.failures()) == {"test_size[casm-toy-OV_s0]", "test_size[casm-toy-OV_s1]"}
    assert len(project.events("start")) == 2 and project.summary()[0]["scored"] == "2"
    assert "1 passed" in project.finish(project.spawn([sys.executable, "-m", "pytest", "."]))
