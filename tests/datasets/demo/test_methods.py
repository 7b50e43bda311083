"""The toy methods. tests/test_demo.py checks their scores and their camera flags."""

from dataclasses import replace

import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio

from memtax.core.camera import Lens, yaw_poses
from memtax.core.errors import ConfigError
from memtax.core.protocol import Request, sample_seed
from memtax.media.read import first_frame, read_frames
from memtax.models.toys.adapters import Forget, Freeze, Recall


def request_for(sample):
    image = first_frame(sample.first_frame())
    return Request(image, sample.prompt(), sample.trajectory(), sample.lens(), sample_seed(42, sample.id))


def rollout(method, request):
    return np.concatenate(list(method.rollout(request)))


def test_recall_warps_the_first_frame_onto_the_ground_truth(samples):
    [sample] = samples["real"]
    request = request_for(sample)
    truth = list(read_frames(sample.ground_truth()))[6]
    pose = request.camera_to_world[round(6 * 242 / 60)]
    [_, warped] = rollout(Recall("cpu"), replace(request, camera_to_world=np.stack([np.eye(4), pose])))
    seen = np.s_[40:]
    assert peak_signal_noise_ratio(truth[seen], warped[seen]) > 27
    assert peak_signal_noise_ratio(truth[seen], request.first_frame[seen]) < 17


def turn_away(image, seed=1):
    return Request(image, "", yaw_poses([0, 120, 0]), Lens.square_pixels(60, *image.shape[1::-1]), seed)


@pytest.mark.parametrize("level", [0, 255])
def test_unseen_scenery_is_seeded_and_textured_whatever_the_first_frame(level):
    image = np.full((36, 64, 3), level, np.uint8)
    one, again, other = (rollout(Recall("cpu"), turn_away(image, seed)) for seed in (1, 1, 2))
    assert np.array_equal(one, again)
    assert np.abs(one[1].astype(int) - other[1]).mean() > 5
    assert np.abs(np.diff(one[1].astype(int), axis=1)).mean() > 3
    assert np.array_equal(one[2], image)


@pytest.mark.parametrize("method", [Freeze, Forget, Recall])
@pytest.mark.parametrize(("size", "made"), [((1, 1), (1, 1)), ((33, 17), (33, 17)), ((300, 900), (20, 60))])
def test_any_first_frame_gives_the_frames_asked_for(method, size, made):
    frames = rollout(method("cpu", max_side=60), turn_away(np.full((*size, 3), 90, np.uint8)))
    assert (frames.shape, frames.dtype) == ((3, *made, 3), np.uint8)
    assert (frames[0] == 90).all()


@pytest.mark.parametrize("value", [0, 1.5, "2", True])
def test_a_bad_option_is_named(value):
    with pytest.raises(ConfigError, match="'context'"):
        Forget("cpu", context=value)
