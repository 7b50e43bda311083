"""The I3DM adapter on upstream's own code, with tiny random weights."""

import dataclasses
import json

import numpy as np
import pytest

from memtax.core.camera import Lens, yaw_poses
from memtax.core.errors import ModelError
from memtax.core.protocol import TASKS, Request
from tests.models.upstream.harness import check_placements, checkout, rollouts, run_suite
from tests.models.upstream.model_script import HERE, run_script

ADAPTER = f"{HERE / 'tiny_i3dm.py'}:TinyI3DM"
IMAGE = np.random.default_rng(0).integers(0, 256, (32, 64, 3), dtype=np.uint8)
TURN = Request(IMAGE, "a room", TASKS["OV"].trajectory(), Lens(52.67, 31), seed=7)


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    folder = tmp_path_factory.mktemp("i3dm")
    run_script("tiny_i3dm.py", checkout("i3dm"), folder, cwd=folder)
    return folder


def options(weights, **files):
    files = {
        "base_model": "base",
        "checkpoint": "trained_models/tuned.safetensors",
        "retrieval_checkpoint": "trained_models/retrieval.pt",
        **files,
    }
    return {"steps": 1, **{name: str(weights / file) for name, file in files.items()}}


@pytest.fixture(scope="module")
def samples(weights, tmp_path_factory):
    """One model's videos of five samples, and what its networks saw in each clip."""
    walk = yaw_poses([30] * 77)
    walk[:, 0, 3] = np.linspace(0, 1, 77)
    walk[0] = np.eye(4)
    requests = [
        TURN,
        dataclasses.replace(TURN, first_frame=IMAGE[::-1].copy(), camera_to_world=walk),
        TURN,
        dataclasses.replace(TURN, camera_to_world=TURN.camera_to_world[:77].transpose(0, 2, 1)),
        dataclasses.replace(TURN, camera_to_world=TURN.camera_to_world[:77], seed=8),
    ]
    folder = tmp_path_factory.mktemp("samples")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TINY_TRACE", str(folder / "trace"))
        settings = {**options(weights), "guidance": 1, "units_per_metre": 2}
        videos = rollouts(folder, ADAPTER, checkout("i3dm"), settings, requests)
    clips = [json.loads(line) for line in (folder / "trace").read_text().splitlines()]
    return dict(zip(("turn", "walk", "turn again", "left", "reseeded"), videos, strict=True)), clips


def test_every_task_passes_through_the_suite(weights, tmp_path, gpus):
    results = run_suite(
        tmp_path, "tiny-i3dm", adapter=ADAPTER, checkout=checkout("i3dm"), options=options(weights), gpus=gpus
    )
    assert [result.method for result in results] == ["tiny-i3dm"] * 4


def test_every_placement_gives_the_same_frames(tmp_path, weights, gpus):
    check_placements(tmp_path, "i3dm", ADAPTER, checkout("i3dm"), options(weights), TURN, gpus)


def test_frames_equal_those_of_upstreams_script(weights, tmp_path):
    run_script("parity_i3dm.py", checkout("i3dm"), weights, cwd=tmp_path)
    videos = np.load(tmp_path / "parity.npz")
    assert len(videos["script"]) == 153
    np.testing.assert_array_equal(videos["adapter"], videos["script"])


def test_a_repeated_sample_is_identical_after_another(samples):
    videos, clips = samples
    np.testing.assert_array_equal(videos["turn again"], videos["turn"])
    assert [clip["bank"] for clip in clips[:7]] == [1, 21, 41, 1, 1, 21, 41]


def test_pure_rotation_is_finite(samples):
    videos, clips = samples
    assert videos["turn"].std(axis=(1, 2, 3)).min() > 5
    for clip in clips[:3]:
        assert np.isfinite(clip["views"]).all()
        assert not np.array(clip["views"])[:, :3, 3].any()


def test_the_video_starts_on_the_input_and_follows_poses_and_seed(samples):
    videos, _ = samples
    np.testing.assert_array_equal(videos["turn"][0], IMAGE)
    for other in ("left", "reseeded"):
        assert (videos[other][1:] != videos["turn"][1:77]).any()


def test_frame_j_gets_the_rays_of_pose_j(samples):
    _, clips = samples
    yaws = np.pad(np.r_[np.linspace(0, 45, 81), np.linspace(45, 0, 81)], (0, 67), mode="edge")
    for start, clip in zip((0, 76, 152), clips, strict=False):
        rays = np.array(clip["rays"])
        # bfloat16 resolves 0.2° here, and frames are 0.56° apart.
        turned = np.degrees(np.arctan2(rays[:, 3], rays[:, 5]))
        np.testing.assert_allclose(turned, yaws[start : start + 77] - yaws[start], atol=0.2)
    # One metre to the right is two units, and the ray's moment is position × direction.
    assert clips[3]["rays"][-1] == pytest.approx([0, -2 * 0.866, 0, 0.5, 0, 0.866], abs=0.01)


def test_the_renderer_can_come_from_its_own_file(weights, tmp_path):
    files = {
        "checkpoint": "trained_models/without-renderer.safetensors",
        "renderer_checkpoint": "trained_models/LVSM_F4.pt",
    }
    request = dataclasses.replace(TURN, camera_to_world=TURN.camera_to_world[:9])
    (video,) = rollouts(tmp_path, ADAPTER, checkout("i3dm"), options(weights, **files), [request])
    assert video.shape == (9, 32, 64, 3)


@pytest.mark.parametrize(
    ("option", "file", "message"),
    [
        ("checkpoint", "base/diffusion_pytorch_model.safetensors", "it lacks: a LoRA for the DiT, ref_conv.bias"),
        ("checkpoint", "trained_models/other-layers.safetensors", "no place for: blocks.9.self_attn.q"),
        ("checkpoint", "trained_models/without-renderer.safetensors", "Set the option renderer_checkpoint"),
        ("checkpoint", "trained_models/diverged.safetensors", "NaN"),
        ("retrieval_checkpoint", "trained_models/LVSM_F4.pt", "it lacks: confidence_head"),
        ("base_model", "base-without-camera", "not the file that I3DM builds on"),
    ],
)
def test_wrong_weights_are_refused(weights, tmp_path, option, file, message):
    with pytest.raises(ModelError, match=message):
        rollouts(tmp_path, ADAPTER, checkout("i3dm"), options(weights, **{option: file}), [TURN])
