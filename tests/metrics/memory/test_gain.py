"""The revisit gain and the aligned scores, on a rendered room whose camera errs in known ways."""

import numpy as np
import pytest

from memtax.core.camera import Lens, yaw_poses
from memtax.media.read import InMemory, Picked
from memtax.metrics.camera import Commanded
from memtax.metrics.engine.comparison import VideoOptions
from memtax.metrics.engine.scoring import score_closure, score_videos
from memtax.metrics.memory.alignment import best_match, overlap
from memtax.metrics.profiles import Profile
from memtax.metrics.scores import IDENTITY
from memtax.metrics.settings import Scoring
from tests.support import known_memory as known
from tests.support import panorama
from tests.support.oracles import ssim_of
from tests.support.rooms import HFOV, VFOV, film, path_of, wallpaper

SCORING = Scoring(Profile("own", "native"), ["ssim"], threads=1)
OUT_AND_BACK = np.interp(range(61), [0, 30, 60], [0, 105, 0])


def scored(frames, yaws=OUT_AND_BACK, closure_frame=-1, **more):
    options = VideoOptions(gain=True, commanded=Commanded(yaw_poses(yaws), HFOV, VFOV), **more)
    return score_closure(InMemory(frames, "video"), None, SCORING, options, closure_frame=closure_frame)


def test_an_alignment_undoes_a_turn_and_leaves_equal_frames_alone():
    first, near, far = film(np.stack([path_of(2, yaw, pitch, to=0)[1] for yaw, pitch in ((0, 0), (9, -3), (80, 0))]))
    lens = Lens(HFOV, VFOV)
    best, alignment = best_match(first, {1: far, 2: near}, lens)
    a, b = overlap(first, near, alignment)
    assert best == 2 and ssim_of(a, b) > 0.9 > 0.2 > ssim_of(first, near)
    assert 0.6 < a.size / first.size < 0.85
    assert best_match(first, {2: near, 3: first}, lens) == (3, IDENTITY)


def test_a_missed_pose_is_told_from_forgetting_with_or_without_the_camera_check():
    frames = film(yaw_poses(OUT_AND_BACK + np.linspace(0, 4, 61)))
    found = scored(frames, camera=True)
    assert found.ssim < 0.2 and found.get("aligned_ssim") > 0.9 and found.get("revisit_gain") >= 0.9
    assert (found.get("return_err"), found.get("rot_err")) == (pytest.approx(4, abs=0.7), pytest.approx(2, abs=0.5))
    assert found.retraces and found.revisits.left == 1
    assert scored(frames).revisits == found.revisits

    frames[31:] = frames[31:, ::-1]
    assert scored(frames).get("revisit_gain") <= 0.2


def test_the_map_says_which_parts_came_back():
    frames = film(yaw_poses(OUT_AND_BACK))
    frames[31:, :45] = frames[31:, :45][:, ::-1]
    [pair, *_] = scored(frames).revisits.pairs
    assert 0.3 <= pair.gain <= 0.65
    assert np.mean([mark == "0" for mark in "".join(pair.cells[:3])]) > 0.8
    assert np.mean([mark == "9" for mark in "".join(pair.cells[-3:])]) > 0.8


@pytest.mark.parametrize(("share", "reason"), [(0, "too little of the view left"), (0.5, "turned too little")])
def test_a_camera_that_turns_too_little_gains_nothing_and_still_counts(share, reason):
    found = scored(film(yaw_poses(share * OUT_AND_BACK)))
    assert found.get("revisit_gain") == 0 and reason in found.revisits.reason


@pytest.mark.parametrize("lens", [{}, {"hfov": HFOV, "vfov": VFOV, "lens_is_a_guess": True}])
def test_without_a_true_lens_a_short_turn_is_flagged_and_free_but_a_lap_must_be_completed(lens):
    def measured(made, asked):
        video, commanded = InMemory(film(yaw_poses(made)), "video"), Commanded(yaw_poses(asked), **lens)
        return score_closure(video, None, SCORING, VideoOptions(commanded=commanded, gain=True, camera=True))

    short, lap = measured(OUT_AND_BACK / 2, OUT_AND_BACK), np.linspace(0, 360, 61)
    assert short.camera.flag == "short_turn" and short.revisits.pairs[0].gain >= 0.9
    rewound = measured(np.minimum(lap, 360 - lap), lap)
    assert rewound.get("revisit_gain") == 0 and "did not complete its lap" in rewound.revisits.reason
    assert measured(lap, lap).get("revisit_gain") >= 0.9


