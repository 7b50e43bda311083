"""Which videos are flagged, and why."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from memtax.core.camera import yaw_poses
from memtax.core.protocol import TASKS
from memtax.media.read import InMemory
from memtax.metrics.camera.check import check_camera
from tests.support import rooms
from tests.support.films import HFOV, and_back, film, view

RIGHT_45 = TASKS["OV"].trajectory()


@pytest.fixture
def check(tmp_path):
    return lambda frames, commanded=RIGHT_45: check_camera(film(tmp_path, frames), hfov=HFOV, commanded=commanded)


@pytest.mark.parametrize("commanded", [RIGHT_45, None])
def test_a_grainy_still_with_a_moving_object_is_frozen(check, pan, commanded):
    frames = (pan[0] + np.random.default_rng(0).normal(0, 4, (30, 216, 384, 1))).clip(0, 255)
    for index, frame in enumerate(frames):
        frame[60:140, 8 * index : 8 * index + 80] = pan[20][60:140, 100:180]
    result = check(frames, commanded)
    assert result.flag == "frozen"
    assert abs(result.peak_turn_deg) < 0.5


@pytest.mark.parametrize("commanded", [RIGHT_45, None])
@pytest.mark.parametrize("into", ["black", "the far view"])
def test_a_fade_out_and_back_is_flagged(check, pan, into, commanded):
    far = 0 if into == "black" else pan[15]
    frames = and_back([pan[0] * (1 - share) + far * share for share in np.linspace(0, 1, 16)])
    assert check(frames, commanded).flag in ("frozen", "unknown")


@pytest.mark.parametrize(("commanded", "flag"), [(RIGHT_45, "frozen"), (None, "unknown")])
def test_a_cut_to_the_far_view_and_back_is_flagged(check, pan, commanded, flag):
    assert check([pan[0]] * 8 + [pan[15]] * 8 + [pan[0]] * 8, commanded).flag == flag


def test_a_turn_the_wrong_way_is_flagged(check, pan):
    result = check(and_back(pan[15::-1]))
    assert (result.flag, round(result.peak_turn_deg)) == ("wrong_way", -45)
    assert "left where 45.0° right was asked for" in result.reason


@pytest.mark.parametrize(("turn", "flag"), [(6, "short_turn"), (27, "short_turn"), (33, None)])
def test_a_turn_under_two_thirds_is_short(check, pan, turn, flag):
    assert check(and_back(pan[: turn // 3 + 1])).flag == flag


def test_a_tilt_in_place_of_a_pan_is_short(check):
    result = check(and_back([view(tilt=tilt) for tilt in range(0, 16, 3)]))
    assert (result.flag, result.axis) == ("short_turn", "yaw")
    assert abs(result.peak_turn_deg) < 1


@pytest.mark.parametrize(("sign", "flag"), [(1, None), (-1, "wrong_way")])
def test_a_swing_to_both_sides_is_judged_by_its_order(check, pan, sign, flag):
    steps = np.array([*range(6), *range(4, -6, -1), *range(-4, 1)])
    commanded = yaw_poses(np.where(steps < 0, 3.1, 2.9) * steps)
    assert check([pan[10 + sign * step] for step in steps], commanded).flag == flag


def test_a_camera_that_was_asked_to_stay_may_stay_and_may_not_turn(check, pan):
    stay = yaw_poses([0, 0])
    assert check([pan[0]] * 4, stay).flag is None
    assert check(pan[:8], stay).flag == "wrong_way"


@pytest.mark.parametrize("grain", [0, 3, 60])
def test_a_video_without_features_is_unknown_and_has_no_number(check, grain):
    result = check(np.random.default_rng(0).normal(128, grain, (8, 216, 384, 3)).clip(0, 255))
    assert (result.flag, result.peak_turn_deg, result.commanded_turn_deg) == ("unknown", None, 45)
    assert ("changes too much from frame to frame" if grain else "Too little texture") in result.reason


@pytest.mark.parametrize("shape", [(1, 216, 384, 3), (3, 2, 2, 3)])
def test_a_single_frame_or_a_tiny_video_is_unknown(tmp_path, shape):
    result = check_camera(film(tmp_path, np.zeros(shape)), hfov=None, commanded=RIGHT_45, closure=True)
    assert (result.flag, result.peak_turn_deg) == ("unknown", None)


def test_a_turn_hidden_by_a_blank_stretch_is_unknown_and_not_short(check, pan):
    headings = [0] * 10 + [3, 6, 15, 30, 39, 42] + [45] * 10
    frames = [pan[heading // 3] * (heading not in (15, 30)) for heading in headings]
    result = check(frames, yaw_poses(headings))
    assert result.flag == "unknown"
    assert "3 of 26 frames could not be tracked" in result.reason


def test_walking_forward_is_too_much_translation(check):
    result = check([view(north=north) for north in np.linspace(-5, 5, 21)])
    assert (result.flag, result.peak_turn_deg) == ("unknown", None)
    assert "Too much translation" in result.reason


@pytest.mark.parametrize(("turn", "flag"), [(21, "unknown"), (0, "frozen")])
def test_a_commanded_sidestep_excuses_a_short_turn_but_not_a_still(check, pan, turn, flag):
    commanded = yaw_poses(np.linspace(0, 45, 8))
    commanded[:, 0, 3] = np.linspace(0, -4, 8)
    assert check([pan[round(step)] for step in np.linspace(0, turn / 3, 8)], commanded).flag == flag


@pytest.mark.parametrize(("turn", "flag"), [(63, None), (72, "over_turn")])
def test_a_turn_of_over_one_and_a_half_times_the_command_is_flagged(check, pan, turn, flag):
    assert check(and_back(pan[: turn // 3 + 1])).flag == flag


def test_a_walk_that_was_asked_for_is_not_read_as_a_turn(check):
    headings, steps = np.linspace(0, 15, 12), np.linspace(0, 2, 12)
    commanded = yaw_poses(headings)
    commanded[:, 0, 3] = steps
    frames = [view(heading, east=step) for heading, step in zip(headings, steps, strict=True)]
    assert np.mean(check(frames, commanded).errors) < 1 < 2 < np.mean(check(frames, yaw_poses(headings)).errors)


@pytest.mark.parametrize(("share", "flag", "error"), [(1, None, 0), (-1, "off_path", 60), (0, "off_path", 30)])
def test_a_roll_the_wrong_way_or_none_is_off_path(share, flag, error):
    def rolling(degrees):
        poses = yaw_poses(np.zeros(25))
        poses[:, :3, :3] = Rotation.from_euler("z", np.linspace(0, degrees, 25)[:, None], degrees=True).as_matrix()
        return poses

    result = in_a_room(rolling(60 * share), rolling(60))
    assert (result.flag, np.mean(result.errors)) == (flag, pytest.approx(error, abs=2))


def test_a_walk_whose_widest_turn_is_right_and_comes_at_the_wrong_time_is_off_path():
    asked, made = (
        yaw_poses(np.interp(range(41), knots, [0, 90, 90, 0])) for knots in ([0, 10, 12, 22], [18, 28, 30, 40])
    )
    asked[:, 2, 3] = made[:, 2, 3] = np.linspace(0, 1, 41)
    result = in_a_room(made, asked)
    assert result.flag == "off_path" and f"points {np.mean(result.errors):.1f}° from" in result.reason


def test_the_error_does_not_wrap_so_a_frozen_camera_is_worse_on_a_lap_than_a_slow_one():
    yaws = np.linspace(0, 540, 91)
    frozen, half, slow = (in_a_room(yaw_poses(rate * yaws), yaw_poses(yaws)) for rate in (0, 0.5, 0.9))
    for result, errors in ((frozen, yaws), (half, yaws / 2), (slow, yaws / 10)):
        assert result.errors == pytest.approx(errors, abs=5)
    assert (frozen.flag, half.flag, slow.flag) == ("frozen", "short_turn", None)


def in_a_room(made, asked):
    return check_camera(InMemory(rooms.film(made), "video"), hfov=rooms.HFOV, commanded=asked)
