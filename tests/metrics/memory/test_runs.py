"""Gains, phases and a new built-in metric, through real runs."""

import json
import shutil

import numpy as np
import pytest

import memtax
from memtax.analysis.forgetting import forgetting_curves
from memtax.config import read_config
from memtax.media.write import write_video
from memtax.run.context import Context
from memtax.run.status import status
from memtax.store.layout import read_method
from tests.support.datasets import workbook
from tests.support.project import ROOT, Project, clip, picture

GAINS = ("revisit_gain", "revisits", "aligned_psnr", "aligned_ssim", "aligned", "retraces")
BRIGHTNESS = """
from memtax.metrics.metric import Metric, Pairwise

class Brightness(Metric):
    name, title, better = "brightness", "Brightness error", "lower"

    def kernel(self, scoring):
        return Pairwise(lambda frame, truth: abs(frame.mean() - truth.mean()))
"""


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.samples(1)
    return project


def lacking(project):
    file = project.folder / "memtax.toml"
    context = Context(file, read_config(file))
    return [name for name, case in context.cases.items() if "gain_version" in status(case, context).reason]


@pytest.mark.slow
def test_a_stored_result_gets_its_gain_and_keeps_every_other_number(project):
    def results():
        return {
            str(path.parent.relative_to(project.out)): path.read_text() for path in project.out.rglob("metrics.json")
        }

    def others(text):
        return {
            key: value
            for key, value in json.loads(text).items()
            if key not in (*GAINS, "provenance", "notes", "timings")
        }

    config = {"tasks": {"spin": {}}, "methods": {"recall": {"options": {"max_side": 48}}}, "seeds": [1, 2]}
    config |= {"profile": "own", "profiles": {"own": {"size": [96, 64]}}}
    project.configure(**config, revisit_gain=False)
    project.run()
    before, videos = results(), {path: path.stat().st_mtime_ns for path in project.out.rglob("*.mp4")}
    assert lacking(project) == [] and "revisit_gain" not in project.summary("res_spin_recall")[0]

    project.configure(**config, revisit_gain=True)
    assert lacking(project) == [f"{suite}/recall/OV_s0{seed}" for suite in ("casm", "spin") for seed in ("", "/seed_2")]
    assert "has no current result" in project.run("--memtax-stored-only", status=1) and results() == before

    project.configure(**config, revisit_gain=True, threshold=[{"suite": "spin", "max_revisit_gain": 0.5}])
    ran = project.run(status=1)
    after = results()
    assert "0 generated, 4 scored from existing videos, 0 reused" in ran and lacking(project) == []
    assert {name: others(text) for name, text in after.items()} == {name: others(text) for name, text in before.items()}
    assert {path: path.stat().st_mtime_ns for path in videos} == videos

    gain = np.mean([json.loads(text)["revisit_gain"] for name, text in after.items() if "spin" in name])
    assert f"revisit_gain {gain:.6f} is above the maximum 0.5" in ran.failures()["mean[spin-recall-all]"]
    spin, casm = (project.summary(folder)[0] for folder in ("res_spin_recall", "res_casm_test_recall"))
    assert (float(spin["revisit_gain"]), spin["revisit_samples"]) == (pytest.approx(gain), "1")
    assert float(casm["revisit_gain"]) > 0.9 and casm["revisit_samples"] == "1"
    left = [float(row["revisit_left"]) for row in project.summary("res_casm_test_recall", "per_sample.csv")]
    assert (
        left == pytest.approx([0.8, 0.8], abs=0.06) and project.metrics(method="recall")["revisits"]["left"] == left[0]
    )

    given, invented = forgetting_curves(read_method(project.out / "res_spin_recall", per_frame=False))
    assert (given.points[0].gain.value + 3 * invented.points[0].gain.value) / 4 == pytest.approx(gain)


def test_phases_and_a_metric_of_one_file_and_one_line_reach_summaries_gates_and_compare(project, tmp_path_factory):
    package = shutil.copytree(ROOT / "memtax", tmp_path_factory.mktemp("copy") / "memtax")
    package.with_name("fixtures").symlink_to(ROOT / "fixtures")
    (package / "metrics/brightness.py").write_text(BRIGHTNESS)
    catalog = package / "metrics/catalog.py"
    catalog.write_text(catalog.read_text().replace('",\n)', '",\n    "memtax.metrics.brightness:Brightness",\n)'))

    clip(project.folder / "data/Real/001/001.mp4", 12)
    workbook(project.folder / "data/Real/Real_ExitReenter.xlsx", [["id", "exit", "reenter"], [1, 3, 8]])
    clip(project.folder / "keeps/001.mp4", 12)
    (project.folder / "loses").mkdir()
    frames = np.stack([np.roll(picture(0), index, axis=1) // (1 + 3 * (index >= 8)) for index in range(12)])
    write_video(project.folder / "loses/001.mp4", [frames], fps=16, lossless=True)
    project.configure(
        metrics=["ssim", "brightness"],
        data={"memobench": "data"},
        methods={name: {"videos": name} for name in ("keeps", "loses")},
        threshold=[{"min_visible_ssim": 1, "min_reappear_ssim": 0.9}, {"max_brightness": 5}],
    )
    ran = project.run(status=1, PYTHONPATH=str(package.parent))
    [(name, failure)] = ran.failures().items()
    row = project.summary("res_memobench_loses")[0]
    reappear = json.loads((project.out / "res_memobench_loses/001/metrics.json").read_text())["phases"]["reappear"]
    assert (float(row["reappear_ssim"]), float(row["visible_ssim"]), row["phase_samples"]) == (reappear["ssim"], 1, "1")
    assert float(row["brightness"]) == pytest.approx(float(row["reappear_brightness"]) / 3)
    assert name == "mean[memobench-loses-all]" and "visible_ssim" not in failure
    assert f"reappear_ssim {reappear['ssim']:.6f} is below" in failure and "is above the maximum 5" in failure
    assert f" {reappear['ssim']:.4f}" in project.memtax("summarize", "results")
    project.memtax("report", "--max-previews=0", PYTHONPATH=str(package.parent))
    assert "Brightness" in (project.out / "report/methods.md").read_text()
    effects = {one.metric: one for one in memtax.compare(project.out, reference="loses")[0].effects}
    assert effects["reappear_ssim"].net.value == pytest.approx(1 - reappear["ssim"])
    assert effects["brightness"].wins == 1
