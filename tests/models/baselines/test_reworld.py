import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm, logm
from scipy.spatial.transform import Rotation

from memtax.core.camera import yaw_poses
from memtax.core.protocol import TASKS
from memtax.models.reworld import plan


def turn_then_walk():
    """Turn right by 30° over frames 0 to 16, walk 1 m until frame 32, and stand there until frame 48."""
    poses = yaw_poses(np.minimum(np.arange(49) / 16, 1) * 30)
    poses[16:, :3, 3] = np.minimum(np.arange(33) / 16, 1)[:, None] * poses[16, :3, 2]
    return poses


@pytest.mark.parametrize(
    ("frames", "latents", "single", "block"), [(162, 44, 177, 189), (243, 64, 257, 269), (324, 84, 337, 349)]
)
def test_latents_and_decoded_frames(frames, latents, single, block):
    assert plan.generated_latents(frames) == latents
    decoded = {route: plan.image_copies(count) + 4 * latents for route, count in plan.FIRST_LATENTS.items()}
    assert decoded == {"single": single, "block": block}


@given(st.integers(2, 600))
def test_the_fewest_whole_blocks_cover_the_frames(frames):
    latents = len(plan.latent_poses(yaw_poses(np.zeros(frames))))
    assert latents % 4 == 0
    assert 1 + 4 * (latents - 4) < frames <= 1 + 4 * latents


def test_a_latent_takes_the_middle_of_its_frames_and_the_tail_holds_the_last_pose():
    poses = plan.latent_poses(yaw_poses(np.arange(10)))
    np.testing.assert_allclose(poses, yaw_poses([2.5, 6.5, 9, 9]), atol=1e-12)


@given(st.integers(0, 2**31))
def test_the_middle_is_the_one_on_the_lie_group(seed):
    rng = np.random.default_rng(seed)
    poses = np.tile(np.eye(4), (5, 1, 1))
    poses[1:, :3, :3] = Rotation.from_rotvec(rng.uniform(-0.7, 0.7, (4, 3))).as_matrix()
    poses[1:, :3, 3] = rng.normal(size=(4, 3))
    expected = poses[2] @ expm(logm(np.linalg.inv(poses[2]) @ poses[3]) / 2)
    np.testing.assert_allclose(plan.latent_poses(poses)[0], expected.real, atol=1e-9)


@pytest.mark.parametrize("first_latents", [1, 4])
def test_the_pose_context_starts_at_the_origin_and_is_scaled_to_one(first_latents):
    context = plan.pose_context(plan.latent_poses(turn_then_walk()), first_latents)
    assert len(context) == first_latents + 12
    np.testing.assert_array_equal(context[:first_latents], [np.eye(4)] * first_latents)
    last = [[0.866, 0, 0.5, 0.577], [0, 1, 0, 0], [-0.5, 0, 0.866, 1], [0, 0, 0, 1]]
    np.testing.assert_allclose(context[-1], last, atol=1e-3)


def test_ray_maps_keep_metres():
    poses = plan.latent_poses(turn_then_walk())
    plan.pose_context(poses, 4)
    rays = plan.ray_maps(poses, 22, 40)
    assert rays.shape == (12, 22, 40, 6)
    np.testing.assert_allclose(rays[-1, 0, 0], [0.064, -0.394, 0.917, 0.341, -0.403, -0.197], atol=1e-3)


@pytest.mark.parametrize(("size", "farthest"), [(0, 0), (1e-6, 0), (0.01, 1)])
def test_position_noise_is_removed_and_small_real_motion_is_not(size, farthest):
    poses = TASKS["A"].trajectory()
    poses[1:, :3, 3] = np.random.default_rng(0).normal(0, size, (323, 3))
    assert np.abs(plan.pose_context(plan.latent_poses(poses), 4)[:, :3, 3]).max() == farthest
