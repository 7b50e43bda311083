"""The projects of earlier releases: their videos are reused, their scores stay, and their saved runs gate."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from memtax.config import read_config
from memtax.core.errors import ConfigError
from tests.support.project import Project

CASES = {"0.1.0": 3, "0.2.0": 18, "0.3.0": 4}
WORSE_WEIGHTS = {
    "0.1.0": ("model.ckpt", "x" * 120),
    "0.2.0": ("model.ckpt", "x" * 15),
    "0.3.0": ("net/model.bin", "60"),
}
# The revisit gain and the camera check have versions of their own, and are measured again.
MEASURED_AGAIN = re.compile(r"revisit|camera|flag|frozen|wrong_way|unknown|turn")


def copied(version, tmp_path):
    source = Path(__file__).with_name(f"project_{version}")
    project = Project.existing(shutil.copytree(source, tmp_path / "old", copy_function=shutil.copy))
    # git keeps no times, so put them in the order in which the files were written.
    for file in project.folder.rglob("*"):
        os.utime(file, (1e9, 1e9))
    for record in project.out.rglob("generation.json"):
        made = json.loads(record.read_text())["created"]
        os.utime(record.with_name("video.mp4"), (made - 1, made - 1))
    if version == "0.1.0":
        follow_the_changelog(project)
    return project


def follow_the_changelog(project):
    shutil.rmtree(project.folder / "benchmarks")
    shutil.rmtree(project.folder / "fixtures")
    project.memtax("init")
    subclass = project.folder / "subclass.py"
    subclass.write_text(subclass.read_text().replace("memtax.methods.reference", "memtax.models.toys"))
    assert "What differs: adapter code" in project.memtax("keep", "mirrored", "--yes")


def videos(project):
    return {path: path.read_bytes() for path in project.out.rglob("*.mp4")}


@pytest.mark.parametrize("version", CASES)
def test_it_generates_nothing_and_keeps_its_scores(version, tmp_path):
    before = Project.existing(Path(__file__).with_name(f"project_{version}")).csvs()
    project = copied(version, tmp_path)
    stored = videos(project)
    assert f"0 generated, {CASES[version]} scored from existing videos, 0 reused" in project.run(CI="true")
    ran = project.run("--memtax-stored-only", CI="true")
    assert f"0 generated, 0 scored from existing videos, {CASES[version]} reused" in ran
    after = project.csvs()
    for name, rows in before.items():
        for old, new in zip(rows, after[name], strict=True):
            kept = [key for key in old if not MEASURED_AGAIN.search(key)]
            assert {"psnr", "ssim"} <= set(kept)
            assert [number(new[key]) for key in kept] == pytest.approx([number(old[key]) for key in kept], abs=1e-6)
    assert videos(project) == stored
    case = next(case for name, case in ran.cases().items() if name.startswith("test_case[own-OV_wall"))
    properties = {one.get("name") for one in case.iter("property")}
    assert properties >= {"suite", "method", "sample", "mode", "psnr", "ssim", "camera_flag", "reused"}


@pytest.mark.slow
def test_an_earlier_gain_opens_and_is_not_ranked_until_it_is_scored_again(tmp_path):
    project = copied("0.2.0", tmp_path)
    before = project.summary("res_wide_own")[0]["revisit_gain"]
    note = "not ranked on revisit_gain: an earlier memtax measured it, on another scale"
    assert before and note in project.memtax("summarize")
    assert project.summary("res_wide_own")[0]["revisit_gain"] == before
    project.memtax("report", "--max-previews=0")
    assert note not in project.run()


def test_the_demo_config_of_0_3_0_still_reads_and_a_limit_on_a_former_gain_names_the_fix(tmp_path):
    project = copied("0.3.0", tmp_path)
    assert read_config(project.folder / "fixtures/demo.toml").tolerance.case["revisit_gain_psnr"] == 2
    with (project.folder / "memtax.toml").open("a") as config:
        config.write("\n[[threshold]]\nmin_revisit_gain_psnr = 3\n")
    assert "there is only one gain. Limit revisit_gain" in project.run(status=4)


def number(cell):
    try:
        return float(cell)
    except ValueError:
        return cell


@pytest.mark.parametrize("version", CASES)
def test_its_saved_run_still_gates(version, tmp_path):
    project = copied(version, tmp_path)
    file, content = WORSE_WEIGHTS[version]
    (project.folder / file).write_text(content)
    ran = project.run("-k", "own and casm", status=1)
    assert "generating again: option checkpoint changed" in ran
    assert "in baseline.json" in ran.failures()["mean[casm-own-all]"]


def test_an_edit_is_still_seen(tmp_path):
    project = copied("0.1.0", tmp_path)
    for name in ("own_helper.py", "subclass.py"):
        with (project.folder / name).open("a") as file:
            file.write("EDITED = True\n")
    assert "2 generated, 1 scored from existing videos, 0 reused" in project.run("--memtax-baseline=")


@pytest.mark.slow
@pytest.mark.parametrize("version", ["0.1.0", "0.2.0"])
def test_an_option_that_names_the_models_log_stops_no_upgrade_and_its_yaml_counts_from_then_on(version, tmp_path):
    project = copied(f"{version}_logged", tmp_path)
    project.memtax("init")
    # The log is newer than the video, as it is after any later sample.
    (project.folder / "calls.txt").write_text("a wall\nanother\n")
    assert "0 generated, 1 scored" in project.run()
    samples = project.folder / "samples.jsonl"
    samples.write_text(samples.read_text() + samples.read_text().replace("{", '{"id": "OV_next", '))
    assert "1 generated, 0 scored from existing videos, 1 reused" in project.run()
    assert "2 reused" in project.run()
    for name, changed in (("net.yaml", "net.yaml changed"), ("lab/sampler.yaml", "the source files in lab/")):
        before = (project.folder / name).read_text()
        (project.folder / name).write_text("level: 90")
        assert changed in project.run("--memtax-sample=OV_wall", status=1)
        (project.folder / name).write_text(before)


def test_weights_that_it_did_not_key_are_adopted_unless_they_are_newer_than_the_video(tmp_path):
    project = copied("0.1.0", tmp_path)
    lora = project.folder / "lora.safetensors"
    lora.touch()
    assert "option loras changed" in project.run("-k", "own", "--memtax-stored-only", status=1)
    os.utime(lora, (1e9, 1e9))
    assert "0 generated" in project.run("-k", "own")
    lora.write_text("trained on")
    os.utime(lora, (1e9, 1e9))
    assert "1 generated" in project.run("-k", "own", "--memtax-baseline=")


def test_a_slip_in_the_name_of_a_former_gain_is_refused(tmp_path):
    file = tmp_path / "memtax.toml"
    file.write_text("[tolerance]\ncase = { revisit_gain_pnsr = 2 }")
    with pytest.raises(ConfigError, match="unknown key 'revisit_gain_pnsr'"):
        read_config(file)


def test_an_earlier_gain_in_a_saved_run_gates_nothing_and_is_not_mixed_with_todays(tmp_path):
    project = copied("0.3.0", tmp_path)
    file = project.folder / "baseline.json"
    saved = json.loads(file.read_text())
    saved["scores"]["casm/own"]["OV_wall"]["revisit_gain"] = 1.0
    file.write_text(json.dumps(saved))
    assert "baseline.json does not gate the revisit gain" in project.run()
    ran = project.run("--memtax-method=own", "--memtax-save-baseline=baseline.json", status=1)
    assert "baseline.json was not saved" in ran and "by an earlier memtax" in ran
    assert json.loads(file.read_text()) == saved
