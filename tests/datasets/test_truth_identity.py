"""A ground truth is known by the frames that were scored."""

import json

import numpy as np
import pytest
from PIL import Image

from memtax.media.read import read_frames
from tests.compatibility.test_project import copied, videos
from tests.support.project import Project
from tests.support.rooms import dataset, film, path_of, video

PATH = path_of(21, 30, 0, to=0)
QUICK = {"camera_check": False, "revisit_gain": False}
COUNTS_ITS_CALLS = """
def calls(videos, truths):
    with open("calls.log", "a") as log:
        return log.tell() + log.write("x")
"""


@pytest.fixture
def project(tmp_path):
    video(tmp_path / "truth.mp4", film(PATH))
    np.save(tmp_path / "poses.npy", PATH)
    return Project(tmp_path)


def configure(project, line=None, top=None, methods=None, **keys):
    dataset(project.folder, line or {}, methods=methods, top=QUICK | (top or {}), **{"frames": 9, **keys})


@pytest.mark.slow
@pytest.mark.parametrize(("line", "keys"), [({}, {"context": 15}), ({"end_frame": 8}, {}), ({}, {"cycle": True})])
def test_a_saved_run_does_not_pass_a_model_on_other_frames(project, line, keys):
    configure(project)
    project.run("--memtax-save-baseline=baseline.json")
    project.run("--memtax-baseline=baseline.json")
    configure(project, line, **keys)
    failures = project.run("--memtax-baseline=baseline.json", status=1).failures()
    assert len(failures) == 3 and all("is not the one that the baseline was" in text for text in failures.values())


def test_a_saved_run_does_not_pass_a_model_on_a_shorter_path_from_an_image(project):
    Image.fromarray(film(PATH[:1])[0]).save(project.folder / "a.png")
    line = {"video": None, "image": "a.png"}
    configure(project, line | {"end_frame": 20}, cycle=True)
    project.run("--memtax-save-baseline=baseline.json")
    project.run("--memtax-baseline=baseline.json")
    configure(project, line | {"end_frame": 10}, cycle=True)
    assert "the camera path of rooms/rooms has changed" in project.run("--memtax-baseline=baseline.json", status=4)


def test_an_earlier_saved_run_is_of_whole_clips(project):
    configure(project)
    project.run("--memtax-save-baseline=baseline.json")
    file = project.folder / "baseline.json"
    saved = json.loads(file.read_text(), object_hook=lambda entry: {k: v for k, v in entry.items() if k != "truth"})
    file.write_text(json.dumps(saved))
    project.run("--memtax-baseline=baseline.json")
    configure(project, {"end_frame": 8})
    assert "it is of whole clips, and this run cuts a" in project.run("--memtax-baseline=baseline.json", status=4)


@pytest.mark.slow
@pytest.mark.parametrize(("line", "keys"), [({}, {"context": 9}), ({"stride": 2}, {}), ({}, {"cycle": True})])
def test_two_folders_on_other_frames_are_not_ranked_together(project, line, keys):
    video(project.folder / "made/a.mp4", film(PATH[::2]))
    configure(project, methods={"one": {"videos": "made"}})
    project.run()
    configure(project, top={"out": "other"}, methods={"two": {"videos": "made"}})
    project.run()
    assert "two is not ranked" not in project.memtax("summarize", "results", "other")
    video(project.folder / "again/a.mp4", film(PATH[keys.get("context", 1) - 1 :]))
    configure(project, line, top={"out": "other"}, methods={"two": {"videos": "again"}}, **keys)
    project.run()
    ran = project.memtax("summarize", "results", "other")
    assert "two is not ranked: two and one differ in the reference image or ground truth" in ran


def test_a_suites_metric_is_measured_again_on_other_frames(project):
    (project.folder / "own.py").write_text(COUNTS_ITS_CALLS)
    video(project.folder / "made/a.mp4", film(PATH[::2]))
    metric = {"function": "own.py:calls", "better": "lower", "scope": "suite"}
    top = {"metrics": ["psnr", "calls"], "custom_metrics": {"calls": metric}}
    values = []
    for keys in ({}, {}, {"cycle": True}, {"stride": 2}):
        configure(project, top=top, methods={"made": {"videos": "made"}}, **keys)
        project.run()
        values.append(float(project.summary("res_rooms_made")[0]["calls"]))
    assert values == [1, 1, 2, 3]


@pytest.mark.slow
@pytest.mark.parametrize("clip", ["truth.mp4", "frames"])
@pytest.mark.parametrize("context", [0, 3])
def test_mending_a_late_frame_scores_again_and_an_early_one_generates(project, clip, context):
    def write(frames):
        video(project.folder / "truth.mp4", frames)
        (project.folder / "frames").mkdir(exist_ok=True)
        for index, frame in enumerate(frames):
            Image.fromarray(frame).save(project.folder / f"frames/{index}.png")

    write(frames := film(PATH))
    configure(project, {"video": clip}, context=context)
    project.run()
    before = project.summary("res_rooms_freeze")[0]["psnr"]
    frames[-1] //= 2
    write(frames)
    assert "0 generated, 1 scored from existing videos" in project.run()
    assert project.summary("res_rooms_freeze")[0]["psnr"] != before
    frames[0] //= 2
    write(frames)
    assert "1 generated" in project.run()


@pytest.mark.slow
def test_a_stored_video_survives_a_mended_frame_once_a_run_has_found_it_current(tmp_path):
    project = copied("0.2.0", tmp_path)
    arguments = ("-m", "kitchens", "--memtax-baseline=")
    project.run(*arguments)
    stored, frames = videos(project), np.stack(list(read_frames(project.folder / "pan.mp4")))
    frames[-1] //= 2
    video(project.folder / "pan.mp4", frames)
    assert "0 generated, 6 scored from existing videos" in project.run(*arguments)
    assert videos(project) == stored
