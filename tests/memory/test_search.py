"""The search for a revisit, on a rendered room whose camera errs in known ways."""

import numpy as np
import pytest

from memtax.core.camera import Lens, yaw_poses
from memtax.media.read import InMemory, Picked
from memtax.metrics.camera import Commanded
from memtax.metrics.memory.alignment import best_match, overlap
from memtax.metrics.profiles import Profile
from memtax.metrics.scores import IDENTITY
from memtax.metrics.scoring import score_closure, score_videos
from memtax.metrics.settings import Scoring
from tests.datasets.rooms import HFOV, VFOV, film, path_of
from tests.metrics.oracles import ssim_of

SCORING = Scoring(Profile("own", "native"), ["ssim"], threads=1)
OUT_AND_BACK = np.interp(range(61), [0, 30, 60], [0, 105, 0])


def scored(frames, yaws=OUT_AND_BACK, **options):
    commanded = Commanded(yaw_poses(yaws), HFOV, VFOV)
    return score_closure(InMemory(frames, "video"), None, SCORING, commanded=commanded, **{"gain": True} | options)


def test_an_alignment_undoes_a_turn_and_leaves_equal_frames_alone():
    first, near, far = film(np.stack([path_of(2, yaw, pitch, to=0)[1] for yaw, pitch in ((0, 0), (9, -3), (80, 0))]))
    frames, lens = dict(enumerate([first, far, near, first])), Lens(HFOV, VFOV)
    pair, alignment = best_match([(0, 1), (0, 2)], frames, lens)
    a, b = overlap(first, near, alignment)
    assert pair == (0, 2) and ssim_of(a, b) > 0.9 > 0.2 > ssim_of(first, near)
    assert 0.6 < a.size / first.size < 0.85
    assert best_match([(0, 2), (0, 3)], frames, lens) == ((0, 3), IDENTITY)


def test_a_missed_pose_is_told_from_forgetting_with_or_without_the_camera_check():
    frames = film(yaw_poses(OUT_AND_BACK + np.linspace(0, 4, 61)))
    found = scored(frames, camera=True)
    assert found.ssim < 0.2 and found.get("aligned_ssim") > 0.9 and found.get("revisit_gain") > 0.8
    assert (found.get("return_err"), found.get("rot_err")) == (pytest.approx(4, abs=0.7), pytest.approx(2, abs=0.5))
    assert found.revisits.pairs[0].missed_deg == pytest.approx(4, abs=0.7)
    assert (found.retraces, found.rewinds) == (True, False)
    assert scored(frames).revisits == found.revisits

    frames[31:] = frames[31:, ::-1]
    assert abs(scored(frames).get("revisit_gain")) <= 0.05


def test_a_way_back_that_is_the_way_out_reversed_is_flagged_and_a_still_is_not():
    out = film(yaw_poses(OUT_AND_BACK[:31]))
    noise = np.random.default_rng(0).integers(0, 4, (61, *out.shape[1:]), np.uint8)
    rewinder, still = (scored(frames // 2 + noise) for frames in (np.concatenate([out, out[-2::-1]]), out[[0] * 61]))
    assert (rewinder.rewinds, still.rewinds, still.defects) == (True, False, ["no_motion"])
    assert abs(still.get("revisit_gain")) < 0.01


@pytest.mark.parametrize("turn", [10, 40])
def test_a_camera_that_never_leaves_its_view_earns_nothing(turn):
    found = scored(film(yaw_poses(OUT_AND_BACK * turn / 105)))
    if turn == 10:
        assert found.get("revisit_gain") < 0.1 and "hardly moved" in found.revisits.reason
    else:
        assert found.get("revisit_gain") is None and "turned too little" in found.revisits.reason


def test_a_video_that_cannot_be_tracked_has_no_camera_error_and_says_why():
    found = scored(np.random.default_rng(0).integers(0, 256, (61, 36, 64, 3), np.uint8), camera=True)
    assert found.get("rot_err") is None and "could not be tracked" in found.nulls["rot_err"]
    assert abs(found.get("revisit_gain")) <= 0.05 and found.revisits.pairs[0].missed_deg is None


def test_a_path_that_does_not_come_back_has_no_closure():
    found = scored(film(yaw_poses(OUT_AND_BACK[:12])), OUT_AND_BACK[:12], camera=True, closure_frame=None)
    assert (found.ssim, found.get("aligned_ssim"), found.per_frame.frame) == (None, None, [])
    assert "does not end at its first pose" in found.nulls["ssim"] and found.get("rot_err") < 0.5


def test_a_cycle_has_phases_aligned_scores_and_a_gain():
    clip = film(yaw_poses(OUT_AND_BACK[:31]))
    order = (*range(31), *range(29, -1, -1))
    frames = clip[list(order)]
    frames[31:] = frames[31:, ::-1]
    [found] = score_videos(
        [InMemory(frames, "video")],
        Picked(InMemory(clip, "clip"), order),
        SCORING,
        cycle=True,
        gain=True,
        commanded=Commanded(yaw_poses(OUT_AND_BACK), HFOV, VFOV),
    )
    assert found.get("out_ssim") == 1 and found.get("back_ssim") < 0.2 and found.get("aligned_ssim") < 0.2
    assert (found.per_frame.reference_frame, found.reference_frames) == (list(order), 31)
    assert abs(found.get("revisit_gain")) <= 0.05


@pytest.mark.parametrize("hfov", [20, 130])
@pytest.mark.parametrize("frames", [2, 3, 9, 40])
def test_short_videos_and_extreme_lenses_are_searched_too(frames, hfov):
    poses = yaw_poses(np.linspace(0, 540, frames))
    poses[:, 0, 3] = np.linspace(0, 0.1, frames)
    video = InMemory(film(poses, (64, 36)), "video")
    found = score_closure(video, None, SCORING, gain=True, camera=True, commanded=Commanded(poses, hfov, hfov * 0.7))
    assert -1 <= found.get("aligned_ssim") <= 1 and "no number" not in (found.revisits.reason or "")