@pytest.mark.parametrize("lens", [{}, {"hfov": HFOV, "vfov": VFOV}])
@pytest.mark.parametrize("turn", [150, 300])
def test_a_lap_is_not_closed_by_a_cut_to_the_input(lens, turn):
    lap = np.linspace(0, 360, 61)
    frames = film(yaw_poses(np.r_[np.linspace(0, turn, 58), 0, 0, 0]))
    found = score_closure(
        InMemory(frames, "video"), None, SCORING, VideoOptions(commanded=Commanded(yaw_poses(lap), **lens), gain=True)
    )
    assert found.get("revisit_gain") <= 0.05


@pytest.mark.parametrize(
    "yaws",
    [
        np.r_[np.linspace(0, 360, 61), [360] * 60],
        360 - 360 * np.linspace(1, 0, 121) ** 3,
        np.linspace(0, 720, 121),
    ],
    ids=["held", "slowing", "twice"],
)
@pytest.mark.slow
def test_a_perfect_memory_keeps_its_gain_however_a_lap_ends(yaws):
    frames = film(yaw_poses(yaws))
    without_poses = score_closure(InMemory(frames, "video"), None, SCORING, VideoOptions(gain=True))
    for found in (scored(frames, yaws), without_poses, *against_truth(frames, frames)):
        assert found.get("revisit_gain") >= 0.9


def test_the_input_pasted_at_the_end_has_not_come_back_and_a_flash_costs_nothing():
    def gain_of(frames):
        found = score_closure(InMemory(frames, "video"), None, SCORING, VideoOptions(gain=True))
        return found.get("revisit_gain"), found.revisits.reason

    remembers = film(yaw_poses(np.r_[OUT_AND_BACK, [0] * 20]))
    pasted, flashing = remembers.copy(), remembers.copy()
    pasted[31:-1], flashing[64] = pasted[31:-1, ::-1], 255
    assert gain_of(pasted) == (pytest.approx(0, abs=0.2), "the return follows a cut")
    assert gain_of(flashing) == (pytest.approx(1, abs=0.05), None)


@pytest.mark.parametrize(("turn", "pixels"), [(45, 3), (45, 12), (105, 1), (105, 6), (105, 16)])
def test_the_pasted_input_has_not_come_back_though_it_shakes(turn, pixels):
    out = film(yaw_poses(np.linspace(0, turn, 31)))
    frames = np.concatenate([out, known.shaking(out[0], 30, pixels)])
    assert score_closure(InMemory(frames, "video"), None, SCORING, VideoOptions(gain=True)).get("revisit_gain") <= 0.2


@pytest.mark.parametrize("flash", [1, 13, 30, 45, 53])
def test_a_flash_is_no_cut_even_where_the_picture_moves_little(flash):
    frames = film(yaw_poses(OUT_AND_BACK / 7))
    frames[flash] = 255
    assert score_closure(InMemory(frames, "video"), None, SCORING, VideoOptions(gain=True)).get("revisit_gain") >= 0.9


def test_lost_frames_on_the_way_to_another_view_are_not_called_a_cut():
    frames = film(yaw_poses(np.linspace(0, 105, 61)))
    frames[56:58] = 0
    found = score_closure(InMemory(frames, "video"), None, SCORING, VideoOptions(gain=True))
    assert found.get("revisit_gain") <= 0.2 and found.revisits.reason is None


@pytest.mark.parametrize("widths", [2, 2.2, 2.7, 3, 4])
def test_an_input_that_scrolls_round_is_no_lap_at_any_rate(widths):
    [still], lap = film(yaw_poses([0])), np.linspace(0, 360, 61)
    frames = InMemory(known.scrolling(still, lap, widths), "video")
    found = score_closure(frames, None, SCORING, VideoOptions(commanded=Commanded(yaw_poses(lap)), gain=True))
    assert found.get("revisit_gain") <= 0.2


def test_a_lap_that_is_a_little_too_fast_keeps_its_gain():
    lap = np.linspace(0, 360, 91)
    assert scored(film(yaw_poses(1.1 * lap)), lap).get("revisit_gain") >= 0.9


