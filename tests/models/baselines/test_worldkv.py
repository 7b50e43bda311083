import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from memtax.core.camera import Lens, yaw_poses
from memtax.core.errors import ConfigError
from memtax.core.protocol import TASKS, Request
from memtax.models.worldkv.adapter import WorldKV
from memtax.models.worldkv.plan import padded_length, write_camera


def camera_files(folder, poses, length, image_size=(640, 360)):
    image = np.zeros((image_size[1], image_size[0], 3), np.uint8)
    write_camera(folder, Request(image, "", poses, Lens(90, 60), 0), length)
    return np.load(folder / "poses.npy"), np.load(folder / "intrinsics.npy")


@pytest.mark.parametrize(("frames", "length"), [(162, 165), (243, 249), (324, 333), (165, 165), (166, 177), (9, 105)])
def test_lengths(frames, length):
    assert padded_length(frames, 27) == length


@given(st.integers(1, 2000), st.integers(6, 90))
def test_a_length_is_the_shortest_that_upstream_neither_squeezes_nor_starves(frames, window):
    length = padded_length(frames, window)
    latents, leftover = divmod(length + 3, 4)
    assert leftover == 0 and latents % 3 == 0
    assert length >= frames and latents >= window
    assert length - 12 < frames or latents - 3 < window


def test_turning_right_and_then_walking_is_written_unchanged_and_held(tmp_path):
    poses = yaw_poses(np.minimum(np.arange(33) / 16, 1) * 30)
    poses[16:, :3, 3] = np.linspace(0, 1, 17)[:, None] * poses[16, :3, 2]
    written, _ = camera_files(tmp_path, poses, 45)
    last = [[0.866, 0, 0.5, 0.5], [0, 1, 0, 0], [-0.5, 0, 0.866, 0.866], [0, 0, 0, 1]]
    np.testing.assert_array_equal(written[:33], poses)
    np.testing.assert_allclose(written[32:], [last] * 13, atol=1e-3)


@pytest.mark.parametrize("image_size", [(640, 360), (512, 512)])
def test_intrinsics_are_those_of_832_by_480_whatever_the_image(tmp_path, image_size):
    _, intrinsics = camera_files(tmp_path, TASKS["OV"].trajectory(), 165, image_size)
    np.testing.assert_allclose(intrinsics, [[416, 415.692, 416, 240]] * 165, atol=1e-3)


@pytest.mark.parametrize(("size", "kept"), [(1e-6, False), (0.01, True)])
def test_position_noise_is_removed_and_small_real_motion_is_not(tmp_path, size, kept):
    poses = TASKS["OV"].trajectory()
    poses[1:, :3, 3] = np.random.default_rng(0).normal(0, size, (161, 3))
    written, _ = camera_files(tmp_path, poses, 165)
    assert written[:, :3, 3].any() == kept
    assert poses[:, :3, 3].any(), "the request itself must not change"


def test_the_cpu_is_refused():
    with pytest.raises(ConfigError, match="Set `gpus`"):
        WorldKV("cpu", "absent", checkpoint="absent")
