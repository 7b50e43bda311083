import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from memtax.core.camera import yaw_poses
from memtax.core.errors import ModelError
from memtax.core.protocol import TASKS
from memtax.models.hydra.adapter import HyDRA
from memtax.models.hydra.plan import KEPT, windows

IDENTITY = [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0]


@pytest.mark.parametrize(("frames", "calls"), [(162, 3), (243, 4), (324, 5), (76, 1), (77, 2), (1, 0)])
def test_number_of_calls(frames, calls):
    assert len(windows(frames)) == calls


def test_a_window_doubles_its_first_and_last_frame():
    first, second, last = windows(162)
    assert first.context.tolist() == [0] * 77
    assert first.target.tolist() == second.context.tolist() == [1, *range(1, 76), 75]
    assert second.target.tolist() == last.context.tolist() == [76, *range(76, 151), 150]
    assert last.target.tolist() == [151, *range(151, 162), *[161] * 65]


@given(st.integers(1, 400))
def test_frame_j_has_pose_j(frames):
    poses_of_kept = [0, *(frame for window in windows(frames) for frame in window.target[KEPT])]
    assert poses_of_kept[:frames] == list(range(frames))
    assert set(poses_of_kept[frames:]) <= {frames - 1}


def test_turning_right_then_moving_forward():
    poses = yaw_poses([0] * 4 + [30] * 72)
    poses[8:, :3, 3] = poses[8, :3, 2]
    context, target = windows(76)[0].cameras(poses)
    assert context.shape == target.shape == (20, 12)
    np.testing.assert_allclose([*context, target[0]], [IDENTITY] * 21)
    np.testing.assert_allclose(target[1], [0.866, 0, 0.5, 0, 0, 1, 0, 0, -0.5, 0, 0.866, 0], atol=1e-4)
    np.testing.assert_allclose(target[2], [0.866, 0, 0.5, 0.5, 0, 1, 0, 0, -0.5, 0, 0.866, 0.866], atol=1e-4)


def test_both_tracks_start_from_the_first_target_pose_and_stay_in_metres():
    poses = yaw_poses([90] * 162)
    poses[:, 0, 3] = np.arange(162) * 0.1
    context, target = windows(162)[1].cameras(poses)
    np.testing.assert_allclose(context[[0, 1, 19], 11], [-7.5, -7.2, -0.1])
    np.testing.assert_allclose(target[[0, 1, 19], 11], [0, 0.3, 7.4])
    np.testing.assert_allclose(np.delete(target, 11, axis=1), [IDENTITY[:11]] * 20, atol=1e-12)


def test_pure_rotation_has_no_translation():
    poses = TASKS["A"].trajectory()
    tracks = np.array([window.cameras(poses) for window in windows(len(poses))])
    assert np.isfinite(tracks).all()
    assert not tracks[..., 3::4].any()


def test_a_checkout_without_the_negative_prompt_is_refused(tmp_path):
    (tmp_path / "infer_hydra.py").write_text("steps = 50\n")
    with pytest.raises(ModelError, match="negative_prompt"):
        HyDRA("cpu", str(tmp_path), checkpoint="hydra.ckpt", base_model="wan")
