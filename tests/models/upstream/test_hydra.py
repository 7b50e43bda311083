import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from memtax.core.camera import Lens, yaw_poses
from memtax.core.errors import ModelError
from memtax.core.protocol import Request
from memtax.models.hydra.adapter import BASE_TEXT_ENCODER, BASE_VAE
from tests.models.upstream.harness import check_placements, checkout, rollouts, run_suite
from tests.models.upstream.model_script import HERE, run_script

ADAPTER = f"{HERE / 'tiny_hydra.py'}:TinyHyDRA"
IMAGE = np.random.default_rng(0).integers(0, 256, (36, 64, 3), dtype=np.uint8)
RIGHT = Request(IMAGE, "a hall", yaw_poses(10 * np.arange(9)), Lens(60, 36), seed=1)


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    run_script("tiny_hydra.py", checkout("hydra"), folder, cwd=folder)
    return folder


def options(weights, **others):
    return {"checkpoint": str(weights / "hydra.ckpt"), "base_model": str(weights / "base"), "steps": 1} | others


@pytest.fixture(scope="module")
def videos(tmp_path_factory, weights):
    """Made with guidance and tiling at their defaults."""
    requests = [RIGHT, replace(RIGHT, camera_to_world=yaw_poses(-10 * np.arange(9))), RIGHT]
    made = rollouts(tmp_path_factory.mktemp("run"), ADAPTER, checkout("hydra"), options(weights), requests)
    return dict(zip(("right", "left", "right_again"), made, strict=True))


@pytest.fixture(scope="module")
def parity(tmp_path_factory, weights):
    folder = tmp_path_factory.mktemp("parity")
    run_script("parity_hydra.py", checkout("hydra"), weights, cwd=folder)
    return json.loads((folder / "parity.json").read_text())


def test_every_task_passes(tmp_path, weights, gpus):
    quick = options(weights, guidance=1, vae_tiling=False)
    assert (
        len(run_suite(tmp_path, "tiny-hydra", adapter=ADAPTER, checkout=checkout("hydra"), options=quick, gpus=gpus))
        == 4
    )


def test_every_placement_gives_the_same_frames(tmp_path, weights, gpus):
    two_calls = replace(RIGHT, camera_to_world=yaw_poses(np.arange(78)))
    check_placements(tmp_path, "hydra", ADAPTER, checkout("hydra"), options(weights, vae_tiling=False), two_calls, gpus)


def test_poses_reach_the_model(videos):
    assert np.array_equal(videos["right"][0], videos["left"][0])
    assert not np.array_equal(videos["right"][-1], videos["left"][-1])


def test_a_repeated_sample_is_identical_after_another(videos):
    assert np.array_equal(videos["right"], videos["right_again"])


def test_pure_rotation_is_finite(videos, parity):
    assert "NaN" in parity["nan"]
    assert videos["right"].shape == (9, 480, 832, 3)
    assert videos["right"].std(axis=(1, 2, 3)).min() > 1


def test_a_call_equals_that_of_upstreams_script(parity):
    ours, theirs = parity["settings"]
    assert ours == theirs
    assert parity["same_context"]
    assert parity["travel"] > 1
    # Upstream inverts float32 poses that lie far from the origin.
    assert parity["track_error"] < 1e-4


def test_the_chain_starts_from_the_image_and_keeps_the_inner_slots(parity):
    assert parity["first_context_error"] < 2**-8
    assert parity["slots"] == [-1, *range(1, 76), *range(1, 76)]
    assert parity["seeds"] == [41, 42]


def test_weights_without_the_memory_layers_are_refused(tmp_path, weights):
    wrong = options(weights, checkpoint=str(weights / "plain_wan.ckpt"))
    with pytest.raises(ModelError, match=r"plain_wan\.ckpt: could not be loaded .*Missing key"):
        rollouts(tmp_path, ADAPTER, checkout("hydra"), wrong, [RIGHT])


def test_a_base_file_that_upstream_would_skip_is_refused(tmp_path, weights):
    base = shutil.copytree(weights / "base", tmp_path / "base")
    shutil.copy(base / BASE_TEXT_ENCODER, base / BASE_VAE)
    with pytest.raises(ModelError, match=f"{BASE_VAE}: not the released weights"):
        rollouts(tmp_path, ADAPTER, checkout("hydra"), options(weights, base_model=str(base)), [RIGHT])
