"""What a rerun reuses, what it redoes, and what it keeps."""

import json
import os
import shutil

import pytest
from PIL import Image

from tests.support.project import picture

NO_DECODING = """
import av, PIL.ImageFile
def refuse(*args, **keywords): raise AssertionError("a frame was decoded")
av.open = PIL.ImageFile.ImageFile.load = refuse
"""


def prompts(project):
    return [event["prompt"] for event in project.events("start")]


def superseded(project, name="OV_s0"):
    return [path.read_bytes() for path in sorted(project.sample(name).glob("superseded/*.mp4"))]


def test_a_finished_run_loads_no_model_and_decodes_no_frame_even_after_a_move(project):
    (project.folder / "weights.pt").write_text("remember")
    project.configure({"options": {"checkpoint": "weights.pt"}, "watch": ["toy_model.py"]}, camera_check=True)
    project.run()
    before, metrics = project.csvs(), project.metrics()
    with (project.folder / "conftest.py").open("a") as file:
        file.write(NO_DECODING)
    (project.folder / "events.jsonl").unlink()
    project.folder = project.folder.rename(project.folder.with_name("moved"))
    project.out = project.folder / "results"

    assert "0 generated, 0 scored from existing videos, 2 reused" in project.run()
    assert not project.events()
    assert (project.csvs(), project.metrics()) == (before, metrics)
    assert "a frame was decoded" in project.run("--memtax-regenerate", status=1)


def test_an_option_regenerates_and_going_back_restores(project):
    project.run()
    first, scores = (project.sample() / "video.mp4").read_bytes(), project.csvs()
    project.configure(seed=1)
    assert "generated again: seed (42 → 1) changed" in project.run()
    assert superseded(project) == [first]
    assert project.csvs() != scores
    assert len(list(project.sample().glob("superseded/*.metrics.json"))) == 1

    project.configure()
    assert "restored" in project.run()
    assert len(prompts(project)) == 4
    assert (project.sample() / "video.mp4").read_bytes() == first
    assert project.csvs() == scores

    listed = project.memtax("clean", "--dry-run")
    assert "Would delete" in listed
    assert len(superseded(project)) == 1
    (project.sample() / ".abc.partial").write_text("left by a killed run")
    project.memtax("clean")
    assert sorted(os.listdir(project.sample())) == ["generation.json", "input.png", "metrics.json", "video.mp4"]  # noqa: PTH208


def test_a_new_profile_only_rescores(project):
    project.run()
    before = project.metrics()
    project.configure(profile="memobench")
    assert "scored again: profile (memtax → memobench) changed" in project.run()
    assert len(project.events("load")) == 1
    assert project.metrics()["ssim"] != before["ssim"]
    assert project.metrics()["timings"]["generate_s"] == before["timings"]["generate_s"]


def test_a_failed_regeneration_keeps_the_video_and_withholds_its_score(project):
    project.run()
    video = (project.sample() / "video.mp4").read_bytes()
    project.configure({"options": {"fault": "raise", "when": "s0"}})
    project.run(status=1)
    assert (project.sample() / "video.mp4").read_bytes() == video
    assert [row["sample"] for row in project.summary(name="per_sample.csv")] == ["OV_s1"]
    assert "a bad tensor" in project.memtax("summarize")


def test_only_new_rollouts_are_timed(project):
    project.run("--memtax-sample=OV_s0")
    project.run("--benchmark-json=times.json")
    timed = json.loads((project.folder / "times.json").read_text())["benchmarks"]
    assert [entry["name"] for entry in timed] == ["test_case[toy-OV_s1]"]

    project.configure({"options": {"fault": "raise", "when": "s0"}})
    project.run("--benchmark-json=times.json", status=1)
    timed = json.loads((project.folder / "times.json").read_text())["benchmarks"]
    assert [entry["name"] for entry in timed] == ["test_case[toy-OV_s1]"]


def test_regenerate_keeps_the_old_video(project):
    project.run()
    project.run("--memtax-regenerate", "--memtax-sample=OV_s0")
    assert prompts(project) == ["s0", "s1", "s0"]
    assert (len(superseded(project)), len(superseded(project, "OV_s1"))) == (1, 0)


def test_a_changed_input_of_an_unselected_sample_is_not_averaged_in(project):
    project.run()
    Image.fromarray(picture(99)).save(project.folder / "s1.png")
    assert "OV_s1: stale" in project.run("--memtax-sample=OV_s0", "-v")
    assert project.summary()[0]["scored"] == "1"
    project.memtax("summarize")
    assert project.summary()[0]["scored"] == "1"
    assert "generated again: first frame changed" in project.run()
    assert Image.open(project.sample("OV_s1") / "input.png").tobytes() == picture(99).tobytes()


def test_a_shorter_sample_list_leaves_the_other_folders_out(project):
    project.run()
    project.samples(1)
    project.run()
    assert (project.summary()[0]["scored"], project.summary()[0]["expected"]) == ("1", "1")
    assert (project.sample("OV_s1") / "video.mp4").exists()


def test_damaged_files_are_named_and_cost_their_own_sample_only(project):
    project.samples(5)
    project.run()
    scores = project.csvs()
    (project.sample("OV_s0") / "metrics.json").write_text('{"format_version": 1, "psnr": 9')
    os.truncate(project.sample("OV_s1") / "video.mp4", 500)
    (project.sample("OV_s2") / "input.png").unlink()
    (project.sample("OV_s3") / "generation.json").write_text("")
    assert "metrics.json is corrupt" in project.memtax("summarize")

    ran = project.run()
    assert f"{project.sample('OV_s0')}/metrics.json is corrupt" in ran
    assert f"{project.sample('OV_s1')}/video.mp4 is truncated or altered: it has 500 of" in ran
    assert prompts(project)[5:] == ["s1"]
    assert project.csvs() == scores


def test_a_newer_format_is_never_replaced(project):
    project.run()
    newer = json.dumps(project.metrics() | {"format_version": 99})
    (project.sample() / "metrics.json").write_text(newer)
    assert "Upgrade memtax" in project.run(status=1)
    assert (project.sample() / "metrics.json").read_text() == newer


def test_somebody_elses_results_are_not_taken_over(project):
    project.sample().mkdir(parents=True)
    (project.sample().parent / "summary.csv").write_text("mode,psnr\nA,20\n")
    assert "results that memtax did not write" in project.run(status=1)
    assert (project.sample().parent / "summary.csv").read_text() == "mode,psnr\nA,20\n"


def test_a_checkpoint_that_changes_before_the_load_is_refused(project):
    (project.folder / "weights.pt").write_text("remember")
    shutil.copy(project.folder / "toy_model.py", project.folder / "base.py")
    (project.folder / "toy_model.py").write_text(
        "import os\nfrom base import Toy\nos.system('echo newer > weights.pt')\n"
    )
    project.configure({"options": {"checkpoint": "weights.pt"}})
    assert "toy changed during this run: weights.pt" in project.run(status=1)
    assert not prompts(project)


@pytest.mark.slow
def test_two_runs_on_one_folder_generate_each_sample_once(project):
    project.samples(6)
    project.configure({"options": {"pause": 0.2}})
    for process in [project.start("-n2"), project.start()]:
        project.finish(process)
    assert sorted(prompts(project)) == [f"s{index}" for index in range(6)]
    assert project.summary()[0]["scored"] == "6"
    assert not list(project.out.rglob("superseded"))
