"""The whole demo, as on a machine that cannot get the LPIPS weights, and from an installed memtax."""

import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path
from statistics import fmean

import pytest

import memtax
from memtax.analysis.forgetting import forgetting_curves
from memtax.core.protocol import TASKS
from memtax.store.layout import read_method
from tests.support.project import ROOT, Project, clean_environment

NO_DOWNLOAD = (
    "import memtax.metrics.lpips.weights as w\nw.ALEXNET_URL = Path('gone/alexnet-00.pth').absolute().as_uri()\n"
)
SUITES = ("casm_test", "memobench", "spin")
METHODS = ("forget", "freeze", "recall")

pytestmark = pytest.mark.slow


def offline_demo(folder):
    project = Project(folder)
    (project.folder / "memtax.toml").unlink()
    with (project.folder / "conftest.py").open("a") as file:
        file.write(NO_DOWNLOAD)
    project.offline = {"MEMTAX_ALEXNET": None, "TORCH_HOME": str(project.folder / "torch"), "CI": "true"}
    # As in an activated environment. In another, the last lines are as wide as the path of this checkout makes them.
    project.offline["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    project.out /= "demo"
    return project


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    project = offline_demo(tmp_path_factory.mktemp("demo"))
    project.ran = project.run("-n", "2", **project.offline)
    return project


def test_it_passes_its_gates_without_lpips_and_says_so(demo):
    assert "WARNING: LPIPS is not measured" in demo.ran
    [note] = [note for note in memtax.paper_table(demo.out).notes if "AlexNet" in note]
    assert note.startswith("LPIPS was not measured: AlexNet's weights could not be downloaded")
    assert "skipped" not in demo.ran
    assert len([name for name in demo.ran.cases() if name.startswith("test_case")]) == 30
    assert {"mean[casm-recall-all]", "mean[spin-recall-all]", "mean[spin-freeze-all]"} <= set(demo.ran.cases())


def test_it_ends_on_one_screen_with_an_established_winner_and_stores_little(demo):
    closing = demo.ran.text.partition(" memtax ==")[2].splitlines()[1:]
    # The rules and the line of JUnit's path are pytest's, and as wide as this terminal.
    own = [line for line in closing if not line.startswith(("=", "-"))]
    assert len(closing) < 30 and max(map(len, own)) <= 120
    assert [line.split()[:3] for line in own[1:4]] == [
        ["casm", "1", "recall"],
        ["casm", "2", "forget"],
        ["casm", "-", "freeze†"],
    ]
    for words in ("recall remembers best", "That is outside the noise", "freeze is not ranked", "Next: `"):
        assert sum(words in line for line in own) == 1, words
    assert "backwards" not in demo.ran
    assert sum(path.stat().st_size for path in demo.out.rglob("*") if path.is_file()) < 200e6


def test_it_writes_the_result_layout(demo):
    folders = sorted(path.name for path in demo.out.iterdir() if path.name != ".memtax")
    assert folders == [f"res_{suite}_{method}" for suite in SUITES for method in METHODS]
    for folder in (name for name in folders if "casm" in name or "memobench" in name):
        casm = "casm" in folder
        samples, summary = demo.summary(folder, "per_sample.csv"), demo.summary(folder)
        assert list(samples[0])[:6] == ["sample", "mode", "start_frame", "psnr", "ssim", "lpips"]
        assert casm or list(samples[0])[6:8] == ["hfov", "hfov_group"]
        assert list(summary[0])[:7] == ["group", "scored", "expected", "psnr", "ssim", "lpips", "one_minus_lpips"]
        assert [row["group"] for row in summary] == (["all", "A", "OV", "D"] if casm else ["all", "synthetic", "real"])

        results = [json.loads(path.read_text()) for path in (demo.out / folder).glob("*/metrics.json")]
        assert len(results) == int(summary[0]["scored"]) == int(summary[0]["expected"]) == (7 if casm else 2)
        for result in results:
            assert (demo.out / folder / result["sample"] / "video.mp4").is_file()
            assert result["sample"].startswith(f"{result['mode']}_") == casm
            assert (result["format_version"], result["frames"]) == (4, TASKS[result["mode"]].frames)
            assert folder.endswith(result["method"]) and result["suite"] in folder and result["prompt"]
            assert result["lpips"] is None
            if result["mode"] == "D":
                assert result["sample"] == f"D_{result['scene']}_start{result['start_frame']}"
            if not casm:
                assert 5 < result["hfov"] < 170
                assert list(result["phases"]) == ["visible", "disappeared", "reappear"]
        for metric in ("psnr", "ssim"):
            assert float(summary[0][metric]) == pytest.approx(fmean(result[metric] for result in results), abs=1e-12)
        assert summary[0]["lpips"] == summary[0]["one_minus_lpips"] == ""


def test_recall_beats_forget_and_freeze_wins_with_a_flag(demo):
    forget, freeze, recall = (demo.summary(f"res_casm_test_{method}", "per_sample.csv") for method in METHODS)
    closures = [rows for rows in zip(forget, freeze, recall, strict=True) if rows[0]["mode"] != "D"]
    assert len(closures) == 6
    for forgot, froze, recalled in closures:
        for metric, margin in {"psnr": 10, "ssim": 0.2}.items():
            assert float(forgot[metric]) + margin < float(recalled[metric]) <= float(froze[metric])
        assert froze["camera_flag"] == "frozen"
    for row in (row for suite in SUITES for row in demo.summary(f"res_{suite}_recall", "per_sample.csv")):
        assert not row["camera_flag"]
        assert float(row["peak_turn_deg"]) == pytest.approx(float(row["commanded_turn_deg"]), rel=0.1)


def assert_recall_alone_remembers(project, suite):
    forget, freeze, recall = (float(project.summary(f"res_{suite}_{name}")[0]["revisit_gain"]) for name in METHODS)
    assert recall >= 0.9 and max(forget, freeze) <= 0.2


@pytest.mark.parametrize("suite", ["casm_test", "spin"])
def test_recall_is_first_by_gain(demo, suite):
    assert_recall_alone_remembers(demo, suite)


def test_with_linger_added_recall_alone_has_a_curve_to_keep(tmp_path):
    demo = offline_demo(tmp_path)
    with (demo.folder / "fixtures/demo.toml").open("a") as file:
        file.write("\n[tasks.linger]\n")
    demo.run("-n", "2", "-k", "linger", **demo.offline)
    assert_recall_alone_remembers(demo, "linger")
    assert all(float(row["revisit_gain"]) >= 0.9 for row in demo.summary("res_linger_recall", "per_sample.csv"))
    kept, none = "still remembers after 357 frames, the longest absence tested", "shows no memory to lose"
    for method, summary in zip(METHODS, (none, none, kept), strict=True):
        curves = forgetting_curves(read_method(demo.out / f"res_linger_{method}"))
        assert [(len(curve.points), curve.summary) for curve in curves] == [(4, summary)] * 2


def test_one_process_gives_the_same_scores_and_feeds_the_benchmark_fixture(demo):
    shutil.copytree(demo.out / ".memtax/demo-data", demo.folder / "serial/.memtax/demo-data")
    options = ["-n", "0", "--memtax-out=serial", "--benchmark-json=times.json", "--memtax-method=recall"]
    demo.run(
        *options, "-k", "(casm and OV_) or (memobench and real)", "--junitxml=serial.xml", **demo.offline | {"CI": None}
    )
    expected, found = demo.csvs("results/demo"), demo.csvs("serial")
    for suite, mode in (("casm_test", "OV"), ("memobench", "real")):
        name = f"res_{suite}_recall/per_sample.csv"
        assert found[name] == [row for row in expected[name] if row["mode"] == mode]
    timings = {
        entry["name"]: entry["stats"] for entry in json.loads((demo.folder / "times.json").read_text())["benchmarks"]
    }
    assert len(timings) == 4
    for path in demo.folder.glob("serial/res_*/*/metrics.json"):
        timing = timings[f"test_case[recall-{path.parent.name}]"]
        assert timing["rounds"] == 1
        assert timing["mean"] >= json.loads(path.read_text())["timings"]["generate_s"] > 0


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_memtax_sets_a_project_up(demo, tmp_path, source):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")

    def run(*command, cwd=tmp_path):
        ran = subprocess.run(command, cwd=cwd, env=clean_environment(**demo.offline), capture_output=True, text=True)
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return ran.stdout

    # The new environment borrows this one's libraries, but not its editable memtax.
    venv.create(tmp_path / "env", symlinks=True)
    packages = next((tmp_path / "env").glob("lib/python*/site-packages"))
    (packages / "libraries.pth").write_text("\n".join(path for path in sys.path if path.endswith("-packages")))
    python, target = tmp_path / "env/bin/python", f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT)
        target = next(tmp_path.glob("memtax-*.whl"))
    run(python, "-m", "pip", "install", "--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed", target)
    assert run(python, "-c", "import memtax; print(memtax.__file__)").startswith(str(packages))

    run(tmp_path / "env/bin/memtax", "init", "work")
    with (tmp_path / "work/conftest.py").open("a") as file:
        file.write(NO_DOWNLOAD)
    shutil.copytree(demo.out / ".memtax/demo-data", tmp_path / "work/results/demo/.memtax/demo-data")
    assert "3 generated" in run(
        python,
        "-m",
        "pytest",
        "benchmarks",
        "-k",
        "recall and casm and OV_",
        "--memtax-shard=1/1",
        cwd=tmp_path / "work",
    )
