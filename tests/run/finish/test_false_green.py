"""A run must not pass, nor a table rank, on evidence that is gone, stale or incomplete."""

import json
import shutil
import signal

import pytest

import memtax
from tests.support.project import TOY, clip, wait_until


def files(folder):
    return {path: path.read_bytes() for path in folder.glob("res_*/**/*") if path.is_file()}


def test_a_saved_run_still_expects_what_has_vanished(project):
    for folder in ("data/Real/001", "made/memobench"):
        clip(project.folder / folder / "001.mp4", 9)
    for sample in ("OV_s0", "OV_s1"):
        clip(project.folder / f"made/{sample}.mp4", 162)
    config = {"data": {"casm_samples": "samples.jsonl", "memobench": "data"}, "methods": {"wan": {"videos": "made"}}}
    project.configure(**config)
    project.run("--memtax-save-baseline=saved.json")
    project.configure(**config, baseline="saved.json")

    for gone, words in (("made/memobench", "has no video for 001"), ("data/Real/001", "001 is gated, but is not on")):
        shutil.rmtree(project.folder / gone)
        shutil.rmtree(project.out)
        failures = project.run(status=1, CI="true").failures()
        assert words in failures["test_case[wan-001]"] and "cannot pass" in failures["mean[memobench-wan-all]"]
    project.run("-m", "casm", CI="true")


def test_a_case_gate_fails_in_ci_for_scenes_that_are_absent(project):
    (project.folder / "casm/frames/Here_0").mkdir(parents=True)
    shutil.copy(project.folder / "s0.png", project.folder / "casm/frames/Here_0/0000.png")
    lines = [{"mode": "A", "scene": scene, "start_frame": 0, "prompt": "A room"} for scene in ("Here_0", "Gone_0")]
    (project.folder / "samples.jsonl").write_text("\n".join(map(json.dumps, lines)))
    data = {"casm": "casm", "casm_samples": "samples.jsonl"}
    project.configure(data=data, threshold=[{"scope": "case", "min_psnr": 1}])
    assert list(project.run(status=1, CI="true").failures()) == ["test_case[toy-A_Gone_0_start0]"]
    assert "1 absent from the download" in project.run()


@pytest.mark.slow
def test_a_method_that_is_stale_or_deleted_is_named_and_not_ranked(project):
    def ranked():
        return {row["method"] for row in memtax.paper_table(project.out).rows() if row["casm_ssim_rank"]}

    weights = project.folder / "weights.pt"
    weights.write_text("remember")
    methods = {"toy": TOY, "twin": TOY, "tuned": TOY | {"options": {"checkpoint": "weights.pt"}}}
    project.configure(methods=methods | {"dropped": TOY})
    project.run()
    weights.write_text("forget")
    project.configure(methods=methods)
    ran = project.run("--memtax-method=toy")
    assert "casm/tuned was not selected, and is not current: weights.pt changed" in ran
    assert "casm/dropped was not selected, and is not current: memtax.toml no longer has it" in ran
    assert ranked() == {"toy", "twin"}
    assert memtax.paper_table(project.out).notes == ["† tuned is not ranked: its results are not current."]
    assert [line.split()[2] for line in ran.text.splitlines() if line.startswith("casm  ")] == ["toy", "twin"]
    weights.write_text("remember")
    assert "was not selected" not in project.run("--memtax-method=toy")
    assert ranked() == {"toy", "twin", "tuned"}


def test_a_mean_over_two_versions_of_a_library_says_so(project, tmp_path):
    site = tmp_path / "site"
    site.mkdir()
    model = f"import sys\nsys.path.append({str(site)!r})\nimport diffusers\nfrom toy_model import Toy"
    (project.folder / "model.py").write_text(model)
    project.configure({"adapter": "model.py:Toy"})
    (site / "diffusers.py").write_text("__version__ = '0.30'")
    project.run("-k", "OV_s0")
    (site / "diffusers.py").write_text("__version__ = '0.31.1'")
    project.memtax("keep", "toy", "--yes")
    ran = project.run()
    words = "different environments: diffusers 0.30 (1) and 0.31.1 (1)"
    assert words in ran and words in project.summary()[0]["note"]
    assert words in " ".join(memtax.paper_table(project.out).notes)


@pytest.mark.slow
@pytest.mark.parametrize(("number", "status", "workers"), [(signal.SIGINT, 2, "0"), (signal.SIGTERM, -15, "1")])
def test_a_run_that_is_cut_short_says_so(project, number, status, workers):
    project.configure({"options": {"fault": "hang", "when": "s1"}}, metrics=["psnr"])
    process = project.start("--junitxml=junit.xml", "--memtax-summary=summary.md", "-n", workers)
    wait_until(lambda: project.events("hang") and (project.sample() / "metrics.json").exists())
    process.send_signal(number)
    ran = project.finish(process, status)
    assert "The run is incomplete: 1 of 2 cases ended" in ran.failures()["run[incomplete]"]
    assert "The run is incomplete" in (project.folder / "summary.md").read_text()


def test_judging_rewrites_nothing(project):
    project.run()
    before = files(project.out)
    project.configure(seed=7)
    assert "seed (42 → 7) changed" in project.run("--memtax-stored-only", status=1)
    assert files(project.out) == before


def test_a_huge_baseline_is_refused_unread(project):
    with (project.folder / "huge.json").open("wb") as file:
        file.truncate(4 * 2**30)
    assert "past the limit of 64 MiB" in project.run("--memtax-baseline=huge.json", status=4)
