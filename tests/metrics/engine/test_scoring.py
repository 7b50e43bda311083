import json
import math
from dataclasses import replace
from statistics import fmean

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from memtax.core.errors import ConfigError, InputError, MemtaxError, MissingInput
from memtax.media.read import read_frames
from memtax.media.write import write_video
from memtax.metrics.engine.scoring import VIDEOS_AT_ONCE, environment, score_closure, score_videos
from memtax.metrics.settings import Scoring
from tests.support.oracles import clip, lpips_of, psnr_of, save_folder, ssim_of, stretched
from tests.support.spies import Spy

PIXELS = Scoring(metrics=("psnr", "ssim"))
# This profile leaves small frames small, which keeps LPIPS quick.
SMALL = Scoring("memobench")
SMALL_PIXELS = replace(PIXELS, profile="memobench")


@pytest.fixture(autouse=True)
def _any_length(monkeypatch):
    """Few frames keep these quick."""
    monkeypatch.setattr("memtax.metrics.checks.lengths.FEWEST_FRAMES", 1)


@pytest.fixture
def folder(tmp_path):
    def folder(count, seed, *size):
        return save_folder(tmp_path / f"{count}-{seed}", clip(count, seed, *size))

    return folder


@pytest.mark.parametrize("kernels", ["fast", "reference"])
def test_each_frame_matches_scikit_image_and_lpips(folder, weights, package_lpips, kernels):
    [scores] = score_videos([folder(3, 1)], folder(5, 2, 100, 70), Scoring(kernels=kernels))
    pairs = [(stretched(a), stretched(b)) for a, b in zip(clip(3, 1), clip(5, 2, 100, 70)[::2], strict=True)]
    assert (scores.per_frame.frame, scores.per_frame.reference_frame) == ([0, 1, 2], [0, 2, 4])
    assert scores.per_frame.psnr == pytest.approx([psnr_of(*pair) for pair in pairs], abs=1e-9)
    assert scores.per_frame.ssim == pytest.approx([ssim_of(*pair) for pair in pairs], abs=1e-5)
    assert scores.per_frame.lpips == pytest.approx([lpips_of(package_lpips, *pair) for pair in pairs], abs=1e-5)
    assert scores.lpips == fmean(scores.per_frame.lpips)
    assert (scores.frames, scores.reference_frames, scores.size, scores.comparison) == (3, 5, (640, 352), "all")
    assert {type(getattr(scores, name)) for name in ("psnr", "ssim", "lpips")} == {float}


@pytest.mark.parametrize(
    ("length", "expected"), [(4, [0, 2, 3, 5]), (11, [0, 0, 1, 2, 2, 2, 3, 4, 4, 4, 5]), (1, [0]), (2, [0, 5])]
)
def test_any_length_is_paired_with_ties_to_even(folder, length, expected):
    [scores] = score_videos([folder(length, 1)], folder(6, 2), SMALL_PIXELS)
    truth = clip(6, 2)
    assert scores.per_frame.reference_frame == expected
    assert scores.per_frame.psnr == pytest.approx(
        [psnr_of(a, truth[i]) for a, i in zip(clip(length, 1), expected, strict=True)]
    )


def test_phases_have_their_own_pairs(folder):
    # 8 frames against 12, hidden from 3 to 10: the video's boundaries are round(3/12·8) = 2 and round(10/12·8) = 7.
    expected = {
        "visible": [(0, 0), (1, 2), (2, 3)],
        "disappeared": [(2, 3), (3, 4), (4, 6), (5, 7), (6, 9), (7, 10)],
        "reappear": [(7, 10)],
    }
    video, reference, frames, truth = folder(8, 1), folder(12, 2), clip(8, 1), clip(12, 2)
    [scores] = score_videos([video], reference, SMALL_PIXELS, phase_bounds=(3, 10))
    assert list(scores.phases) == list(expected)
    for phase, pairs in zip(scores.phases.values(), expected.values(), strict=True):
        assert (phase.first, phase.last, phase.lpips) == (pairs[0][0], pairs[-1][0], None)
        assert phase.psnr == pytest.approx(fmean(psnr_of(frames[i], truth[j]) for i, j in pairs))
    assert [scores.model_copy(update={"phases": {}})] == score_videos([video], reference, SMALL_PIXELS)


