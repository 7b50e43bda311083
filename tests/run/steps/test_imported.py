"""Videos made elsewhere, through the suite."""

import csv
import hashlib
import json
import shutil

import av
import numpy as np
import pytest
from PIL import Image

import memtax
from memtax.media.write import write_video
from tests.support.project import MAE, TOY, clip, picture
from tests.support.rooms import SmallProject

COUNT_GROUND_TRUTH_READS = """
import memtax.metrics.engine.scoring as scoring
real = scoring.score_videos
def counted(videos, reference, *arguments, **keywords):
    print(reference.stem, len(videos), file=open("reads.txt", "a"))
    return real(videos, reference, *arguments, **keywords)
scoring.score_videos = counted
"""


# No pass ends until two have begun.
MEET_IN_EVERY_PASS = """
import pathlib, time
counting = scoring.score_videos
def meeting(videos, reference, *arguments, **keywords):
    pathlib.Path(f"{reference.stem}.began").touch()
    deadline = time.monotonic() + 60
    while len(list(pathlib.Path().glob("*.began"))) < 2:
        assert time.monotonic() < deadline, "a worker waited while there was work"
        time.sleep(0.01)
    return counting(videos, reference, *arguments, **keywords)
scoring.score_videos = meeting
"""


@pytest.fixture
def project(tmp_path):
    return SmallProject(tmp_path)


def contents(folder):
    return {path: path.is_file() and hashlib.sha256(path.read_bytes()).digest() for path in folder.rglob("*")}


@pytest.mark.slow
def test_the_previews_match_their_expected_scores_as_memobench_and_as_a_users_clips(project, real_data, alexnet):
    previews, suites = real_data / "memobench-previews", {"007": "own", "020": "memobench"}
    own = {"id": "007", "video": str(previews / "dataset/Real/007/007.mp4")}
    (project.folder / "clips.jsonl").write_text(json.dumps(own))
    (project.folder / "mine.py").write_text(MAE)
    config = {
        "data": {"memobench": str(previews / "dataset"), "memobench_clips": ["020"]},
        "datasets": {"own": {"clips": "clips.jsonl"}},
        "methods": {path.name: {"videos": str(path)} for path in (previews / "generated").iterdir()},
        "custom_metrics": {"mae": {"function": "mine.py:mae", "better": "lower"}},
    }
    project.configure(**config, metrics=None, camera_check=None, profile=None, revisit_gain=None)
    ran = project.run("-n", "2")
    assert " 8 passed in" in ran
    rows = list(csv.DictReader((previews / "expected.csv").open()))
    rows = [row for row in rows if (row["profile"], row["comparison"]) == ("memtax", "all")]
    assert len(rows) == 8
    for row in rows:
        folder = project.out / f"res_{suites[row['clip']]}_{row['method']}"
        found = json.loads((folder / row["clip"] / "metrics.json").read_text())
        for metric, tolerance in {"psnr": 1e-3, "ssim": 1e-4, "lpips": 1e-4}.items():
            assert found[metric] == pytest.approx(float(row[metric]), abs=tolerance)
        assert (found["camera"]["flag"] == "frozen") == (row["method"] == "ltxvideo")

    video, truth = (decoded(previews / path) for path in ("generated/wan/007.mp4", "dataset/Real/007/007.mp4"))
    partners = [truth[round(index * (len(truth) - 1) / (len(video) - 1))] for index in range(len(video))]
    mae = np.mean([np.abs(a.astype(float) - b).mean() for a, b in zip(video, partners, strict=True)])
    assert float(project.summary("res_own_wan", "per_sample.csv")[0]["mae"]) == pytest.approx(mae, abs=1e-9)
    assert float(project.summary("res_memobench_wan")[0]["mae"]) > 0


def decoded(path):
    with av.open(path) as file:
        return [np.asarray(frame.to_image().resize((640, 352), Image.BICUBIC)) for frame in file.decode(video=0)]


