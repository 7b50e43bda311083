import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from memtax.core.camera import Lens, yaw_poses
from memtax.core.errors import ModelError
from memtax.core.protocol import Request
from memtax.models.framepack.adapter import FramePack
from tests.models.upstream.harness import check_placements, checkout, rollouts, run_suite
from tests.models.upstream.model_script import HERE, run_script

ADAPTER = f"{HERE / 'tiny_framepack.py'}:TinyFramePack"
IMAGE = np.random.default_rng(0).integers(0, 256, (36, 64, 3), dtype=np.uint8)
RIGHT = Request(IMAGE, "A hall.", yaw_poses(np.arange(81)), Lens(60, 36), seed=1)


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    run_script("tiny_framepack.py", checkout("framepack"), folder, cwd=folder)
    return folder


def options(weights, checkpoint="f1"):
    folders = {"checkpoint": checkpoint, "base_model": "base", "image_encoder": "redux"}
    return {"steps": 2} | {option: str(weights / name) for option, name in folders.items()}


@pytest.fixture(scope="module")
def videos(tmp_path_factory, weights):
    requests = {
        "right": RIGHT,
        "turning_back": replace(RIGHT, camera_to_world=yaw_poses(36 - np.abs(np.arange(81) - 36))),
        "other_seed": replace(RIGHT, seed=2),
        "right_again": RIGHT,
    }
    folder = tmp_path_factory.mktemp("run")
    made = rollouts(folder, ADAPTER, checkout("framepack"), options(weights), list(requests.values()))
    return dict(zip(requests, made, strict=True))


def test_every_task_passes(tmp_path, weights, gpus):
    results = run_suite(
        tmp_path, "tiny-framepack", adapter=ADAPTER, checkout=checkout("framepack"), options=options(weights), gpus=gpus
    )
    assert len(results) == 4


def test_every_placement_gives_the_same_frames(tmp_path, weights, gpus):
    check_placements(tmp_path, "framepack", ADAPTER, checkout("framepack"), options(weights), RIGHT, gpus)


def test_poses_reach_their_own_section(videos):
    # The two paths part after frame 36, and the second section's cross-fade starts at frame 4.
    assert np.array_equal(videos["right"][:4], videos["turning_back"][:4])
    assert not np.array_equal(videos["right"][37:], videos["turning_back"][37:])


def test_a_sample_depends_on_its_seed_and_not_on_earlier_samples(videos):
    assert np.array_equal(videos["right"], videos["right_again"])
    assert not np.array_equal(videos["right"], videos["other_seed"])


def test_pure_rotation_is_finite(videos):
    # NaN would have been a ModelError.
    assert videos["right"].shape == (81, 32, 64, 3)
    assert videos["right"].std(axis=(1, 2, 3)).min() > 1


@pytest.mark.parametrize(
    ("checkpoint", "cause"),
    [("unpacked", "no layers for packed history"), ("lacking", "it lacks"), ("surplus", "has no place for")],
)
def test_a_wrong_checkpoint_is_refused(tmp_path, weights, checkpoint, cause):
    with pytest.raises(ModelError, match=cause):
        rollouts(tmp_path, ADAPTER, checkout("framepack"), options(weights, checkpoint), [RIGHT])


def test_frames_and_offloading_equal_those_of_upstreams_demo(tmp_path, weights):
    run_script("parity_framepack.py", checkout("framepack"), weights, cwd=tmp_path)
    large, small = json.loads((tmp_path / "parity.json").read_text()).values()
    for found in (large, small):
        assert found["shapes"] == [[145, 32, 64, 3]] * 2
        assert found["levels"] > 100
        assert found["different_pixels"] == 0
    assert (large["offload"], small["offload"]) == ("off", "on")
    assert large["calls"][0] == large["calls"][1]
    # The adapter leaves the demo's last unloading to the start of the next sample.
    assert [*small["calls"][0], ["unload_complete_models", [], None]] == small["calls"][1]


def test_the_described_files_are_those_that_the_libraries_save(weights):
    for option, patterns in FramePack.description.paths.items():
        folder = Path(options(weights)[option])
        assert [pattern for pattern in patterns if not any(folder.glob(pattern))] == []