def test_a_video_too_short_for_phases_has_none(folder):
    four, five = score_videos([folder(4, 1), folder(5, 1)], folder(12, 2), SMALL_PIXELS, phase_bounds=(11, 11))
    assert (len(four.phases), len(five.phases)) == (0, 3)


@pytest.mark.parametrize("bounds", [(2, 6), (4, 3), (-1, 3)])
def test_phase_bounds_outside_the_reference_are_refused(folder, bounds):
    with pytest.raises(InputError, match=r"6-2: .* does not fit frames 0 to 5"):
        score_videos([folder(6, 1)], folder(6, 2), SMALL_PIXELS, phase_bounds=bounds)


def test_each_frame_is_decoded_and_featurised_once(folder, monkeypatch):
    videos, reference = [folder(20, 1), folder(20, 2), folder(9, 3)], folder(7, 4)
    spy, opened, open_image = Spy(), [], Image.open
    monkeypatch.setattr(Image, "open", lambda file, **options: opened.append(file) or open_image(file, **options))
    for source in (*videos, reference):
        list(read_frames(source))
    by_one_reading = len(opened)
    opened.clear()
    score_videos(videos, reference, Scoring("memobench", ["psnr", spy]), phase_bounds=(2, 5))
    assert len(opened) == by_one_reading >= len(spy.held) == 20 + 20 + 9 + 7


def test_few_frames_are_held_at_once(folder):
    spy = Spy()
    scoring = Scoring("memobench", ["psnr", "ssim", spy], threads=2)
    score_videos([folder(200, 1, 16, 16)], folder(150, 2, 16, 16), scoring, phase_bounds=(30, 99))
    assert len(spy.held) == 350
    assert max(spy.held) <= 20


@pytest.mark.parametrize("profile", ["memtax", "memobench"])
def test_scores_do_not_depend_on_threads_or_company(folder, weights, profile):
    videos, reference = [folder(3, 1), folder(2, 2, 90, 50)], folder(3, 3)
    together = score_videos(videos, reference, Scoring(profile, threads=3))
    assert together == [score_videos([video], reference, Scoring(profile, threads=1))[0] for video in videos]


def test_a_long_list_is_scored_in_groups(folder):
    videos, reference, updates = [folder(3, seed, 16, 16) for seed in range(5)], folder(4, 9, 16, 16), []
    repeats = VIDEOS_AT_ONCE // 2
    expected = score_videos(videos, reference, SMALL_PIXELS) * repeats
    scores = score_videos(videos * repeats, reference, SMALL_PIXELS, progress=lambda *update: updates.append(update))
    assert scores == expected
    assert updates == [(done, 15 * repeats) for done in range(1, 15 * repeats + 1)]


def test_a_gpu_that_is_not_there_is_named(folder, weights):
    with pytest.raises(ConfigError, match=r"cuda:99.*CUDA_VISIBLE_DEVICES"):
        score_videos([folder(2, 1)], folder(2, 2), Scoring(device="cuda:99"))


def test_scoring_leaves_the_callers_libraries_as_they_were(folder, weights):
    def state():
        return torch.get_num_threads(), cv2.getNumThreads(), torch.get_rng_state().tolist(), torch.is_grad_enabled()

    before = state()
    score_videos([folder(2, 1)], folder(2, 2), replace(SMALL, kernels="reference"))
    assert state() == before


def test_bad_videos_give_their_errors_in_place(folder, tmp_path):
    good, broken, short, reference = folder(12, 1), folder(12, 2), folder(11, 3), folder(5, 4)
    (broken / "6.png").write_bytes(b"not a picture")
    cut = tmp_path / "cut.mp4"
    write_video(cut, [np.stack(clip(12, 5))], fps=10, lossless=False)
    cut.write_bytes(cut.read_bytes()[:-200])
    results = score_videos(
        [broken, tmp_path / "absent.mp4", good, short, cut], reference, SMALL_PIXELS, expected_frames=12
    )
    assert results[2] == score_videos([good], reference, SMALL_PIXELS)[0]
    assert "6.png" in str(results[0])
    assert isinstance(results[1], MissingInput)
    assert "has 11 frames, but this task needs 12" in str(results[3])
    assert isinstance(results[4], InputError)
    assert "cut.mp4" in str(results[4])