@pytest.mark.slow
def test_methods_share_each_ground_truth_and_a_bad_video_fails_alone(project):
    for number in (1, 2):
        clip(project.folder / f"data/Real/00{number}/00{number}.mp4", 12, number)
        clip(project.folder / f"a/{number}.mp4", 8, number)
        clip(project.folder / f"b/real_00{number}/video.mp4", 12, number)
    clip(project.folder / "c/001.mp4", 20, 1)
    (project.folder / "a/2.mp4").write_bytes((project.folder / "a/2.mp4").read_bytes()[:-900])
    with (project.folder / "conftest.py").open("a") as file:
        file.write(COUNT_GROUND_TRUTH_READS)
    project.configure(data={"memobench": "data"}, methods={name: {"videos": name} for name in "abc"})
    before = [contents(project.folder / name) for name in ("a", "b", "c", "data")]

    failures = project.run("-n2", status=1).failures()
    assert set(failures) == {"test_case[a-002]", "test_case[c-002]"}
    assert "a/2.mp4" in failures["test_case[a-002]"]
    assert "has no video for 002" in failures["test_case[c-002]"]
    reads = (project.folder / "reads.txt").read_text().splitlines()
    assert [line for line in reads if line.startswith("001")] == ["001 3"]
    assert [row["psnr"] for row in project.summary("res_memobench_b", "per_sample.csv")] == ["100.0", "100.0"]
    assert project.summary("res_memobench_b")[0]["capped_frames"] == "24"
    assert [contents(project.folder / name) for name in ("a", "b", "c", "data")] == before
    assert not list(project.out.rglob("*.mp4"))

    clip(project.folder / "b/real_001/video.mp4", 12, 9)
    assert "scored again: video changed" in project.run("--memtax-method=b")
    assert float(project.summary("res_memobench_b")[0]["psnr"]) < 70


def test_a_worker_whose_ground_truth_is_taken_scores_another(project):
    """xdist starts one worker on a-001 and a-002, and the other on b-001 and b-002."""
    for number in (1, 2):
        clip(project.folder / f"data/Real/00{number}/00{number}.mp4", 8, number)
        for seed, name in enumerate("ab"):
            clip(project.folder / f"{name}/00{number}.mp4", 8, number + seed)
    with (project.folder / "conftest.py").open("a") as file:
        file.write(COUNT_GROUND_TRUTH_READS + MEET_IN_EVERY_PASS)
    project.configure(data={"memobench": "data"}, methods={name: {"videos": name} for name in "ab"})
    assert "4 scored" in project.run("-n2")
    assert sorted((project.folder / "reads.txt").read_text().splitlines()) == ["001 2", "002 2"]
    assert [row["psnr"] for row in project.summary("res_memobench_a", "per_sample.csv")] == ["100.0"] * 2
    assert not list(project.out.rglob("scores/*.json"))


def test_a_released_folder_is_scored_by_its_names_and_references_are_not_pooled(project):
    released = project.folder / "released/res_casm_test_i3dm"
    for name, frames in {"A_x": 324, "OV_y": 162, "OV_short": 161}.items():
        clip(released / name / "video.mp4", frames)
    project.memtax("subset", "--from-results", str(released), "--out", "list.jsonl")
    project.configure(data={"casm_samples": "list.jsonl"}, methods={"i3dm": {"videos": "released"}})
    assert "has 161 frames, but this task needs 162" in project.run(status=1).failures()["test_case[i3dm-OV_short]"]
    assert project.metrics("A_x", "i3dm")["closure_reference"] == "frame0"
    assert project.summary("res_casm_test_i3dm")[0]["psnr"]

    shutil.rmtree(released / "OV_short")
    clip(released / "OV_short/video.mp4", 162)
    Image.fromarray(picture(0)).save(released / "A_x/input.png")
    assert "not pooled" in project.run()
    rows = {row["group"]: row for row in project.summary("res_casm_test_i3dm")}
    assert (rows["all"]["scored"], rows["all"]["psnr"]) == ("3", "")
    assert (rows["closure_input"]["scored"], rows["closure_frame0"]["scored"]) == ("1", "2")