def test_a_lap_that_is_far_too_fast_says_why_it_gains_nothing():
    lap = np.linspace(0, 360, 91)
    found = scored(film(yaw_poses(1.4 * lap)), lap)
    assert found.get("revisit_gain") <= 0.2 and "not back at the view in time" in found.revisits.reason


def test_lost_frames_count_as_turning_only_in_the_middle_of_a_turn():
    pausing = film(yaw_poses(OUT_AND_BACK.clip(max=50)))
    pausing[18:42] = 0
    assert scored(pausing).get("revisit_gain") == 0
    past_a_wall = film(yaw_poses(OUT_AND_BACK))
    past_a_wall[18:27] = past_a_wall[34:43] = 128
    assert scored(past_a_wall).revisits.pairs[0].gain >= 0.9


def test_a_view_of_the_context_that_is_nearly_back_gives_a_frozen_video_nothing():
    context = np.interp(range(51), [0, 28, 50], [-20, 90, 0])
    asked, before = np.linspace(0, -30, 16), (InMemory(film(yaw_poses(context)), "context"), yaw_poses(context))
    frozen, obeys = (
        scored(film(yaw_poses(rate * asked)), asked, context=before, closure_frame=None) for rate in (0, 1)
    )
    assert frozen.revisits.pairs[0].frames[0] < 0 and frozen.get("revisit_gain") <= 0.05
    assert obeys.get("revisit_gain") >= 0.9


def test_a_video_of_few_frames_cannot_make_its_truth_untrackable():
    truth = film(yaw_poses(np.linspace(0, 360, 61)))
    sources = InMemory(truth[::8], "video"), InMemory(truth, "truth")
    [found] = score_videos(sources[:1], sources[1], SCORING, VideoOptions(camera=True, commanded=Commanded(hfov=HFOV)))
    assert found.camera.command == "truth" and found.lacks("rot_err")


@pytest.mark.parametrize("given", [True, False])
def test_a_lens_of_121_degrees(given):
    lens, lap = Lens.square_pixels(121, 160, 90), np.linspace(0, 360, 73)
    frames = panorama.film(wallpaper(), lap + np.linspace(0, 6, 73), lens, (160, 90))
    commanded = Commanded(yaw_poses(lap), *([lens.hfov, lens.vfov] if given else []))
    found = score_closure(
        InMemory(frames, "video"), None, SCORING, VideoOptions(commanded=commanded, gain=True, camera=True)
    )
    assert found.get("revisit_gain") >= 0.9
    if given:
        assert found.get("aligned_ssim") > 0.8 and found.get("return_err") == pytest.approx(6, abs=2)


def test_a_diagonal_shift_through_a_wide_lens_leaves_an_overlap():
    first, second = wallpaper()[100:190, 100:260], wallpaper()[122:212, 140:300]
    _, alignment = best_match(first, {1: second}, Lens.square_pixels(121, 160, 90))
    assert overlap(first, second, alignment)[0].size > 0.2 * first.size


@pytest.mark.parametrize("video", ["obeys", "overturns", "noise"])
def test_a_sample_whose_poses_take_too_little_away_is_null_for_every_video(video):
    frames = film(yaw_poses(OUT_AND_BACK / (1 if video == "overturns" else 20)))
    if video == "noise":
        frames = np.random.default_rng(0).integers(0, 256, frames.shape, np.uint8)
    found = scored(frames, OUT_AND_BACK / 20)
    assert found.get("revisit_gain") is None and "of the sample's view leaves" in found.revisits.reason


def against_truth(truth, *videos):
    sources = [InMemory(frames, "video") for frames in videos]
    return score_videos(sources, InMemory(truth, "truth"), SCORING, VideoOptions(gain=True), returns=True)


@pytest.mark.parametrize(("turn", "counts"), [(5, False), (40, True)])
def test_without_poses_the_truth_says_whether_a_sample_counts(turn, counts):
    truth, far, still = (film(yaw_poses(OUT_AND_BACK * degrees / 105)) for degrees in (turn, 40, 0))
    gains = [found.get("revisit_gain") for found in against_truth(truth, far, far[::2], still)]
    assert gains == (pytest.approx([1, 1, 0], abs=0.05) if counts else [None] * 3)


def test_a_truth_that_cannot_be_tracked_cannot_tell_so_the_sample_counts():
    remembers = film(yaw_poses(OUT_AND_BACK))
    noise = np.random.default_rng(0).integers(0, 256, remembers.shape, np.uint8)
    assert against_truth(noise, remembers)[0].get("revisit_gain") >= 0.9


