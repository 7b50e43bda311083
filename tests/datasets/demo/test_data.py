"""The demo's files, as the real readers see them."""

import cv2
import numpy as np
import pytest

from memtax.core.camera import relative_to, yaw_poses
from memtax.datasets.memobench.cameras import read_poses
from memtax.media.read import first_frame, read_frames
from memtax.metrics.camera.check import check_camera


@pytest.mark.slow
def test_every_task_has_samples_that_can_be_generated(listings, samples):
    assert {mode: len(found) for mode, found in samples.items()} == {"A": 3, "OV": 3, "D": 1, "synthetic": 1, "real": 1}
    for listing in listings:
        assert listing.absent == listing.notes == []
        for sample in listing.samples:
            assert "square" in sample.prompt() or "snowman" in sample.prompt()
            assert first_frame(sample.first_frame()).shape == (216, 384, 3)
            assert len(sample.trajectory()) == sample.task.frames
    assert len({sample.scene for sample in samples["A"]}) == 3


def ground_error(before, after, lens, pose, height):
    """The mean grey-level error on the paving when one frame is mapped onto another through the level ground."""
    matrix = lens.matrix(384, 216) - [[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]]
    rotation, position = pose[:3, :3], pose[:3, 3]
    to_before = matrix @ (rotation + np.outer(position, rotation[1]) / height) @ np.linalg.inv(matrix)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    mapped = cv2.warpPerspective(
        before.astype(np.float32), to_before, (384, 216), flags=flags, borderValue=[np.nan] * 3
    )
    errors = np.abs(mapped - after)[185:]
    assert np.isfinite(errors).mean() > 0.3
    return np.nanmean(errors)


@pytest.mark.parametrize("start", [0, 100, 170])
def test_replay_frames_agree_with_the_poses_from_the_real_reader(samples, start):
    [sample] = samples["D"]
    poses, paths = sample.trajectory(), sample.ground_truth()
    before, after = first_frame(paths[start]), first_frame(paths[start + 20])
    [pose] = relative_to(poses[start + 20 : start + 21], poses[start])

    def error(pose):
        return ground_error(before, after, sample.lens(), pose, height=2.0)

    turned_left, mirrored, backwards, too_far = (pose.copy() for _ in range(4))
    turned_left[:3, :3] = pose[:3, :3].T
    mirrored[0, 3] *= -1
    backwards[2, 3] *= -1
    too_far[:3, 3] *= 1.5
    assert min(map(error, (turned_left, mirrored, backwards, too_far))) > 3 * error(pose)

    # No pose that is 0.1° or 2 cm away fits as well.
    nudges = yaw_poses([0.1, -0.1, 0, 0, 0, 0])
    nudges[2:, :3, 3] = [(0.02, 0, 0), (-0.02, 0, 0), (0, 0, 0.02), (0, 0, -0.02)]
    assert min(map(error, pose @ nudges)) > error(pose)


def test_synthetic_frames_agree_with_their_poses(samples):
    [sample] = samples["synthetic"]
    frames, poses = list(read_frames(sample.ground_truth())), read_poses(sample.camera_file("poses"))
    [pose] = relative_to(poses[8:9], poses[0])
    unmoved = pose.copy()
    unmoved[:3, 3] = 0
    right, wrong = (ground_error(frames[0], frames[8], sample.lens(), one, height=1.6) for one in (pose, unmoved))
    assert right < 0.5 * wrong


@pytest.mark.parametrize(("mode", "axis", "turn"), [("synthetic", "yaw", -75), ("real", "pitch", 36)])
def test_clips_turn_as_their_poses_and_prompts_say(samples, mode, axis, turn):
    [sample] = samples[mode]
    check = check_camera(sample.ground_truth(), hfov=sample.lens().hfov, commanded=sample.trajectory())
    assert (check.flag, check.axis) == (None, axis)
    assert check.commanded_turn_deg == pytest.approx(turn, abs=0.01)
    assert check.peak_turn_deg == pytest.approx(turn, rel=0.05)
    exits, reenters = sample.phase_bounds()
    assert 5 < exits < check.turnaround_frame < reenters < 55
