"""The MagicWorld adapter on upstream's own code, with tiny random weights. MEMTAX_MAGICWORLD_UNI3C names Uni3C."""

import json
import os
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from memtax.core.camera import Lens, yaw_poses
from memtax.core.errors import ModelError
from memtax.core.protocol import TASKS, Request
from tests.models.upstream.harness import check_placements, checkout, rollouts, run_suite
from tests.models.upstream.model_script import HERE, run_script

ADAPTER = f"{HERE / 'tiny_magicworld.py'}:TinyMagicWorld"
PICTURE = np.random.default_rng(1).integers(0, 256, (36, 64, 3), dtype=np.uint8)
REVISIT = Request(PICTURE, "a street", TASKS["OV"].trajectory(), Lens(90, 60), seed=3)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """The checkouts, saved tiny weights, and ways to run them."""
    upstream, folder = checkout("magicworld"), tmp_path_factory.mktemp("magicworld")
    if not os.environ.get("MEMTAX_MAGICWORLD_UNI3C"):
        pytest.skip("needs a checkout of Uni3C: set MEMTAX_MAGICWORLD_UNI3C")
    options = {
        "checkpoint": str(folder / "full"),
        "base_model": str(folder / "base"),
        "depth_checkpoint": str(folder / "depth_pro.pt"),
        "uni3c": str(Path(os.environ["MEMTAX_MAGICWORLD_UNI3C"]).resolve()),
        "steps": 1,
    }

    def script(name, *args):
        run_script(name, upstream, *args, folder, cwd=folder)

    def generate(requests, **changes):
        """The videos, and what the transformer saw at each step."""
        run = tmp_path_factory.mktemp("run")
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TINY_TRACE", str(run / "trace"))
            videos = rollouts(run, ADAPTER, upstream, {**options, **changes}, requests)
        return videos, [json.loads(line) for line in (run / "trace").read_text().splitlines()]

    script("tiny_magicworld.py")
    return SimpleNamespace(upstream=upstream, folder=folder, options=options, script=script, generate=generate)


@pytest.fixture(scope="module")
def samples(tiny):
    """A revisit, a step in another scene, the revisit again, then its first call turning left and with another seed."""
    step = yaw_poses([0, 30])
    step[1, :3, 3] = step[1, :3, 2] + step[1, :3, 0]
    first_call = REVISIT.camera_to_world[:81]
    return tiny.generate(
        [
            REVISIT,
            replace(REVISIT, first_frame=255 - PICTURE, camera_to_world=step),
            REVISIT,
            replace(REVISIT, camera_to_world=np.linalg.inv(first_call)),
            replace(REVISIT, camera_to_world=first_call, seed=4),
        ]
    )


def test_every_task_passes_through_the_suite(tiny, tmp_path, gpus):
    results = run_suite(
        tmp_path, "tiny-magicworld", adapter=ADAPTER, checkout=tiny.upstream, options=tiny.options, gpus=gpus
    )
    assert [result.method for result in results] == ["tiny-magicworld"] * 4


def test_every_placement_gives_the_same_frames(tmp_path, tiny, gpus):
    check_placements(tmp_path, "magicworld", ADAPTER, tiny.upstream, tiny.options, REVISIT, gpus)


def test_renders_equal_those_of_upstreams_renderer(tiny):
    tiny.script("parity_magicworld.py", tiny.options["uni3c"])
    saved = np.load(tiny.folder / "parity.npz")
    assert 0.05 < saved["script.holes"].mean() < 0.95
    for name in {key.split(".")[1] for key in saved}:
        np.testing.assert_array_equal(saved[f"adapter.{name}"], saved[f"script.{name}"], err_msg=name)


def test_history_is_used_within_a_sample_and_never_leaks_into_the_next(samples):
    videos, calls = samples
    np.testing.assert_array_equal(videos[2], videos[0])
    assert [call["cached"] for call in calls[:7]] == [0, 1, 2, 0, 0, 1, 2]
    assert [call["retrieved"] for call in calls[:7]] == [0, 3, 3, 0, 0, 3, 3]


def test_pure_rotation_gives_pictures_that_follow_poses_and_seed(samples):
    right, _, _, left, reseeded = samples[0]
    assert right.shape == (162, 32, 48, 3)
    assert right.std(axis=(1, 2, 3)).min() > 5
    assert (left != right[:81]).any()
    assert (reseeded != right[:81]).any()


def test_frame_j_gets_the_rays_of_pose_j_seen_from_the_first_pose(samples):
    _, calls = samples
    rays = np.array([call["rays"] for call in calls[:3]])
    np.testing.assert_allclose(rays[1:, 0], rays[:-1, -1])
    kept = np.concatenate([rays[0, :1], *rays[:, 1:]])[:162]
    np.testing.assert_allclose(kept[:, 3:], REVISIT.camera_to_world[:, :3, 2], atol=1e-3)
    # Turned 30° to the right, 1 m forward and 1 m to the right.
    assert calls[3]["rays"][1] == pytest.approx([0, -1, 0, 0.5, 0, 0.866], abs=1e-3)


def test_rays_have_the_requested_field_of_view(samples):
    x, y, z = samples[1][0]["corner"]
    assert (x / z, y / z) == pytest.approx((-47 / 48, -31 / 32 * np.tan(np.radians(30))), abs=1e-5)


def test_the_render_opens_on_the_side_that_the_camera_turns_to(samples):
    turning_right, turning_back = (np.array(call["holes"]) for call in samples[1][:2])
    assert turning_right[24:].min() == turning_back[:24].min() == 1
    assert max(turning_right[:6].mean(), turning_back[-6:].mean()) < 0.8


def test_short_windows_teacache_and_offload_run_and_repeat(tiny):
    short = replace(REVISIT, camera_to_world=REVISIT.camera_to_world[:8])
    (first, second), steps = tiny.generate([short, short], window=5, steps=7, teacache=True, offload=True)
    assert [len(step["rays"]) for step in steps] == [5] * (2 * 2 * 7)
    assert len(first) == 8
    np.testing.assert_array_equal(second, first)


@pytest.mark.parametrize(
    ("option", "folder", "message"),
    [
        ("checkpoint", "without-history", "not the full MagicWorld model"),
        ("checkpoint", "misshapen", "it lacks: head.head.bias in the model's shape"),
        ("checkpoint", "camera-off", "turns off the camera"),
        ("base_model", "base-with-other-vae", "Wan2.1_VAE.pth: not this model's weights"),
    ],
)
def test_wrong_weights_are_refused(tiny, option, folder, message):
    with pytest.raises(ModelError, match=message):
        tiny.generate([REVISIT], **{option: str(tiny.folder / folder)})
