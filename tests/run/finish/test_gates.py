"""Thresholds and baselines, as pytest outcomes and in JUnit."""

import json
import os
import re

import pytest

from tests.support.project import TOY

MEAN, CASE = {"scope": "mean", "min_ssim": 0.8}, {"scope": "case", "min_ssim": 0.8}
GATE = "mean[casm-toy-all]"


def forget(project):
    model = project.folder / "toy_model.py"
    model.write_text(model.read_text().replace("REMEMBERS = True", "REMEMBERS = False"))


def properties(case):
    return {element.get("name"): element.get("value") for element in case.iter("property")}


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_editing_the_model_turns_the_gate_red(project, workers):
    project.configure(threshold=[MEAN, CASE])
    ran = project.run(workers, "-W", "error")
    assert "3 passed" in ran
    assert "warning" not in ran.text.lower()
    assert float(properties(ran.cases()["test_case[toy-OV_s0]"])["ssim"]) == project.metrics()["ssim"]
    assert properties(ran.cases()[GATE])["psnr"] == project.summary()[0]["psnr"]

    forget(project)
    ran = project.run(workers, status=1)
    failures = ran.failures()
    assert len(failures) == 3
    case = failures["test_case[toy-OV_s0]"]
    assert f"ssim {project.metrics()['ssim']:.6f} is below the minimum 0.8 (threshold #2)" in case
    assert str(project.sample() / "video.mp4") in case
    assert f"ssim {float(project.summary()[0]['ssim']):.6f} is below the minimum 0.8" in failures[GATE]
    assert "video.mp4" in failures[GATE]
    assert "toy_model.py changed" in ran


