import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from memtax.core.camera import Lens, yaw_poses
from memtax.core.errors import ConfigError
from memtax.core.protocol import TASKS, Request
from memtax.models.i3dm import plan
from memtax.models.i3dm.adapter import I3DM
from memtax.models.upstream import focal_and_centre

PATHS = {"base_model": "absent", "checkpoint": "absent", "retrieval_checkpoint": "absent"}


def placed(yaws, positions):
    poses = yaw_poses(yaws)
    poses[:, :3, 3] = positions
    return poses


def turn_then_step():
    """Four copies of the first view as context, then: that view, 30° to the right, and 1 m forward from there."""
    return placed([0] * 5 + [30, 30], [[0, 0, 0]] * 6 + [[0.5, 0, 0.75**0.5]])


@pytest.mark.parametrize(("frames", "count"), [(1, 1), (77, 1), (78, 2), (153, 2), (162, 3), (243, 4), (324, 5)])
def test_clips_give_frame_j_pose_j_and_hold_the_last(frames, count):
    poses = placed(np.zeros(frames), np.arange(frames)[:, None])
    clips = [clip[:, 0, 3].tolist() for clip in plan.clips(poses)]
    assert [len(clip) for clip in clips] == [77] * count
    assert [clip[0] for clip in clips[1:]] == [clip[-1] for clip in clips[:-1]]
    joined = clips[0][:1] + [index for clip in clips for index in clip[1:]]
    assert joined == [*range(frames), *[frames - 1] * (76 * count + 1 - frames)]


def test_intrinsics_follow_the_stretch_of_each_axis():
    def lens_of(width, height):
        request = Request(
            np.zeros((height, width, 3), np.uint8), "", yaw_poses([0]), Lens.square_pixels(90, width, height), 0
        )
        return focal_and_centre(request, 640, 352)

    assert lens_of(640, 352) == pytest.approx([320, 320, 320, 176])
    assert lens_of(100, 100) == pytest.approx([320, 176, 320, 176])


def test_memory_poses_match_figures_from_upstream():
    expected = placed([-8.449] * 5 + [21.551] * 2, [[-0.0488, 0, -0.1235]] * 6 + [[0.2925, 0, 0.7407]])
    np.testing.assert_allclose(plan.memory_poses(turn_then_step()), expected, atol=1e-4)


def test_control_poses_scale_only_the_translation_of_a_copy():
    poses = turn_then_step()
    np.testing.assert_allclose(plan.control_poses(poses, 2)[-1:], placed([30], [1, 0, 3**0.5]))
    np.testing.assert_array_equal(plan.control_poses(poses, 1), turn_then_step())


@pytest.mark.parametrize("position", [(0, 0, 0), (12.3, -1.7, 456.7)])
def test_a_camera_that_only_turns_stays_at_the_origin(position):
    poses = TASKS["A"].trajectory()[:77:4]
    poses[:, :3, 3] = position
    poses[::2, :3, 3] = np.nextafter(np.float32(position), np.float32(1000))
    np.testing.assert_allclose(plan.memory_poses(poses), yaw_poses(np.linspace(-21.375, 21.375, 20)), atol=1e-12)


def test_views_that_cancel_keep_their_geometry():
    poses = np.array([np.eye(4), np.diag([-1.0, 1, -1, 1])])
    np.testing.assert_array_equal(plan.memory_poses(poses), poses)


@given(st.floats(0.01, 1000), st.floats(-180, 180), st.tuples(*[st.floats(-100, 100)] * 3))
def test_memory_poses_ignore_units_and_the_world_frame(scale, yaw, shift):
    moved = placed([yaw], shift) @ plan.control_poses(turn_then_step(), scale)
    np.testing.assert_allclose(plan.memory_poses(moved), plan.memory_poses(turn_then_step()), atol=1e-8)


def test_the_cpu_is_refused_with_the_setting_to_change():
    with pytest.raises(ConfigError, match="Set `gpus` to 1"):
        I3DM("cpu", "absent", **PATHS)
