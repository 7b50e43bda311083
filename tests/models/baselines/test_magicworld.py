import numpy as np
import pytest

from memtax.core.camera import Lens, yaw_poses
from memtax.core.errors import ConfigError
from memtax.core.protocol import Request
from memtax.models.magicworld import plan
from memtax.models.magicworld.adapter import MagicWorld

PATHS = dict.fromkeys(("checkpoint", "base_model", "uni3c", "depth_checkpoint"), "absent")


def rows_for(poses, width=832, height=480):
    image = np.zeros((height, width, 3), np.uint8)
    return plan.pose_rows(Request(image, "", poses, Lens.square_pixels(90, width, height), seed=0))


@pytest.mark.parametrize(("window", "counts"), [(81, [3, 4, 5]), (33, [6, 8, 11])])
def test_calls_per_task(window, counts):
    assert [len(plan.calls(frames, window)) for frames in (162, 243, 324)] == counts


@pytest.mark.parametrize("window", [5, 33, 81])
@pytest.mark.parametrize("frames", [2, 81, 82, 161, 162, 243, 324])
def test_each_call_starts_on_the_pose_of_its_start_image(frames, window):
    calls = np.array(plan.calls(frames, window))
    assert calls.shape[1] == window
    np.testing.assert_array_equal(calls[1:, 0], calls[:-1, -1])
    kept = [calls[0, 0], *calls[:, 1:].ravel()]
    assert kept[:frames] == list(range(frames))
    assert set(kept[frames:]) <= {frames - 1}
    assert len(kept) - frames < window - 1


def test_rows_are_world_to_camera_with_a_fractional_lens():
    poses = yaw_poses([0, 30, 30])
    poses[1:, :3, 3] = poses[1, :3, 2]
    poses[2, :3, 3] += poses[2, :3, 0]
    first, forward, then_right = rows_for(poses)
    lens = [0, 0.5, 0.8667, 0.5, 0.5, 0, 0]
    assert first == pytest.approx([*lens, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0], abs=1e-4)
    assert forward == pytest.approx([*lens, 0.866, 0, -0.5, 0, 0, 1, 0, 0, 0.5, 0, 0.866, -1], abs=1e-4)
    assert then_right[10::4] == pytest.approx([-1, 0, -1])


def test_the_lens_is_that_of_the_source_image():
    assert rows_for(yaw_poses([0]), 100, 200)[0, 1:5] == pytest.approx([0.5, 0.25, 0.5, 0.5])


def test_the_cpu_is_refused_with_the_setting_to_change():
    with pytest.raises(ConfigError, match="only on a GPU"):
        MagicWorld("cpu", "absent", **PATHS)