def test_a_bad_reference_raises(folder, tmp_path):
    video, reference = folder(6, 1), folder(6, 2)
    with pytest.raises(MissingInput, match="absent"):
        score_videos([video], tmp_path / "absent.mp4", SMALL_PIXELS)
    (reference / "4.png").write_bytes(b"not a picture")
    with pytest.raises(InputError, match=r"4\.png"):
        score_videos([video], reference, SMALL_PIXELS)


@pytest.mark.parametrize("counted", [5, 7])
def test_a_file_that_changes_after_it_was_counted_gets_no_score(folder, tmp_path, counted):
    video, other = tmp_path / "changing.mp4", folder(6, 2)

    def write(frames):
        write_video(video, [np.stack(clip(frames, 1))], fps=10, lossless=True)

    scoring = Scoring("memobench", ["psnr", Spy(before_reading=lambda: write(6))])
    message = f"changing.mp4: 6 frames were decoded where {counted} were counted"
    write(counted)
    error, scores = score_videos([video, other], other, scoring)
    assert message in str(error)
    assert scores.capped_frames == 6
    write(counted)
    with pytest.raises(InputError, match=message):
        score_videos([other], video, scoring)


def test_nan_is_an_error(folder):
    video, scoring = folder(2, 1), Scoring("memobench", ["psnr", Spy(score=math.nan)])
    [error] = score_videos([video], folder(2, 2), scoring)
    assert "2-1: Spy is nan at frame 0" in str(error)
    with pytest.raises(MemtaxError, match="Spy is nan at frame 1"):
        score_closure(video, None, scoring)


def test_nan_from_a_network_names_its_weights_and_the_device(folder):
    spy = Spy(score=math.nan)
    spy.uses_torch = True
    [error] = score_videos([folder(2, 1)], folder(2, 2), Scoring("memobench", [spy]))
    assert "Check its weights and the device" in str(error)


def test_frames_too_small_for_lpips_are_named(folder, weights):
    [error] = score_videos([folder(2, 1, 64, 30)], folder(2, 2), SMALL)
    assert "64×30" in str(error)


@pytest.mark.parametrize(("profile", "cap"), [("memtax", 100), ("memobench", 99)])
def test_equal_frames_are_capped_and_counted(tmp_path, folder, profile, cap):
    video = save_folder(tmp_path / "video", [*clip(3, 1)[:2], clip(1, 2)[0]])
    [scores] = score_videos([video], folder(3, 1), replace(PIXELS, profile=profile))
    assert scores.per_frame.psnr[:2] == [cap, cap]
    assert scores.capped_frames == 2
    json.dumps(scores.model_dump(), allow_nan=False)


def test_metrics_that_were_not_asked_for_are_none(folder):
    [scores] = score_videos([folder(2, 1)], folder(2, 2), Scoring(metrics=("ssim",)))
    assert (scores.psnr, scores.lpips, scores.per_frame.psnr, scores.capped_frames) == (None, None, None, 0)
    assert 0 < scores.ssim < 1


def test_closure_compares_the_last_frame_with_the_image_or_frame_0(folder, tmp_path):
    video, frames, [image] = folder(4, 1), clip(4, 1), clip(1, 2, 200, 100)
    Image.fromarray(image).save(tmp_path / "input.png")
    for reference, start, name in [(tmp_path / "input.png", image, "input"), (None, frames[0], "frame0")]:
        scores = score_closure(video, reference, PIXELS, expected_frames=4)
        assert scores.ssim == pytest.approx(ssim_of(stretched(frames[3]), stretched(start)), abs=1e-6)
        assert (scores.comparison, scores.closure_reference, scores.frames) == ("closure", name, 4)
        assert (scores.per_frame.frame, scores.per_frame.reference_frame) == ([3], [0])


def test_closure_refuses_a_wrong_length_and_a_single_frame(folder):
    with pytest.raises(InputError, match="has 4 frames, but this task needs 162"):
        score_closure(folder(4, 1), None, PIXELS, expected_frames=162)
    with pytest.raises(InputError, match="compare with itself"):
        score_closure(folder(1, 1), None, PIXELS)


def test_environment_names_what_was_used():
    facts = environment(Scoring("memobench", kernels="reference"))
    assert (facts["torch"].partition("+")[0], facts["opencv"]) == (torch.__version__.partition("+")[0], cv2.__version__)
    assert (facts["device"], facts["kernels"]) == ("cpu", "reference")
    assert "PyAV" in facts["decoder"]
    assert "torch" not in environment(PIXELS)
