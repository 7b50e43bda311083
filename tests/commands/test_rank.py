"""`memtax rank`, and tasks that start from photos."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from memtax.commands.rank_project import write_project
from memtax.core.camera import yaw_poses
from memtax.core.errors import MemtaxError
from tests.support.datasets import put, sample_list
from tests.support.oracles import save_folder
from tests.support.project import Project
from tests.support.rooms import HFOV, SmallProject, film, path_of, video


def away_and_back(frames, degrees=80):
    return np.interp(range(frames), [0, (frames - 1) / 2, frames - 1], [0, degrees, 0])


def rollout(frames, start=0, degrees=80, forgets=False):
    pictures = film(yaw_poses(start + away_and_back(frames, degrees)))
    if forgets:
        pictures[frames // 2 :] = pictures[frames // 2 :, ::-1]
    return pictures


def rank(folder, *arguments, status=0):
    """The table's rows by model, and all that was printed."""
    ran = Project.existing(folder).memtax("rank", *arguments, status=status)
    header, *lines = (line.split() for line in ran.text.splitlines() if line.startswith(("suite ", "rollouts ")))
    names = [name.removesuffix("↓").lower() for name in header]
    return {line[2].removesuffix("†"): dict(zip(names, line, strict=False)) for line in lines}, ran


