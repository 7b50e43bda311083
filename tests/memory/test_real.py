"""Real frames and real models' videos, through the suite."""

import shutil

import cv2
import numpy as np
import pytest

from memtax.core.camera import Lens, yaw_poses
from memtax.core.protocol import CASM_HFOV
from memtax.media.images import resize, write_image
from memtax.media.read import count_frames, first_frame, read_frames
from tests.datasets.downloads import put
from tests.datasets.rooms import dataset
from tests.media.clips import encode
from tests.memory import panorama
from tests.memory.probes import PATHS, Forget, blurred, request_for, rewound, rollout
from tests.metrics.test_defects import results_of
from tests.suite.project import Project

pytestmark = pytest.mark.slow

SMALL = {
    "metrics": ["ssim"],
    "camera_check": True,
    "revisit_gain": True,
    "profile": "own",
    "profiles": {"own": {"size": "native"}},
}
CLIPS = ("007", "020")
MODELS = ("lingbot", "ltxvideo", "svc", "wan")


def imported(*names):
    return {name: {"videos": name} for name in names}


def test_perfect_memory_keeps_its_gain_when_the_camera_errs_and_nothing_else_gains(real_data, tmp_path):
    walls, lens = panorama.panorama(real_data), Lens.square_pixels(CASM_HFOV, panorama.WIDTH, panorama.HEIGHT)
    yaws = panorama.yaws_of(PATHS["spin"].poses)
    paths = {"exact": yaws, "off": panorama.ending_off(yaws, 4), "late": panorama.late(yaws, 4)}
    paths |= {"slow": 0.9 * yaws, "fast": 1.2 * yaws, "still": 0 * yaws}
    [image] = panorama.film(walls, [0], lens)
    forgetful = rollout(Forget, request_for(image, "spin"), 160)
    videos = {"forgetful": forgetful, "blurred": blurred(forgetful), "rewinder": rewound(forgetful)}

    project = Project(tmp_path)
    project.samples(1)
    write_image(tmp_path / "s0.png", image)
    for name in (*paths, *videos):
        frames = videos[name] if name in videos else panorama.film(walls, paths[name], lens)
        with put(tmp_path / name / "spin/OV_s0/video.npy").open("wb") as file:
            np.save(file, frames)
    project.configure(**SMALL, tasks={"spin": {}}, methods=imported(*paths, *videos))
    project.run("-m", "spin")

    found = {name: results_of(project, "spin", name)["OV_s0"] for name in (*paths, *videos)}
    gains = {name: result["revisit_gain"] for name, result in found.items()}
    assert gains["exact"] > 0.5
    for name in ("off", "late", "slow", "fast"):
        assert gains[name] >= 0.9 * gains["exact"], gains
        assert found[name]["ssim"] < 0.6 and found[name]["aligned_ssim"] > 0.9
    assert max(gains[name] for name in ("still", *videos)) <= 0.05, gains
    assert found["off"]["return_err"] == pytest.approx(4, abs=0.7)
    assert found["slow"]["rot_err"] == pytest.approx(0.1 * yaws.mean(), abs=0.7)
    assert "only 3 of the 4 revisits" in found["slow"]["revisits"]["reason"]
    assert not any(result["retraces"] for result in found.values())


@pytest.mark.parametrize("name", ["lyra", "matrixgame"])
def test_a_real_model_that_remembers_gains_and_one_that_forgets_does_not(real_data, tmp_path, name):
    rollout_file, project = real_data / f"worldmark-rollouts/{name}.mp4", Project(tmp_path)
    last = count_frames(rollout_file) - 1
    project.samples(1)
    write_image(tmp_path / "s0.png", first_frame(rollout_file))
    np.save(tmp_path / "poses.npy", yaw_poses(np.interp(range(last + 1), [0, last / 2, last], [0, -110, 0])))
    shutil.copy(rollout_file, put(tmp_path / name / "turn/OV_s0/video.mp4"))
    project.configure(
        camera_check=True, revisit_gain=True, tasks={"turn": {"poses": "poses.npy"}}, methods=imported(name)
    )
    assert "`spin` is the test that settles it" in project.run("-m", "turn")

    result = results_of(project, "turn", name)["OV_s0"]
    given, invented = result["revisits"]["pairs"]
    assert (given["kind"], invented["kind"], result["rewinds"], result["warnings"]) == ("input", "invented", False, [])
    if name == "lyra":
        assert given["gains"]["revisit_gain"] >= 0.45 and result["revisit_gain"] >= 0.25
    else:
        assert result["revisit_gain"] <= 0.05 and result["camera"]["flag"] == "over_turn"


def test_real_walks_are_measured_to_within_a_degree_and_a_half(real_data, tmp_path):
    project, walks = Project(tmp_path), sorted(real_data.glob("realestate10k-walks/*.mp4"))
    for walk in walks:
        shutil.copy(walk, put(tmp_path / "copies" / walk.name))
    lines = [{"id": one.stem, "video": str(one), "poses": str(one.with_suffix(".txt")), "hfov": None} for one in walks]
    dataset(tmp_path, *lines, methods=imported("copies"), frames=16)
    project.run()
    pooled = project.summary("res_rooms_copies")[0]
    assert pooled["rot_err_samples"] == "3" and float(pooled["rot_err"]) <= 1.5


def test_real_previews_rank_by_camera_error_and_empty_videos_take_no_place(real_data, tmp_path):
    project, previews = Project(tmp_path), real_data / "memobench-previews"
    for clip, other in zip(CLIPS, CLIPS[::-1], strict=True):
        frames = np.stack([resize(frame, 208, 120) for frame in read_frames(previews / f"generated/wan/{clip}.mp4")])
        encode(put(tmp_path / f"blurred/{clip}.mp4"), np.stack([cv2.GaussianBlur(frames[0], (0, 0), 2)] * 81))
        encode(put(tmp_path / f"black/{clip}.mp4"), frames * (np.arange(81) < 20).astype(np.uint8)[:, None, None, None])
        encode(put(tmp_path / f"other/{other}.mp4"), frames)
    methods = {name: {"videos": str(previews / "generated" / name)} for name in MODELS}
    methods |= imported("blurred", "black", "other")
    project.configure(camera_check=True, data={"memobench": str(previews / "dataset")}, methods=methods)
    ran = project.run()

    found = {name: list(results_of(project, "memobench", name).values()) for name in methods}
    order = sorted(MODELS, key=lambda name: sum(result["rot_err"] for result in found[name]))
    assert order[0] == "svc" and "ltxvideo" in order[-2:]
    assert all(result["warnings"] == result["defects"] == [] for name in MODELS for result in found[name])
    for name, defect in (("blurred", "no_motion"), ("black", "goes_blank"), ("other", "wrong_start")):
        assert all(defect in result["defects"] for result in found[name]), name
    rows = {words[1]: line for line in ran.text.splitlines() if (words := line.split())[:1] == ["memobench"]}
    unranked = {name for name, line in rows.items() if "not ranked" in line}
    assert unranked >= {"blurred", "black", "other", "still"} and not unranked & {"svc", "lingbot", "wan"}, ran
