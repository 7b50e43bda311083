"""Real frames and real models' videos, through the suite."""

import csv
import shutil
from collections import defaultdict

import cv2
import numpy as np
import pytest
from scipy.stats import mannwhitneyu

import memtax
from memtax.core.camera import yaw_poses
from memtax.media.images import resize, write_image
from memtax.media.read import InMemory, count_frames, first_frame, read_frames
from memtax.metrics.engine.comparison import VideoOptions
from memtax.metrics.engine.scoring import score_closure, score_videos
from tests.metrics.checks.test_defects import results_of
from tests.support import known_memory as known
from tests.support import panorama
from tests.support.datasets import put
from tests.support.probes import SSIM, request_for, scored
from tests.support.project import Project
from tests.support.rooms import dataset, video
from tests.support.videos import encode

pytestmark = pytest.mark.slow

CLIPS = ("007", "020")
MODELS = ("lingbot", "ltxvideo", "svc", "wan")


def imported(*names):
    return {name: {"videos": name} for name in names}


@pytest.mark.parametrize(
    ("mode", "names"),
    [
        ("OV", None),
        ("A", ["four frames late", "no memory", "no memory, two thirds of the turn", "half forgotten"]),
        ("spin", ["0.9 of the rate", "no memory", "half the turn", "rewound", "scrolling"]),
        ("pause0", ["no memory"]),
    ],
)
def test_videos_whose_memory_is_known_keep_their_bounds(real_data, mode, names):
    """`python -m tests.metrics.memory.fools` takes all of them through the suite."""
    cases = known.cases(panorama.panorama(real_data), mode)
    for name in names or cases:
        make, least, most = cases[name]
        frames = make()
        assert least <= scored(frames, request_for(frames[0], mode), mode).get("revisit_gain") <= most, name


def test_a_walk_with_parallax_that_ends_half_a_metre_off_keeps_its_gain():
    assert (
        score_closure(InMemory(known.walk(), "video"), None, SSIM, VideoOptions(gain=True)).get("revisit_gain") >= 0.75
    )


def test_rollouts_that_remember_gain_more_than_those_that_do_not(real_data):
    """Their labels are model-labelled."""
    folder, gains = real_data / "labelled-rollouts", defaultdict(list)
    for row in csv.DictReader((folder / "labels.csv").read_text().splitlines()):
        found = memtax.score(folder / f"{row['id']}.mp4", closure=True, metrics=["psnr"])
        gains[row["label"]].append(found.revisit_gain)
    assert sum(map(len, gains.values())) == 44 and all(0 <= gain <= 1 for own in gains.values() for gain in own)
    for others in (gains["forgets"], gains["never_left"] + gains["no_return"]):
        assert mannwhitneyu(gains["remembers"], others).statistic >= 0.95 * len(gains["remembers"]) * len(others)


def test_noise_that_nobody_can_see_does_not_move_the_gain_of_a_walk_through_the_dark(real_data):
    frames, gains = np.stack(list(read_frames(real_data / "labelled-rollouts/wb_fantasy.mp4"))), []
    for seed in range(1, 6):
        noise = np.random.default_rng(seed).integers(-1, 2, frames.shape, np.int16)
        noisy = InMemory((frames + noise).clip(0, 255).astype(np.uint8), "video")
        gains.append(score_closure(noisy, None, SSIM, VideoOptions(gain=True)).get("revisit_gain"))
    assert np.ptp(gains) <= 0.1


@pytest.mark.parametrize("name", ["mb_Real_007_gt", "mb_Real_007_svc", "wmem_w_mem_gen"])
def test_a_copy_of_a_truth_with_faint_and_changing_parts_gains_it_all(real_data, name):
    truth = real_data / f"labelled-rollouts/{name}.mp4"
    [found] = score_videos([truth], truth, SSIM, VideoOptions(gain=True), returns=True)
    assert found.get("revisit_gain") >= 0.98


def test_a_cycle_of_a_real_walk_has_a_gain(real_data, tmp_path):
    walks = sorted(real_data.glob("realestate10k-walks/*.mp4"))
    for walk in walks:
        out = np.stack(list(read_frames(walk)))
        video(tmp_path / "remembers" / walk.name, np.concatenate([out, out[-2::-1]]))
        video(tmp_path / "stands" / walk.name, out[[0] * 31])
    project = Project(tmp_path)
    lines = [{"id": one.stem, "video": str(one), "poses": str(one.with_suffix(".txt")), "hfov": None} for one in walks]
    dataset(tmp_path, *lines, methods=imported("remembers", "stands"), frames=31, cycle=True)
    project.run()
    remembers, stands = (project.summary(f"res_rooms_{name}")[0] for name in ("remembers", "stands"))
    assert remembers["revisit_samples"] == stands["revisit_samples"] == "3"
    assert float(remembers["revisit_gain"]) >= 0.9 and float(stands["revisit_gain"]) == 0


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
    assert ("plays its first half backwards" in project.run("-m", "turn")) == (name == "lyra")

    result = results_of(project, "turn", name)["OV_s0"]
    given, invented = result["revisits"]["pairs"]
    assert (given["kind"], invented["kind"], result["warnings"]) == ("input", "invented", [])
    if name == "lyra":
        assert given["gain"] >= 0.9 and result["revisit_gain"] >= 0.6
    else:
        assert result["revisit_gain"] <= 0.2 and result["camera"]["flag"] == "over_turn"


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
    ran = project.run("-v")

    found = {name: list(results_of(project, "memobench", name).values()) for name in methods}
    order = sorted(MODELS, key=lambda name: sum(result["rot_err"] for result in found[name]))
    assert order[0] == "svc" and "ltxvideo" in order[-2:]
    assert all(result["defects"] == [] for name in MODELS for result in found[name])
    assert all(result["warnings"] == [] for name in ("lingbot", "svc", "wan") for result in found[name])
    # LTX-Video's frame 0 shows 97.5% of its input's width.
    for result in found["ltxvideo"]:
        [warning] = result["warnings"]
        assert "Frame 0 is a crop from the middle of the input" in warning
    for name, defect in (("blurred", "no_motion"), ("black", "goes_blank"), ("other", "wrong_start")):
        assert all(defect in result["defects"] for result in found[name]), name
    rows = {words[1]: line for line in ran.text.splitlines() if (words := line.split())[:1] == ["memobench"]}
    unranked = {name for name, line in rows.items() if "not ranked" in line}
    assert unranked >= {"blurred", "black", "other", "still"} and not unranked & {"svc", "lingbot", "wan"}, ran
