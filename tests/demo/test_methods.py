"""The reference methods on the demo's samples."""

from dataclasses import replace

import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from memtax.core.camera import Lens, yaw_poses
from memtax.core.errors import ConfigError
from memtax.core.protocol import Request, sample_seed
from memtax.media.images import resize
from memtax.media.read import first_frame, read_frames
from memtax.media.write import write_video
from memtax.metrics.camera.check import check_camera
from memtax.models.toys.adapters import Forget, Freeze, Recall

CLOSURE_CASES = [(mode, index) for mode in ("A", "OV") for index in range(3)]


def request_for(sample):
    image = first_frame(sample.first_frame())
    return Request(image, sample.prompt(), sample.trajectory(), sample.lens(), sample_seed(42, sample.id))


def rollout(method, request):
    return np.concatenate(list(method.rollout(request)))


def checked(method, sample, folder):
    """The camera check of every fourth frame of a small rollout, which keeps these tests quick."""
    request = request_for(sample)
    write_video(folder / "video.mp4", [rollout(method("cpu", max_side=160), request)[::4]], fps=16, lossless=False)
    lens = request.lens
    return check_camera(folder / "video.mp4", hfov=lens.hfov, vfov=lens.vfov, commanded=request.camera_to_world)


@pytest.mark.parametrize(("mode", "index"), CLOSURE_CASES)
def test_freeze_is_flagged(samples, tmp_path, mode, index):
    assert checked(Freeze, samples[mode][index], tmp_path).flag == "frozen"


@pytest.mark.parametrize(("mode", "index"), [*CLOSURE_CASES, ("D", 0), ("synthetic", 0), ("real", 0)])
def test_recall_is_not_flagged(samples, tmp_path, mode, index):
    check = checked(Recall, samples[mode][index], tmp_path)
    assert check.flag is None
    assert check.peak_turn_deg == pytest.approx(check.commanded_turn_deg, rel=0.1)


def test_stored_closure_ranks_freeze_then_recall_then_forget(samples, tmp_path):
    request = request_for(samples["OV"][0])
    scores = []
    for method in (Freeze, Recall, Forget):
        write_video(tmp_path / "video.mp4", method("cpu").rollout(request), fps=16, lossless=False)
        *_, last = read_frames(tmp_path / "video.mp4")
        pair = resize(request.first_frame, 640, 352), resize(last, 640, 352)
        scores.append([peak_signal_noise_ratio(*pair), structural_similarity(*pair, channel_axis=2)])
    freeze, recall, forget = np.array(scores)
    assert (freeze >= recall).all()
    assert (recall > forget + np.array([10, 0.2])).all()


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
