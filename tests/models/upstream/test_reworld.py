import json
from dataclasses import replace

import numpy as np
import pytest

from memtax.core.camera import Lens, yaw_poses
from memtax.core.errors import ModelError
from memtax.core.protocol import Request
from tests.models.upstream.harness import check_placements, checkout, rollouts, run_suite
from tests.models.upstream.model_script import HERE, run_script

ADAPTER = f"{HERE / 'tiny_reworld.py'}:TinyReWorld"
IMAGE = np.random.default_rng(0).integers(0, 256, (36, 64, 3), dtype=np.uint8)
# Long enough for blocks to reach the bank.
RIGHT = Request(IMAGE, "a hall", yaw_poses(np.arange(120) / 2), Lens(60, 36), seed=1)
MIDDLES = np.arange(2.5, 32, 4)


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    run_script("tiny_reworld.py", checkout("reworld"), folder, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def options(weights):
    return {
        "checkpoint": str(weights / "ema.pt"),
        "lora": str(weights / "lora.pt"),
        "base_model": str(weights / "base"),
    }


@pytest.fixture(scope="module")
def videos(tmp_path_factory, options):
    left = replace(RIGHT, camera_to_world=np.linalg.inv(RIGHT.camera_to_world))
    requests = [RIGHT, left, RIGHT, replace(RIGHT, seed=2)]
    made = rollouts(tmp_path_factory.mktemp("run"), ADAPTER, checkout("reworld"), options, requests)
    return dict(zip(("right", "left", "right_again", "reseeded"), made, strict=True))


@pytest.fixture(scope="module")
def parity(tmp_path_factory, weights):
    folder = tmp_path_factory.mktemp("parity")
    run_script("parity_reworld.py", checkout("reworld"), weights, cwd=folder)
    return json.loads((folder / "parity.json").read_text())


def test_every_task_passes(tmp_path, options, gpus):
    quick = options | {"steps": 1}
    assert (
        len(
            run_suite(tmp_path, "tiny-reworld", adapter=ADAPTER, checkout=checkout("reworld"), options=quick, gpus=gpus)
        )
        == 4
    )


def test_every_placement_gives_the_same_frames(tmp_path, options, gpus):
    check_placements(tmp_path, "reworld", ADAPTER, checkout("reworld"), options, RIGHT, gpus)


@pytest.mark.parametrize("other", ["left", "reseeded"])
def test_poses_and_seed_reach_the_model_from_frame_one(videos, other):
    changed = (videos["right"] != videos[other]).any(axis=(1, 2, 3))
    assert changed.tolist() == [False] + [True] * 119


def test_a_repeated_sample_is_identical_after_another(videos):
    assert np.array_equal(videos["right"], videos["right_again"])


def test_pure_rotation_is_finite(videos):
    assert videos["right"].shape == (120, 32, 64, 3)
    assert videos["right"].std(axis=(1, 2, 3)).min() > 1


def test_camera_inputs_equal_those_of_upstreams_loader(parity):
    assert max(parity["conversion_errors"]) < 1e-5


@pytest.mark.parametrize(("run", "first"), [("turn", [0] * 4), ("single", [0]), ("uncorrected", MIDDLES[-4:])])
def test_the_pose_that_each_latent_is_cached_under(parity, run, first):
    # bfloat16 holds a rotation to about a quarter of a degree.
    np.testing.assert_allclose(parity[run]["yaws"], [*first, *MIDDLES], atol=0.25)


@pytest.mark.parametrize(("run", "decoded", "dropped"), [("revisit", 349, 12), ("single", 33, 0)])
def test_the_frames_come_from_one_continuous_decode(parity, run, decoded, dropped):
    assert parity[run]["starts_from_image"]
    assert (parity[run]["decoded_frames"], parity[run]["dropped"]) == (decoded, [dropped])
    assert parity[run]["caches_while_decoding"] == 0


@pytest.mark.parametrize(("run", "banked"), [("revisit", 15), ("window", 0)])
def test_the_last_block_sees_itself_and_a_full_budget(parity, run, banked):
    assert (parity[run]["blocks_attended"], parity[run]["banked"]) == (13, banked)


def test_the_base_models_weights_are_refused(tmp_path, weights, options):
    wrong = options | {"checkpoint": str(weights / "plain_wan.pt")}
    with pytest.raises(ModelError, match=r"plain_wan\.pt: not this model's weights \(it lacks: .*action_embedding"):
        rollouts(tmp_path, ADAPTER, checkout("reworld"), wrong, [RIGHT])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("unprefixed_lora", "unprefixed_lora.pt: not this model's weights (the model has no place for"),
        ("generator_as_lora", "ema.pt: not this model's weights (it lacks: generator_lora)"),
        ("cut_short", "cut.pt: cannot be read"),
        ("other_camera", "encodes the camera in a way that this adapter does not"),
        ("short_of_memory", "lower the option `bank_blocks`"),
    ],
)
def test_a_fault_is_refused(parity, fault, message):
    assert message in parity["refusals"][fault]