@pytest.mark.parametrize(
    "table", [{"options": {"checkpoint": "ckpt/w"}}, {"watch": "ckpt", "adapter": "fixed.py:make"}]
)
def test_overwriting_the_checkpoint_in_place_turns_the_gate_red(project, table):
    (project.folder / "fixed.py").write_text(
        "from toy_model import Toy\ndef make(device): return Toy(device, 'ckpt/w')"
    )
    checkpoint = project.folder / "ckpt/w"
    checkpoint.parent.mkdir()
    checkpoint.write_text("remember".ljust(100_000))
    project.configure(table, threshold=MEAN)
    project.run()
    times = checkpoint.stat()
    checkpoint.write_text("forget".ljust(100_000))
    os.utime(checkpoint, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert "ssim" in project.run(status=1).failures()[GATE]


def test_a_partial_group_is_not_judged_and_a_stored_one_is(project):
    project.configure(methods={"toy": TOY, "other": TOY}, threshold=MEAN)
    first = ["--memtax-method=toy", "--memtax-sample=OV_s0"]
    skipped = project.run(*first).cases()
    assert "not judged: 1 of 2 samples are there; it lacks OV_s1" in skipped[GATE].find("skipped").get("message")
    assert "mean[casm-other-all]" not in skipped
    assert "not judged" in project.run(*first, status=1, CI="true").failures()[GATE]
    project.run("--memtax-method=toy", "--memtax-shard=1/2", CI="true")

    assert "2 passed" in project.run("-k", "casm and toy and s1", CI="true")
    project.configure(methods={"toy": TOY, "other": TOY}, threshold={"min_psnr": 99})
    assert list(project.run(*first, status=1).failures()) == [GATE]


def test_a_failed_or_skipped_sample_never_lets_a_mean_pass(project):
    project.configure({"options": {"fault": "raise", "when": "s1"}}, threshold={"min_ssim": -1})
    assert "1 of 2 samples have no result: OV_s1" in project.run(status=1).failures()[GATE]

    project.configure(threshold={"min_ssim": -1})
    project.run()
    with (project.folder / "conftest.py").open("a") as file:
        file.write("import pytest\ndef pytest_runtest_setup(item): pytest.skip('not today')\n")
    ran = project.run(status=1)
    assert "2 of 2 samples have no result" in ran.failures()[GATE]
    assert "No case has a result" in ran


def test_camera_flags_can_be_gated(project):
    project.configure(camera_check=True, threshold={"max_flags": {"frozen": 0, "unknown": 0}})
    (project.folder / "toy_model.py").write_text(
        "class Toy:\n    def __init__(self, device): pass\n"
        "    def rollout(self, request): yield request.first_frame[None].repeat(162, 0)\n"
    )
    ran = project.run("--memtax-summary=summary.md", status=1)
    assert "2 flagged frozen (OV_s0, OV_s1), above the limit 0" in ran.failures()[GATE]
    assert (project.summary()[0]["frozen"], project.summary()[0]["scored"]) == ("2", "2")
    markdown = (project.folder / "summary.md").read_text()
    assert "| casm | toy | all | 2/2 |" in markdown
    assert "### Failed (1)" in markdown
    assert "2 flagged frozen" in markdown


@pytest.mark.slow
def test_a_saved_baseline_gates_cases_and_means(project):
    project.configure(methods={"toy": TOY, "other": TOY})
    assert "was not saved" in project.run("--memtax-save-baseline=base.json", "--memtax-sample=OV_s0", status=1)
    assert not (project.folder / "base.json").exists()
    for method in ("toy", "other"):
        project.run("--memtax-save-baseline=base.json", f"--memtax-method={method}")
    text = (project.folder / "base.json").read_text()
    saved = json.loads(text)["scores"]
    assert list(saved) == ["casm/other", "casm/toy"]
    assert saved["casm/toy"]["OV_s1"]["ssim"] == round(project.metrics("OV_s1")["ssim"], 6)
    assert len([line for line in text.splitlines() if "OV_s" in line and "psnr" in line]) == 4

    exact = dict.fromkeys(["case", "mean"], {"psnr": 0, "ssim": 0})  # noqa: RUF024
    project.configure(baseline="base.json", tolerance=exact)
    assert "4 passed" in project.run()
    forget(project)
    project.configure()
    failures = project.run("--memtax-baseline=base.json", status=1).failures()
    assert set(failures) == {"test_case[toy-OV_s0]", "test_case[toy-OV_s1]", GATE, "mean[casm-toy-OV]"}
    assert "in base.json, tolerance 0.01" in failures["test_case[toy-OV_s0]"]
    assert "in base.json, tolerance 0.002" in failures[GATE]

    project.configure(baseline="base.json", profile="memobench")
    assert "it has profile memtax, and this run memobench" in project.run(status=4)
    project.samples(3)
    project.configure(baseline="base.json")
    assert "only this run has OV_s2" in project.run(status=4)


@pytest.mark.slow
def test_users_can_implement_the_result_hook(project):
    with (project.folder / "conftest.py").open("a") as file:
        file.write(
            "def pytest_memtax_result(config, result):\n"
            "    assert not hasattr(config, 'workerinput')\n"
            "    print(result.sample, result.ssim, file=open('seen.txt', 'a'))\n"
            "    if result.sample == 'OV_s1': raise RuntimeError('the dashboard is down')\n"
        )
    assert "the dashboard is down" in project.run("-n2", status=1).failures()["test_case[toy-OV_s1]"]
    seen = dict(line.split() for line in (project.folder / "seen.txt").read_text().splitlines())
    assert seen == {row["sample"]: row["ssim"] for row in project.summary(name="per_sample.csv")}


def test_the_methods_that_only_a_saved_run_has_are_named_in_its_order(project):
    project.run("--memtax-save-baseline=base.json")
    file, gone = project.folder / "base.json", [f"casm/gone{number}" for number in range(8)]
    saved = json.loads(file.read_text())
    saved["scores"] |= dict.fromkeys(gone, saved["scores"]["casm/toy"])
    file.write_text(json.dumps(saved))
    ran = project.run("--memtax-baseline=base.json")
    assert re.findall(r"holds (\S+), which is not configured", ran.text) == gone
