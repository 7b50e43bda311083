"""Choosing cases, and what a run says when there are none."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from memtax.core.camera import yaw_poses
from memtax.core.errors import ConfigError
from memtax.run.spec.shards import parse_shard
from tests.support.project import TOY, clean_environment, clip, picture


def selected(project, *arguments):
    project.run("--collect-only", "--memtax-list=cases.json", *arguments)
    return json.loads((project.folder / "cases.json").read_text())


def test_selectors_and_markers_are_exact_where_k_is_not(project):
    with (project.folder / "samples.jsonl").open("a") as file:
        file.write('\n{"mode": "A", "id": "A_s1"}\n{"mode": "OV", "id": "OV_s10"}')
    project.configure(methods={"toy_v2": TOY, "toy": TOY})
    assert len(selected(project, "-k", "casm and toy and s1")) == 6
    assert selected(project, "--memtax-method=toy", "--memtax-sample=OV_s1") == ["casm/toy/OV_s1"]
    assert selected(project, "-m", "casm and A") == ["casm/toy/A_s1", "casm/toy_v2/A_s1"]
    assert selected(project, "--memtax-task=a", "--memtax-method=toy_v2,toy") == ["casm/toy/A_s1", "casm/toy_v2/A_s1"]
    assert "Did you mean 'toy_v2'?" in project.run("--memtax-method=toy_v3", status=4)


def test_an_unconfigured_baseline_says_what_to_set(project):
    (project.folder / "memtax.toml").unlink()
    ran = project.run("-k", "casm and worldkv", "-n", "4", status=4)
    for words in (
        "worldkv: not configured",
        str(project.folder / "memtax.toml"),
        "casm_samples =",
        "[methods.worldkv]",
    ):
        assert words in ran
    assert len(ran.text.strip().splitlines()) <= 10
    assert not project.out.exists()


def test_an_empty_selection_says_why(project):
    ran = project.run("-k", "memobench and toyy", "-n1", status=5)
    assert "To run memobench, add under [data]" in ran
    assert "'toyy' matches no case. Did you mean 'toy'?" in ran


def test_missing_or_broken_lpips_weights_stop_the_run_before_any_generation(project):
    project.configure(metrics=["ssim", "lpips"])
    with (project.folder / "conftest.py").open("a") as file:
        file.write(
            "import memtax.metrics.lpips.weights as w\n"
            "w.ALEXNET_URL = Path('gone/alexnet-00.pth').absolute().as_uri()\n"
        )
    for weights in (None, "s0.png"):
        ran = project.run("-n2", status=4, MEMTAX_ALEXNET=weights, TORCH_HOME=str(project.folder / "torch"))
        assert "MEMTAX_ALEXNET" in ran
        assert 'metrics = ["psnr", "ssim"]' in ran
    assert not project.events()


def test_a_bad_sample_is_refused_before_any_model_loads(project):
    (project.folder / "s0.png").write_text("not a picture")
    (project.folder / "s1.png").unlink()
    failures = project.run(status=1).failures()
    assert "s0.png" in failures["test_case[toy-OV_s0]"]
    assert "s1.png: no such image" in failures["test_case[toy-OV_s1]"]
    assert not project.events()


def test_collection_and_help_import_no_heavy_library(project):
    heavy = "[name for name in ('torch', 'pandas', 'numba', 'scipy', 'cv2') if name in sys.modules]"
    with (project.folder / "conftest.py").open("a") as file:
        file.write(f"import sys\ndef pytest_terminal_summary(): print('loaded', {heavy})\n")
    project.configure(methods={"worldkv": {"repo": "r", "options": {"checkpoint": "c"}}, "toy": TOY})
    assert "loaded []" in project.finish(project.start("--collect-only"))
    code = f"import sys, memtax.cli; print({heavy}, 'numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[] False"


def test_the_plugin_stays_out_of_other_runs(project):
    (project.folder / "test_own.py").write_text(
        "import sys\ndef test_own(): assert not {'memtax.config', 'numpy'} & set(sys.modules)\n"
    )
    command = [sys.executable, "-m", "pytest", ".", "--memtax-out=unused"]
    ran = subprocess.run(command, cwd=project.folder, env=clean_environment(), capture_output=True, text=True)
    assert " 1 passed in" in ran.stdout
    assert "memtax:" not in ran.stdout


@pytest.mark.parametrize("text", ["0/3", "4/3", "3", "a/b", "1/0", "-1/2"])
def test_a_bad_shard_is_refused(text):
    with pytest.raises(ConfigError, match="from 1 to N"):
        parse_shard(text)


def test_bad_poses_or_ground_truth_cost_no_gpu_time(project):
    poses = {number: yaw_poses(range(12)) for number in (1, 2, 3)}
    poses[1][5, 0, 3] = np.nan
    for number in poses:
        folder = project.folder / f"data/Real/00{number}"
        clip(folder / f"00{number}.mp4", 12)
        (folder / "FRAMES").mkdir()
        Image.fromarray(picture(0)).save(folder / "FRAMES/frame_0001.jpg")
        (folder / "raw").mkdir()
        np.savez(folder / f"raw/00{number}_mapanything.npz", cam_c2w=poses[number], intrinsic=[60, 60, 32, 24])
    os.truncate(project.folder / "data/Real/002/002.mp4", 3000)
    (project.folder / "data/real_metadata.csv").write_text("video_id,prompt\n1,one\n2,two\n3,three\n")
    project.configure(data={"memobench": "data"})
    failures = project.run(status=1).failures()
    assert "001_mapanything.npz" in failures["test_case[toy-001]"]
    assert "002.mp4" in failures["test_case[toy-002]"]
    assert [event["prompt"] for event in project.events("start")] == ["three"]
    assert project.summary("res_memobench_toy", "per_sample.csv")[0]["hfov_group"] == "56"


def test_a_limit_and_the_grouping_by_method_survive_pytest_randomly(project, tmp_path):
    """It is not among the tests' dependencies, since it would shuffle them too."""
    if not (installed := os.environ.get("MEMTAX_PYTEST_RANDOMLY")):
        pytest.skip("needs MEMTAX_PYTEST_RANDOMLY: a folder from `pip install --no-deps --target DIR pytest-randomly`")
    project.samples(8)
    project.configure(methods=dict.fromkeys("abc", TOY))
    shutil.copytree(installed, project.folder, dirs_exist_ok=True)
    orders = [selected(project, "--memtax-limit=3", f"--randomly-seed={seed}") for seed in (1, 2, 3)]
    for order in orders:
        assert sorted(order) == [f"casm/{method}/OV_s{index}" for method in "abc" for index in range(3)]
        assert [name.split("/")[1] for name in order] == list("aaabbbccc")
    assert len(set(map(tuple, orders))) > 1


def test_failed_first_keeps_each_methods_cases_together(project):
    project.configure(methods=dict.fromkeys("ab", TOY))
    (project.folder / "s1.png").unlink()
    project.run("-k", "s1", status=1)
    assert selected(project, "--ff") == ["casm/a/OV_s1", "casm/a/OV_s0", "casm/b/OV_s1", "casm/b/OV_s0"]
