"""The GPU path, on CPU tensors everywhere and on CUDA where there is a GPU."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from torch.overrides import TorchFunctionMode

import memtax
from memtax.media.read import InMemory, Trimmed
from memtax.metrics.engine.comparison import VideoOptions
from memtax.metrics.engine.gpu import pairs as gpu_pairs
from memtax.metrics.engine.gpu import resize
from memtax.metrics.engine.scoring import score_closure, score_videos
from memtax.metrics.kernels.batch import Batch
from memtax.metrics.lpips.batched import BatchedLpips
from memtax.metrics.metric import Metric, Pairwise
from memtax.metrics.profiles import MEMTAX, Profile
from memtax.metrics.psnr import BatchedPsnr
from memtax.metrics.settings import Scoring
from memtax.metrics.ssim.batched import BatchedSsim
from tests.metrics.engine.test_one_pass import lap
from tests.metrics.test_kernels import KINDS, full_size, make, pairs
from tests.metrics.test_previews import decoded
from tests.support.oracles import clip, lpips_of, psnr_of, save_folder, ssim_of, stretched

pytestmark = pytest.mark.filterwarnings("error:scoring on the CPU")

NEEDS_CUDA = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")]
ODD = Scoring(Profile("odd", (45, 33)), device="cuda", threads=2)
SHARING_FIXTURES = {"suppress_health_check": [HealthCheck.function_scoped_fixture]}


class OnCpuTensors(gpu_pairs.GpuPairScorer):
    def __init__(self, scoring):
        super().__init__(replace(scoring, device="cpu"))


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=NEEDS_CUDA)])
def device(request, monkeypatch, weights):
    """Where the tensors of a `Scoring` for cuda are."""
    monkeypatch.setattr("memtax.metrics.checks.lengths.FEWEST_FRAMES", 1)
    if request.param == "cpu":
        monkeypatch.setattr(gpu_pairs, "GpuPairScorer", OnCpuTensors)
        monkeypatch.setattr(gpu_pairs, "FRAMES", 6)
    return request.param


def video(count, seed, *size):
    return InMemory(np.stack(clip(count, seed, *size)), f"video {seed}")


def assert_matches_the_libraries(scores, frames, truths, package_lpips):
    found = scores.per_frame
    for row, (i, j) in enumerate(zip(found.frame, found.reference_frame, strict=True)):
        a, b = stretched(frames[i], scores.size), stretched(truths[j], scores.size)
        assert found.psnr[row] == pytest.approx(psnr_of(a, b), abs=1e-9)
        assert found.ssim[row] == pytest.approx(ssim_of(a, b), abs=1e-6)
        assert found.lpips[row] == pytest.approx(lpips_of(package_lpips, a, b), abs=1e-5)


@settings(max_examples=60, **SHARING_FIXTURES)
@given(st.sampled_from(KINDS), *[st.integers(1, 120)] * 4)
@example("extremes", 1920, 1080, 640, 352)
@example("noise", 832, 480, 640, 352)
@example("noise", 512, 512, 640, 352)
@example("noise", 480, 832, 640, 352)
def test_resize_gives_pillows_pixels(device, kind, width, height, new_width, new_height):
    frames, size = np.stack([make(kind, width, height, seed) for seed in (1, 2)]), (new_width, new_height)
    resized = resize.resize(torch.from_numpy(frames).to(device), size).cpu().numpy()
    assert np.array_equal(resized, [stretched(frame, size) for frame in frames])


@settings(max_examples=60, **SHARING_FIXTURES)
@given(pairs(7))
@example(full_size("black", "white"))
@example(full_size("white", "speckled white"))
@example(full_size("extremes", "extremes"))
def test_ssim_and_psnr_match_scikit_image(device, pair):
    batch = Batch(torch.from_numpy(np.stack(pair)).to(device).permute(0, 3, 1, 2).contiguous(), [(0, 1), (1, 1)])
    assert BatchedSsim().measure(batch).tolist() == [pytest.approx(ssim_of(*pair), abs=1e-6), 1]
    psnr, expected = BatchedPsnr(MEMTAX), 100 if np.array_equal(*pair) else psnr_of(*pair)
    assert [psnr.score(value) for value in psnr.measure(batch).tolist()] == [pytest.approx(expected, abs=1e-9), 100]


class DividingAsCuda(TorchFunctionMode):
    """torch's CUDA kernel multiplies by the reciprocal of a divisor that is a plain number."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.Tensor.div and not isinstance(args[1], torch.Tensor):
            return args[0] * (1 / args[1])
        return function(*args, **(kwargs or {}))


def test_means_are_exact_where_a_reciprocal_is_not():
    for width in range(7, 121):
        frames = torch.from_numpy(make("noise", width, 7, 1) // 2).permute(2, 0, 1)
        batch = Batch(torch.stack([frames, frames + 1]), [(0, 0), (0, 1)])
        with DividingAsCuda():
            assert BatchedSsim().measure(batch)[0].item() == 1
            assert BatchedPsnr(MEMTAX).measure(batch).tolist() == [0, 1]


def test_odd_sizes_match_the_libraries(device, package_lpips):
    videos, truth = [video(13, 1), video(6, 2, 51, 51), video(5, 3, 37, 61), video(4, 5, 45, 33)], video(7, 4, 101, 70)
    for own, scores in zip(videos, score_videos(videos, truth, ODD, phase_bounds=(2, 4)), strict=True):
        assert_matches_the_libraries(scores, own.frames, truth.frames, package_lpips)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["007", "020"])