def test_an_input_image_saved_another_way_is_the_same_target(project):
    for index in range(2):
        clip(project.folder / f"made/OV_s{index}/video.mp4", 162)
        Image.fromarray(picture(index * 9)).convert("RGBA").save(project.folder / f"made/OV_s{index}/input.png")
    project.configure(methods={"toy": TOY, "made": {"videos": "made"}})
    project.run()
    compared = project.memtax("compare", "--reference=toy", "--json")
    assert json.loads(compared.text)["effects"][0]["samples"] == 1
    assert "OV_s1" in compared


def test_a_video_of_a_few_frames_or_a_few_too_many_is_refused_with_the_fix(project):
    clip(project.folder / "data/Real/001/001.mp4", 12)
    for stray in ("kitchen/kitchen.mp4", "000c3ab189999a83.mp4"):
        clip(project.folder / "data/Real" / stray, 12)
    clip(project.folder / "made/001.mp4", 2)
    for sample in ("OV_s0", "OV_s1"):
        clip(project.folder / f"made/{sample}.mp4", 165)
    data = {"casm_samples": "samples.jsonl", "memobench": "data"}
    project.configure(data=data, methods={"wan": {"videos": "made"}})
    ran, findings = project.run(status=1), " ".join(one.text for one in memtax.doctor(project.folder / "memtax.toml"))
    for words in ("has 2 frames, and its ground truth 12", "set `trim_tail = true`", "000c3ab189999a83.mp4, kitchen"):
        assert words in ran and words in findings

    project.configure(data=data, methods={"wan": {"videos": "made", "trim_tail": True}})
    project.run("-m", "casm")
    found = project.metrics(method="wan")
    assert (found["frames"], found["trimmed_frames"], found["per_frame"]["frame"]) == (162, 3, [161])


def test_an_odd_video_is_scored_with_a_warning_that_is_kept(project):
    for sample, frame in (("OV_s0", np.zeros((48, 64, 3), np.uint8)), ("OV_s1", picture(1))):
        write_video(project.folder / f"made/{sample}.mp4", [frame[None].repeat(162, 0)], fps=16, lossless=True)
    project.configure(methods={"wan": {"videos": "made"}})
    project.run()
    warning, later = project.metrics(method="wan")["warnings"]
    assert "Frame 0 is blank" in warning and "video is blank" in later
    assert project.metrics("OV_s1", "wan")["warnings"] == []
    fact, advice = warning.split(". ")
    assert f"wan: {fact} (1 of 2 samples). {advice} [OV_s0]" in project.memtax("summarize")


def test_unlike_closure_references_are_named_before_the_run_and_one_key_mends_them(project):
    project.run()
    for sample in ("OV_s0", "OV_s1"):
        (project.folder / "theirs").mkdir(exist_ok=True)
        shutil.copy(project.sample(sample) / "video.mp4", project.folder / f"theirs/{sample}.mp4")
    methods = {"toy": TOY, "theirs": {"videos": "theirs"}}
    project.configure(methods=methods)
    assert 'closure_reference = "frame0"' in project.run("--collect-only").text.partition("collected")[0]
    assert any("against frame 0 for theirs" in one.text for one in memtax.doctor(project.folder / "memtax.toml"))
    for reference in ("frame0", "input"):
        project.configure(methods=methods, closure_reference=reference)
        ran = project.run()
        assert "0 generated, 4 scored" in ran and "not be ranked" not in ran
        ours, theirs = project.metrics(), project.metrics(method="theirs")
        assert (ours["closure_reference"], ours["ssim"]) == (reference, theirs["ssim"])
        assert memtax.compare(project.out, reference="theirs")[0].shared == 2
