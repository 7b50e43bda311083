"""How well the turn is measured."""

import functools
import json
import subprocess
import sys
from dataclasses import asdict

import numpy as np
import pytest
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from memtax.core.camera import Lens, yaw_poses
from memtax.core.errors import ConfigError, InputError
from memtax.core.protocol import TASKS
from memtax.media.images import resize, write_image
from memtax.media.read import read_frames
from memtax.metrics.camera.check import check_camera
from memtax.metrics.camera.tracking import TRACKING_SIZE, small_grey
from tests.support.films import HFOV, and_back, film, view
from tests.support.probes import PATHS


@pytest.mark.parametrize(("mode", "turn"), [("OV", 45), ("A", 90)])
def test_a_rendered_turn_is_within_five_percent(pan, tmp_path, mode, turn):
    video = film(tmp_path, and_back(pan[: turn // 3 + 1]))
    check = check_camera(video, hfov=HFOV, commanded=TASKS[mode].trajectory())
    assert check.peak_turn_deg == pytest.approx(turn, rel=0.05)
    assert (check.flag, check.reason, check.axis, check.commanded_turn_deg) == (None, None, "yaw", turn)
    assert (check.turnaround_frame, check.turnaround_psnr, check.hfov_assumed) == (turn // 3, None, False)


@pytest.mark.parametrize("turn", [30, -20])
def test_a_tilt_is_measured_as_pitch_with_up_positive(tmp_path, turn):
    check = check_camera(film(tmp_path, and_back([view(tilt=tilt) for tilt in np.linspace(0, turn, 13)])), hfov=HFOV)
    assert (check.flag, check.axis, check.turnaround_frame) == (None, "pitch", 12)
    assert check.peak_turn_deg == pytest.approx(turn, rel=0.05)


def test_a_fast_turn_past_180_degrees_does_not_wrap(tmp_path):
    headings = np.arange(0, -211, -7)
    video = film(tmp_path, [view(heading, hfov=80) for heading in headings])
    check = check_camera(video, hfov=80, commanded=yaw_poses(headings))
    assert (check.flag, check.commanded_turn_deg) == (None, -210)
    assert check.peak_turn_deg == pytest.approx(-210, rel=0.05)


@pytest.mark.parametrize(("mode", "turn", "peak_frame"), [("spin", 540, 161), ("pause1", 90, 27)])
def test_a_turn_and_a_half_and_a_turn_with_pauses_are_measured(tmp_path, mode, turn, peak_frame):
    poses, seen = PATHS[mode].poses, functools.cache(view)
    headings = np.degrees(np.arctan2(poses[:, 0, 2], poses[:, 2, 2]))[::3]
    video = film(tmp_path, [seen(round(heading / 3.75) * 3.75 % 360) for heading in headings])
    check = check_camera(video, hfov=HFOV, commanded=poses, closure=True)
    assert (check.flag, check.commanded_turn_deg, check.turnaround_frame) == (None, turn, peak_frame)
    assert check.peak_turn_deg == pytest.approx(turn, rel=0.05)


@pytest.mark.parametrize("size", [(832, 480), (1280, 720), (1920, 1080), (1921, 1081), (2559, 1440), (3840, 2160)])
def test_a_frame_of_any_size_is_shrunk_as_by_averaging(size):
    def averaged(frame):
        return np.array(Image.fromarray(frame).convert("L").resize(TRACKING_SIZE, Image.Resampling.BOX))

    picture = resize(view(), *size)
    assert peak_signal_noise_ratio(averaged(picture), small_grey(picture)) > 35
    # White noise shows what a shrink lets through.
    noise = np.random.default_rng(0).integers(0, 256, picture.shape, np.uint8)
    assert small_grey(noise).std() <= 1.05 * averaged(noise).std()


def test_a_stretched_video_is_measured_with_its_vertical_field_of_view(tmp_path):
    video = film(tmp_path, [resize(view(tilt=tilt), 200, 200) for tilt in range(0, 21, 2)])
    check = check_camera(video, hfov=HFOV, vfov=Lens.square_pixels(HFOV, 384, 216).vfov)
    assert check.peak_turn_deg == pytest.approx(20, rel=0.05)


def test_a_watermark_bars_and_flicker_do_not_bend_the_turn(pan, tmp_path):
    frames = np.array([frame * (0.8 + 0.1 * (index % 3)) for index, frame in enumerate(pan[:16])])
    frames[:, :20] = frames[:, -20:] = 0
    frames[:, 130:190, 20:120] = np.random.default_rng(0).integers(0, 2, (12, 20, 1)).repeat(5, 0).repeat(5, 1) * 255
    assert check_camera(film(tmp_path, frames), hfov=HFOV).peak_turn_deg == pytest.approx(45, rel=0.05)


def test_a_frame_folder_gives_the_same_plain_result_every_time(pan, tmp_path):
    for index, frame in enumerate(pan[:5]):
        write_image(tmp_path / f"{index}.png", frame)
    first, second = (asdict(check_camera(tmp_path, hfov=None, closure=True)) for _ in range(2))
    assert first == second == json.loads(json.dumps(first, allow_nan=False))
    assert {type(value) for value in first.values()} <= {float, int, str, bool, list, type(None)}
    assert (first["hfov"], first["hfov_assumed"], first["commanded_turn_deg"]) == (60, True, None)


@pytest.mark.parametrize(("commanded", "turnaround"), [(None, 4), (yaw_poses([0, 12, 8, 4, 0]), 2)])
def test_closure_compares_the_turnaround_frame_with_the_first(pan, tmp_path, commanded, turnaround):
    video = film(tmp_path, and_back(pan[:5]))
    check = check_camera(video, hfov=HFOV, commanded=commanded, closure=True)
    frames = list(read_frames(video))
    pair = resize(frames[0], 640, 352), resize(frames[turnaround], 640, 352)
    assert check.turnaround_frame == turnaround
    assert check.turnaround_psnr == pytest.approx(peak_signal_noise_ratio(*pair))
    assert check.turnaround_ssim == pytest.approx(structural_similarity(*pair, channel_axis=2))


@pytest.mark.slow
@pytest.mark.parametrize("clip", ["007", "020"])
def test_on_real_previews_the_truth_turns_and_ltxvideo_does_not(real_data, clip):
    previews = real_data / "memobench-previews"
    truth = check_camera(previews / "dataset" / "Real" / clip / f"{clip}.mp4", hfov=None)
    still = check_camera(previews / "generated" / "ltxvideo" / f"{clip}.mp4", hfov=None)
    assert (truth.flag, still.flag) == (None, "frozen")
    assert truth.peak_turn_deg > 25
    assert abs(still.peak_turn_deg) < 3


@pytest.mark.parametrize("angle", [0, 180, -60, float("nan")])
@pytest.mark.parametrize("name", ["hfov", "vfov"])
def test_an_impossible_field_of_view_is_refused(tmp_path, name, angle):
    with pytest.raises(ConfigError, match=f"{name} is"):
        check_camera(tmp_path, **{"hfov": 60, name: angle})


@pytest.mark.parametrize("poses", [np.empty((0, 4, 4)), np.eye(4), np.full((3, 4, 4), np.nan)])
def test_unusable_poses_are_refused(pan, tmp_path, poses):
    with pytest.raises(InputError, match="commanded poses"):
        check_camera(film(tmp_path, pan[:2]), hfov=HFOV, commanded=poses)


def test_the_version_is_importable_without_heavy_libraries():
    code = "import sys; from memtax.metrics.camera import CAMERA_CHECK_VERSION; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"cv2", "av", "scipy", "skimage", "numba", "torch"} & set(loaded)