@pytest.mark.slow
def test_folders_of_any_lengths_are_ranked_and_the_suite_repeats_it(tmp_path):
    (tmp_path / "forgets").mkdir()
    for name, start in (("hall", 0), ("Yard 2", 120)):
        video(tmp_path / f"my model/{name}.mp4", rollout(21 + start // 20, start))
        save_folder(tmp_path / "forgets" / name.upper(), rollout(31, start, forgets=True))
        video(tmp_path / f"frozen/{name}/video.mp4", rollout(9, start, degrees=0))
    video(tmp_path / "unfinished/hall.mp4", rollout(21))
    video(tmp_path / "forgets/grid.mp4", rollout(9))
    rows, ran = rank(tmp_path, "frozen", "forgets", "unfinished", "my model", status=1)

    assert [(row["place"], name) for name, row in rows.items()][:2] == [("1", "my_model"), ("2", "forgets")]
    assert rows["frozen"]["place"] == rows["unfinished"]["place"] == "-"
    assert float(rows["my_model"]["revisit_gain"]) >= 0.9 and float(rows["forgets"]["revisit_gain"]) <= 0.2
    for words in ("my_model remembers best", "Left out of forgets: grid", "unfinished lacks Yard 2", "looks away less"):
        assert words in ran
    assert "number of frames" not in ran
    project = Project.existing(tmp_path / "ranking")
    assert "open ranking/results/report/index.html" in ran and (project.out / "report/index.html").is_file()

    shutil.copy(tmp_path / "my model/Yard 2.mp4", tmp_path / "unfinished")
    assert "0 generated, 1 scored from existing videos, 7 reused" in project.run()
    assert (
        f"{float(project.summary('res_rollouts_my_model')[0]['revisit_gain']):.3f}" == rows["my_model"]["revisit_gain"]
    )


@pytest.mark.slow
def test_truth_poses_and_a_lens_hold_the_camera_to_its_path(tmp_path):
    video(tmp_path / "truth/a.mp4", rollout(25))
    np.save(put(tmp_path / "poses/a.npy"), yaw_poses(away_and_back(25)))
    video(tmp_path / "full/videos/a.mp4", rollout(49))
    video(tmp_path / "short/videos/a.mp4", rollout(25, degrees=35))
    rows, ran = rank(tmp_path, "short/videos", "full/videos", "--truth=truth", "--poses=poses", f"--hfov={HFOV}")
    assert (rows["full"]["place"], rows["short"]["revisit_gain"]) == ("1", "0.000")
    assert float(rows["full"]["rot_err"]) < 1 and float(rows["full"]["psnr"]) > float(rows["short"]["psnr"])
    assert "short: the camera's motion cost it revisit gain on 1 of 1 samples." in ran
    summary = Project.existing(tmp_path / "ranking").memtax("summarize")
    assert "Gain was lost on 1 sample (a), because the camera turned too little" in summary


@pytest.mark.slow
def test_a_truth_does_not_rule_out_playing_backwards_and_the_ranking_says_so(tmp_path):
    for name in ("truth", "copy"):
        video(tmp_path / name / "a.mp4", rollout(25))
    _, ran = rank(tmp_path, "copy", "--truth=truth")
    assert "plays its first half backwards" in ran and "looks away less" not in ran


def test_a_ranking_with_no_ranked_model_fails_and_says_why(tmp_path):
    video(tmp_path / "frozen/a.mp4", rollout(9, degrees=0))
    _, ran = rank(tmp_path, "frozen", status=1)
    assert "No method is ranked" in ran and ran.text.count("most of its videos do not move") == 1


@pytest.fixture
def folders(tmp_path):
    for name in ("a", "b"):
        video(tmp_path / name / "x.mp4", rollout(3))
    return [tmp_path / "a", tmp_path / "b"]


@pytest.mark.slow
def test_a_lens_without_a_truth_takes_each_videos_shape(tmp_path):
    tilt = np.stack([path_of(2, 0, pitch, to=0)[1] for pitch in away_and_back(21, 30)])
    np.save(tmp_path / "tilt.npy", tilt)
    video(tmp_path / "strip/a.mp4", np.ascontiguousarray(film(tilt)[:, 15:75]))
    video(tmp_path / "wide/a.mp4", film(tilt))
    rows, _ = rank(tmp_path, "strip", "wide", "--poses=tilt.npy", f"--hfov={HFOV}")
    assert [row["place"] for row in rows.values()] == ["1", "1"]
    assert max(float(row["rot_err"]) for row in rows.values()) < 1


def test_one_of_two_models_cannot_take_a_video_from_the_other_by_lacking_it(tmp_path, folders):
    video(tmp_path / "a/hard.mp4", rollout(3))
    assert write_project(tmp_path / "out", folders, None, None, None).cases == 4


def test_its_own_config_is_replaced_and_an_edited_one_is_not(tmp_path, folders):
    config = tmp_path / "out/memtax.toml"
    write_project(config.parent, folders[:1], None, None, None)
    assert write_project(config.parent, folders, None, None, None).methods == ["a", "b"]
    config.write_text(edited := config.read_text() + "[[threshold]]\nmin_revisit_gain = 0.5\n")
    with pytest.raises(MemtaxError, match="was edited since"):
        write_project(config.parent, folders, None, None, None)
    assert config.read_text() == edited


@pytest.mark.parametrize(
    ("more", "options", "message"),
    [
        (["nowhere"], {}, "no such folder"),
        (["a/x.mp4"], {}, "a file. Give a folder"),
        (["a"], {}, "is given twice"),
        (["empty"], {}, "has no video or folder of frames. It holds notes.txt"),
        ([], {"truth": "other"}, "No video can be ranked"),
        ([], {"poses": "empty"}, "has no poses for x"),
        ([], {"poses": "typo.npy"}, "typo.npy: no such file"),
        ([], {"poses": "one_way.npy"}, "does not end where it began"),
        ([], {"hfov": 1.2}, "Degrees, not radians"),
    ],
)
def test_what_cannot_be_ranked_is_refused_before_anything_is_written(tmp_path, folders, more, options, message):
    put(tmp_path / "empty/notes.txt", "")
    np.save(tmp_path / "one_way.npy", path_of(9, 10, 0))
    video(tmp_path / "other/y.mp4", rollout(3))
    truth, poses = (tmp_path / options[name] if name in options else None for name in ("truth", "poses"))
    with pytest.raises(MemtaxError, match=message):
        write_project(tmp_path / "out", folders + [tmp_path / name for name in more], truth, poses, options.get("hfov"))
    assert not (tmp_path / "out").exists()


@pytest.fixture
def photos(tmp_path):
    project = SmallProject(tmp_path)
    Image.fromarray(film(yaw_poses([0]))[0]).save(put(tmp_path / "photos/Hall.png"))
    return project


def test_a_task_starts_from_photos_and_their_prompts(photos):
    task = {"images": "photos", "yaw": [0, 60, 0], "hfov": 70}
    photos.configure(data=None, tasks={"look": task}, methods={"recall": {}}, revisit_gain=True)
    assert "Hall.png: has no prompt. Put Hall.txt beside it" in photos.run(status=1)
    put(photos.folder / "photos/prompt.txt", "A hall.")
    photos.run()
    result = json.loads((photos.out / "res_look_recall/Hall/metrics.json").read_text())
    assert (result["prompt"], result["hfov"], result["frames"]) == ("A hall.", 70, 162)
    assert result["revisit_gain"] >= 0.9


def test_a_short_turn_from_a_photo_costs_the_gain_only_once_the_lens_is_given(photos):
    video(photos.folder / "short/Hall.mp4", rollout(162, degrees=30))
    for lens, gain in (({}, 1), ({"hfov": 52.67}, 0)):
        task = {"images": "photos", "yaw": [0, 60, 0], **lens}
        methods = {"short": {"videos": "short"}}
        photos.configure(data=None, tasks={"look": task}, methods=methods, revisit_gain=True, camera_check=True)
        photos.run()
        [row] = photos.summary("res_look_short", "per_sample.csv")
        assert (row["camera_flag"], float(row["revisit_gain"])) == ("short_turn", pytest.approx(gain, abs=0.05))


@pytest.mark.parametrize(("labels", "gain"), [({}, 0), ({"honours_fov": False}, 1)])
def test_on_ov_a_short_turn_is_free_only_for_a_model_that_takes_no_lens(photos, labels, gain):
    sample_list(photos.folder / "samples.jsonl", {"mode": "OV", "image": "photos/Hall.png"})
    video(photos.folder / "short/OV_Hall.mp4", rollout(162, degrees=25))
    photos.configure(methods={"short": {"videos": "short", "labels": labels}}, revisit_gain=True)
    photos.run()
    assert photos.metrics("OV_Hall", "short")["revisit_gain"] == pytest.approx(gain, abs=0.05)


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({}, "Set `images` to a folder"),
        ({"hfov": 60}, "is the lens of `images`"),
        ({"images": "no"}, "not a folder of"),
    ],
)
def test_a_task_without_pictures_says_what_it_needs(photos, task, message):
    photos.configure(data=None, tasks={"spin": task})
    assert message in photos.run(status=4)
