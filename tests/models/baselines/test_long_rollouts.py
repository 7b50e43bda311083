"""Turns on the spot that are longer than the paper's tasks, through each adapter and a recorder."""

import math
from dataclasses import replace

import numpy as np
import pytest

from memtax.core.camera import yaw_poses
from memtax.core.protocol import CHUNK
from memtax.models.catalog import BASELINES
from memtax.models.framepack.plan import section_prompts
from memtax.models.hydra.plan import KEPT, windows
from memtax.models.i3dm import plan as i3dm
from memtax.models.magicworld import plan as magicworld
from memtax.models.reworld import plan as reworld
from memtax.models.worldkv import plan as worldkv
from tests.models.baselines import pin, stand_ins
from tests.models.baselines.recorder import Recorder

SPIN = (90,) * 6
PAUSE = (90, 90, 0, 0, 0, 0, 0, 0, -90, -90)
TURNS = [SPIN, PAUSE, (0,) * 10, (360, 360), (180, 0, -180), *((45,) * chunks for chunks in range(1, 11))]


def request(turns):
    yaws = (np.cumsum((0, *turns[:-1]))[:, None] + np.outer(turns, np.arange(CHUNK) / (CHUNK - 1))).ravel()
    return replace(pin.request(2), camera_to_world=yaw_poses(yaws)), yaws


def numbers(value):
    if isinstance(value, (dict, list)):
        return [number for one in (value.values() if isinstance(value, dict) else value) for number in numbers(one)]
    return [value] if isinstance(value, float) else []


@pytest.mark.parametrize("name", BASELINES)
def test_a_spin_and_a_long_pause_give_every_frame_and_only_finite_inputs(monkeypatch, tmp_path, name):
    up = Recorder(monkeypatch, tmp_path)
    adapter = getattr(stand_ins, name)(up, {})
    for turns in (SPIN, PAUSE, (45,)):
        assert sum(map(len, adapter.rollout(request(turns)[0]))) == CHUNK * len(turns)
    assert all(map(math.isfinite, numbers(up.calls)))


@pytest.mark.parametrize("turns", TURNS, ids=str)
def test_every_plan_keeps_each_frame_at_its_yaw(tmp_path, turns):
    sample, yaws = request(turns)
    poses, frames = sample.camera_to_world, sample.num_frames

    def at(indices):
        return yaws[np.minimum(indices, frames - 1)]

    assert [0, *(frame for window in windows(frames) for frame in window.target[KEPT])][:frames] == list(range(frames))
    for window in windows(frames):
        expected = yaw_poses(at(window.context[::4]) - at(window.target[0]))
        np.testing.assert_allclose(window.cameras(poses)[0], expected[:, :3].reshape(-1, 12), atol=1e-9)

    for index, clip in enumerate(i3dm.clips(poses)):
        np.testing.assert_allclose(clip, yaw_poses(at(76 * index + np.arange(77))), atol=1e-9)
        # The first frame may be retrieved from any side, and can cancel a view.
        views = np.concatenate([poses[[0] * 20], clip[i3dm.KEY_FRAMES]])
        scene = i3dm.memory_poses(views)
        np.testing.assert_allclose(np.linalg.inv(scene[0]) @ scene, views, atol=1e-6)

    calls = np.array(magicworld.calls(frames, 81))
    assert [0, *calls[:, 1:].ravel()][:frames] == list(range(frames))

    middles = np.arange(2, 4 * reworld.generated_latents(frames), 4)
    np.testing.assert_allclose(reworld.latent_poses(poses), yaw_poses((at(middles) + at(middles + 1)) / 2), atol=1e-9)

    length = worldkv.padded_length(frames, 27)
    worldkv.write_camera(tmp_path, sample, length)
    np.testing.assert_allclose(np.load(tmp_path / "poses.npy"), yaw_poses(at(np.arange(length))), atol=1e-9)

    assert 36 * len(section_prompts(sample, True)) + 1 >= frames


def test_framepacks_words_follow_a_spin_past_the_half_turn_and_a_pause():
    def words(turns):
        return [
            prompt.removeprefix("The camera ").partition(".")[0] for prompt in section_prompts(request(turns)[0], True)
        ]

    assert words(SPIN) == ["turns right"] * 14
    assert words(PAUSE) == ["turns right"] * 5 + ["holds still"] * 13 + ["turns left"] * 5