def test_the_previews_match_the_libraries(device, real_data, alexnet, package_lpips, name):
    """CPU tensors take each video's first two frames, and a GPU all."""
    previews, count = real_data / "memobench-previews", 2 if device == "cpu" else 81
    paths = [previews / f"dataset/Real/{name}/{name}.mp4", *sorted(previews.glob(f"generated/*/{name}.mp4"))]
    truth, *videos = (Trimmed(path, count) for path in paths)
    truths, *frames = (list(itertools.islice(decoded(path), count)) for path in paths)
    assert len(videos) == 4
    for own, scores in zip(frames, score_videos(videos, truth, Scoring(device="cuda")), strict=True):
        assert_matches_the_libraries(scores, own, truths, package_lpips)


class Gap(Metric):
    name = title = "gap"
    better = "lower"

    def kernel(self, scoring):
        return Pairwise(lambda frame, truth: float(np.abs(frame.astype(int) - truth).mean()))


@pytest.mark.parametrize(
    "changes",
    [
        {"profile": "memobench"},
        {"profile": Profile("own", "native", "lanczos", "grey-gaussian")},
        {"profile": Profile("own", (50, 40), "torch-bilinear")},
        {"metrics": ["psnr", "lpips", Gap()]},
    ],
)
def test_what_has_no_batch_kernel_gets_the_same_pixels(device, changes):
    videos, truth, on_gpu = [video(9, 1), video(5, 2, 47, 35)], video(7, 3, 80, 60), replace(ODD, **changes)
    found, expected = (score_videos(videos, truth, one) for one in (on_gpu, replace(on_gpu, device="cpu")))
    for scores, wanted in zip(found, expected, strict=True):
        for name in on_gpu.names:
            assert scores.per_frame.get(name) == pytest.approx(wanted.per_frame.get(name), abs=1e-6)


def test_closure_the_gain_and_the_camera_check_are_the_cpus(device):
    own, options = video(40, 1), VideoOptions(camera=True, gain=True, commanded=lap(40))
    found, expected = (score_closure(own, None, one, options) for one in (ODD, replace(ODD, device="cpu")))
    assert (found.camera, found.warnings) == (expected.camera, expected.warnings)
    for name in ("psnr", "ssim", "lpips", "revisit_gain", "aligned_lpips"):
        assert found.get(name) == pytest.approx(expected.get(name), abs=1e-6)
    assert [pair.frames for pair in found.revisits.pairs] == [pair.frames for pair in expected.revisits.pairs]


@pytest.mark.parametrize("size", [(31, 31), (75, 47), pytest.param((640, 352), marks=NEEDS_CUDA)])
def test_scores_do_not_depend_on_threads_or_company(device, size):
    videos, truth = [video(23, 1), video(1, 2, 90, 50), video(8, 3)], video(1, 4)
    alone = replace(ODD, profile=Profile("own", size))
    together = score_videos(videos, truth, replace(alone, threads=5))
    assert together == [score_videos([one], truth, alone)[0] for one in videos]


def test_a_bad_video_fails_alone(device, tmp_path):
    broken, good, truth = save_folder(tmp_path / "broken", clip(20, 1)), video(20, 2), video(9, 3)
    (broken / "11.png").write_bytes(b"not a picture")
    error, scores = score_videos([broken, good], truth, ODD)
    assert "11.png" in str(error) and [scores] == score_videos([good], truth, ODD)


def spoiled(measure, fault):
    """Only the second pair of a batch goes wrong."""
    return lambda self, batch: (values := measure(self, batch)) + fault() * (torch.arange(len(values)) == 1).to(values)


def out_of_memory():
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB.")


@pytest.mark.parametrize(
    ("kernel", "fault", "cause"),
    [
        (BatchedLpips, lambda: 2e-5, "its lpips of a frame is"),
        (BatchedSsim, lambda: float("nan"), "its ssim of a frame is nan"),
        (BatchedPsnr, out_of_memory, "CUDA out of memory$"),
    ],
)
def test_the_cpu_takes_over_from_a_gpu_that_is_wrong_or_full(device, monkeypatch, kernel, fault, cause):
    # A process checks the first batch of each profile, so this one has a name that no other test uses.
    options = {"profile": Profile(f"spoiled {device} {kernel.__name__}", (45, 33)), "camera": True}
    frames, truth = video(9, 1).frames, video(9, 2).frames
    monkeypatch.setattr(kernel, "measure", spoiled(kernel.measure, fault))
    for _ in range(2):
        with pytest.warns(RuntimeWarning, match=f"scoring on the CPU.*cuda failed: {cause}"):
            found = memtax.score(frames, truth, device="cuda", **options)
    assert found == memtax.score(frames, truth, **options)


def test_a_resize_that_is_not_pillows_is_not_used(device, monkeypatch):
    monkeypatch.setattr(resize.images, "resize", lambda frame, *size: stretched(frame, size) ^ 1)
    with pytest.warns(RuntimeWarning, match="resize of 123×77 frames differs from Pillow's"):
        score_closure(video(2, 1, 123, 77), video(1, 1, 123, 77), ODD)


def test_the_callers_torch_is_left_alone_and_changes_nothing(device):
    def state():
        generators = [torch.get_rng_state(), *(torch.cuda.get_rng_state_all() if device == "cuda" else ())]
        flags = torch.backends.cudnn.deterministic, torch.is_grad_enabled(), torch.get_default_dtype()
        return [one.tolist() for one in generators], torch.get_num_threads(), flags

    videos, truth = [video(4, 1)], video(4, 2)
    expected = score_videos(videos, truth, ODD)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.autocast(device, torch.bfloat16):
            before = state()
            assert score_videos(videos, truth, ODD) == expected
            assert state() == before
    finally:
        torch.set_default_dtype(torch.float32)
