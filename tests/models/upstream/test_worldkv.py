import json
from dataclasses import replace

import numpy as np
import pytest

from memtax.core.camera import Lens, yaw_poses
from memtax.core.errors import ModelError
from memtax.core.protocol import TASKS, Request
from tests.models.upstream.harness import checkout, rollouts, run_suite
from tests.models.upstream.model_script import HERE, run_script

ADAPTER = f"{HERE / 'tiny_worldkv.py'}:TinyWorldKV"
IMAGE = np.random.default_rng(0).integers(0, 256, (32, 48, 3), dtype=np.uint8)
REVISIT = Request(IMAGE, "a hall", TASKS["OV"].trajectory(), Lens(60, 36), seed=1)


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    run_script("tiny_worldkv.py", checkout("worldkv"), folder, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def options(weights):
    return {"checkpoint": str(weights / "artifacts")}


@pytest.fixture(scope="module")
def videos(tmp_path_factory, options):
    noisy = REVISIT.camera_to_world.copy()
    noisy[1:, :3, 3] = np.random.default_rng(0).normal(0, 1e-6, (161, 3))
    mirrored = np.linalg.inv(REVISIT.camera_to_world)
    requests = [REVISIT, replace(REVISIT, camera_to_world=mirrored), REVISIT, replace(REVISIT, camera_to_world=noisy)]
    made = rollouts(tmp_path_factory.mktemp("run"), ADAPTER, checkout("worldkv"), options, requests)
    return dict(zip(("right", "left", "right_again", "noisy"), made, strict=True))


@pytest.fixture(scope="module")
def parity(tmp_path_factory, weights):
    folder = tmp_path_factory.mktemp("parity")
    run_script("parity_worldkv.py", checkout("worldkv"), weights, cwd=folder)
    return json.loads((folder / "parity.json").read_text())


def test_every_task_passes(tmp_path, options, gpus):
    results = run_suite(
        tmp_path, "tiny-worldkv", adapter=ADAPTER, checkout=checkout("worldkv"), options=options, gpus=gpus
    )
    assert len(results) == 4


def test_the_banks_place_does_not_change_the_frames(tmp_path, options, gpus):
    on_gpu, on_host = (
        rollouts(tmp_path / str(on), ADAPTER, checkout("worldkv"), options | {"bank_on_gpu": on}, [REVISIT], gpus=gpus)
        for on in (True, False)
    )
    np.testing.assert_array_equal(on_gpu, on_host)


def test_poses_reach_the_model(videos):
    assert np.abs(videos["right"].astype(int) - videos["left"]).max() > 5


def test_a_repeated_sample_is_identical_after_another(videos):
    assert np.array_equal(videos["right"], videos["right_again"])


def test_pure_rotation_is_finite_and_unmoved_by_position_noise(videos):
    assert videos["right"].shape == (162, 32, 48, 3)
    assert videos["right"].std(axis=(1, 2, 3)).min() > 1
    assert np.array_equal(videos["right"], videos["noisy"])


def test_two_ranks_make_the_video_of_one(tmp_path, monkeypatch, options, videos):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    made = rollouts(tmp_path, ADAPTER, checkout("worldkv"), options, [REVISIT] * 2, gpus=2, torchrun=True)
    assert np.array_equal(*made)
    # Sums over heads are taken in another order, which can move a pixel across a rounding boundary.
    assert np.abs(made[0].astype(int) - videos["right"]).max() <= 1


def test_the_video_is_that_of_upstreams_documented_call(parity):
    assert parity["pixel_error"] < 0.501


def test_the_transformer_gets_each_step_of_turning_and_then_walking(parity):
    expected = yaw_poses([0] + [7.5] * 4 + [0] * 22)
    expected[5:9, 2, 3] = 1
    np.testing.assert_allclose(parity["walk"]["steps"], expected, atol=1e-5)
    np.testing.assert_allclose(parity["walk"]["intrinsics"], Lens(90, 60).matrix(48, 32).flat[[0, 4, 2, 5]], rtol=1e-6)


def test_the_trajectory_is_not_squeezed(parity):
    steps = np.array(parity["revisit"]["steps"])
    poses = REVISIT.camera_to_world[np.minimum(np.arange(0, 165, 4), 161)]
    np.testing.assert_allclose(steps[1:], np.linalg.inv(poses[:-1]) @ poses[1:], atol=1e-5)


def test_the_last_block_retrieves_the_outward_views_compressed(parity):
    assert parity["revisit"]["latents"] == [3, 6, 9, 12, 27, 30]
    # Six blocks, each cut from three latents of six tokens to two.
    assert parity["revisit"]["tokens"] == 6 * 2 * 6
    assert parity["revisit"]["recent"] == parity["walk"]["recent"] == 6


def test_without_retrieval_the_video_differs_from_the_block_that_would_forget(parity):
    assert parity["differs_without_retrieval"] == list(range(33, 162))


def test_weights_without_the_camera_layers_are_refused(tmp_path, weights):
    with pytest.raises(ModelError, match=r"lingbot_world_fast: not this model's weights \(it lacks: blocks\.0\.cam"):
        rollouts(tmp_path, ADAPTER, checkout("worldkv"), {"checkpoint": str(weights / "plain_wan")}, [REVISIT])


def test_a_cut_download_and_an_uneven_split_are_refused(parity):
    assert ".safetensors: cannot be read" in parity["cut_short"]
    assert "which 3 GPUs cannot do" in parity["three_ranks"]