def test_what_changes_in_the_truth_is_not_asked_for():
    unchanged = film(yaw_poses(OUT_AND_BACK))
    truth = unchanged.copy()
    truth[31:, :45] = truth[31:, :45, ::-1]
    right, forgets = against_truth(truth, truth, np.concatenate([truth[:31], truth[31:, ::-1]]))
    assert right.get("revisit_gain") >= 0.9 and forgets.get("revisit_gain") <= 0.2


def test_the_aligned_scores_ask_for_what_the_truth_shows_at_its_return():
    unchanged = film(yaw_poses(OUT_AND_BACK))
    truth = unchanged.copy()
    truth[31:, :45] = truth[31:, :45, ::-1]
    right, shorter, stale = against_truth(truth, truth, truth[::2], unchanged)
    assert right.get("aligned_ssim") == shorter.get("aligned_ssim") == 1 and stale.get("aligned_ssim") < 0.7


@pytest.mark.parametrize("trick", [known.fading, known.cutting, known.shaking, known.wiping])
def test_a_still_gains_nothing_without_poses_either(trick):
    still = film(yaw_poses([0]), (320, 176))[0]
    assert (
        score_closure(InMemory(trick(still, 41), "video"), None, SCORING, VideoOptions(gain=True)).get("revisit_gain")
        <= 0.05
    )


def test_an_overlay_that_never_leaves_is_not_remembered():
    frames = film(yaw_poses(OUT_AND_BACK))
    frames[31:] = frames[31:, ::-1]
    frames[:, 55:, 50:110] = frames[0, :35, :60]
    assert scored(frames).get("revisit_gain") <= 0.1


@pytest.mark.parametrize(("rows", "columns"), [(6, 0), (0, 20)])
def test_black_bars_are_named_and_a_dark_doorway_at_the_start_is_not(rows, columns):
    padding = (0, 0), (rows, rows), (columns, columns), (0, 0)
    frames = film(yaw_poses(OUT_AND_BACK))
    barred, doorway = np.pad(frames, padding), np.pad(frames, padding, "edge")
    doorway[:5] = barred[:5]
    [warning] = scored(barred).warnings
    assert "black bars" in warning and "Crop them off" in warning
    assert scored(doorway).warnings == []


def test_tracks_that_something_passing_drags_along_do_not_cost_the_gain():
    frames = film(yaw_poses(np.interp(range(61), [0, 30, 60], [0, 45, 0])))
    passing = np.stack([np.roll(frames[30, ::-1], 8 * step, axis=1) for step in range(20)])
    frames = np.concatenate([frames[:31], passing, frames[31:]])
    assert score_closure(InMemory(frames, "video"), None, SCORING, VideoOptions(gain=True)).get("revisit_gain") >= 0.9


def test_a_video_that_cannot_be_tracked_has_no_camera_error_and_says_why():
    found = scored(np.random.default_rng(0).integers(0, 256, (61, 36, 64, 3), np.uint8), camera=True)
    assert found.get("rot_err") is None and "could not be tracked" in found.nulls["rot_err"]
    assert found.get("revisit_gain") == 0 and "could not be followed" in found.revisits.reason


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
        VideoOptions(gain=True, commanded=Commanded(yaw_poses(OUT_AND_BACK), HFOV, VFOV)),
        cycle=True,
    )
    assert found.get("out_ssim") == 1 and found.get("back_ssim") < 0.2 and found.get("aligned_ssim") < 0.2
    assert (found.per_frame.reference_frame, found.reference_frames) == (list(order), 31)
    assert found.get("revisit_gain") <= 0.2


@pytest.mark.parametrize("hfov", [20, 130])
@pytest.mark.parametrize("frames", [2, 3, 9, 40])
def test_short_videos_and_extreme_lenses_are_searched_too(frames, hfov):
    poses = yaw_poses(np.linspace(0, 540, frames))
    poses[:, 0, 3] = np.linspace(0, 0.1, frames)
    video = InMemory(film(poses, (64, 36)), "video")
    found = score_closure(
        video, None, SCORING, VideoOptions(gain=True, camera=True, commanded=Commanded(poses, hfov, hfov * 0.7))
    )
    assert -1 <= found.get("aligned_ssim") <= 1 and 0 <= (found.get("revisit_gain") or 0) <= 1
