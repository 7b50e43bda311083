import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from memtax.metrics.engine.pairs import PairScorer
from memtax.metrics.kernels import bicubic
from memtax.metrics.kernels.libraries import exact_torch
from memtax.metrics.lpips import Lpips
from memtax.metrics.lpips.batched import BatchedLpips
from memtax.metrics.lpips.cpu import CpuLpips
from memtax.metrics.lpips.package import PackageLpips
from memtax.metrics.metric import Pairwise
from memtax.metrics.profiles import MEMOBENCH, MEMTAX, Profile
from memtax.metrics.psnr import decibels, mean_squared_error
from memtax.metrics.settings import Scoring
from memtax.metrics.ssim import fast, memobench
from tests.support.oracles import clip, lpips_of, psnr_of, ssim_of, stretched

KINDS = ("black", "white", "flat", "noise", "speckled white", "extremes", "smooth")


def make(kind, width, height, seed):
    random, shape = np.random.default_rng(seed), (height, width, 3)
    values = {
        "black": lambda: 0,
        "white": lambda: 255,
        "flat": lambda: random.integers(0, 256, 3),
        "noise": lambda: random.integers(0, 256, shape),
        "speckled white": lambda: random.integers(254, 256, shape),
        "extremes": lambda: 255 * random.integers(0, 2, shape),
        "smooth": lambda: clip(1, seed, width, height)[0],
    }[kind]()
    return np.full(shape, values, np.uint8)


@st.composite
def pairs(draw, smallest):
    width, height = draw(st.integers(smallest, 150)), draw(st.integers(smallest, 100))
    return tuple(make(draw(st.sampled_from(KINDS)), width, height, draw(st.integers(0, 1000))) for _ in range(2))


def full_size(first, second):
    return make(first, 640, 352, 1), make(second, 640, 352, 2)


@pytest.fixture(scope="module", params=["cpu", "batched", "reference"])
def engine(request, weights):
    return {
        "cpu": CpuLpips,
        "batched": lambda: Pairwise(BatchedLpips("cpu").of_pair),
        "reference": lambda: PackageLpips("cpu"),
    }[request.param]()


def test_published_vectors():
    y, x, k = np.ogrid[:48, :64, :3]
    a = ((3 * x + 5 * y + 40 * k) % 256).astype(np.uint8)
    b = ((a + (x * y + 7 * k) % 23) % 256).astype(np.uint8)
    for kernels in ("fast", "reference"):
        scorer = PairScorer(Scoring(Profile("own", "native"), ("psnr", "ssim"), kernels))
        [reading] = scorer.measure([(scorer.prepare(a, (64, 48)), scorer.prepare(b, (64, 48)))])
        assert reading == pytest.approx({"psnr": 13.763092, "ssim": 0.685214}, abs=1e-6)
    assert memobench.ssim(a, b) == pytest.approx(0.540213, abs=1e-6)


@settings(max_examples=150)
@given(pairs(7))
@example(full_size("black", "white"))
@example(full_size("white", "speckled white"))
@example(full_size("extremes", "extremes"))
def test_ssim_and_psnr_match_scikit_image(pair):
    assert fast.ssim(*pair) == pytest.approx(ssim_of(*pair), abs=1e-6)
    expected = 100 if np.array_equal(*pair) else psnr_of(*pair)
    assert decibels(mean_squared_error(*pair), MEMTAX) == pytest.approx(expected, abs=1e-9)


@settings(max_examples=40)
@given(pair=pairs(31))
@example(pair=full_size("smooth", "noise"))
@example(pair=full_size("flat", "white"))
@example(pair=(make("black", 31, 31, 0), make("extremes", 31, 31, 0)))
def test_lpips_matches_the_package(engine, package_lpips, pair):
    [distance] = engine.measure([tuple(map(engine.prepare, pair))])
    assert distance == pytest.approx(lpips_of(package_lpips, *pair), abs=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_equal_frames_score_perfectly(engine, kind):
    frame = make(kind, 45, 33, 0)
    assert engine.measure([(engine.prepare(frame), engine.prepare(frame.copy()))]) == [0]
    assert fast.ssim(frame, frame) == 1


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("kernels", ["fast", "reference"])
def test_one_pair_on_a_gpu_matches_the_package(weights, package_lpips, kernels):
    engine, pair = Lpips().kernel(Scoring(kernels=kernels, device="cuda")), full_size("smooth", "noise")
    with exact_torch():
        [distance] = engine.measure([tuple(map(engine.prepare, pair))])
    assert distance == pytest.approx(lpips_of(package_lpips, *pair), abs=1e-5)


def test_tf32_is_off_while_scoring_and_the_callers_settings_come_back(monkeypatch):
    cudnn = torch.backends.cudnn
    owner, name, off = (
        (cudnn.conv, "fp32_precision", "ieee") if hasattr(cudnn, "conv") else (cudnn, "allow_tf32", False)
    )
    monkeypatch.setattr(cudnn, "benchmark", True)
    before = getattr(owner, name), torch.get_num_threads()
    assert before[0] != off
    with exact_torch():
        torch.set_num_threads(before[1] + 1)
        assert (getattr(owner, name), cudnn.benchmark, cudnn.deterministic) == (off, False, True)
    assert (getattr(owner, name), torch.get_num_threads()) == before
    assert cudnn.benchmark


@settings(max_examples=150)
@given(st.sampled_from(KINDS), *[st.integers(1, 120)] * 4)
@example("noise", 512, 512, 640, 352)
@example("noise", 480, 832, 640, 352)
def test_resize_gives_pillows_pixels(kind, width, height, new_width, new_height):
    frame = make(kind, width, height, 0)
    assert np.array_equal(bicubic.resize(frame, new_width, new_height), stretched(frame, (new_width, new_height)))


@pytest.mark.parametrize("size", [(1920, 1080), (1280, 704), (832, 480), (640, 360), (320, 176)])
def test_common_sizes_take_the_fast_resize(size, monkeypatch):
    frame = make("extremes", *size, 0)
    expected = stretched(frame)
    bicubic.resize(frame, 640, 352)  # The first frame of each size is checked against Pillow.
    monkeypatch.delattr("PIL.Image.Image.resize")
    assert np.array_equal(bicubic.resize(frame, 640, 352), expected)


def test_views_and_read_only_frames_are_scored_like_copies():
    a, b = (frame[::-1, ::2] for frame in clip(2, 0, 128, 48))
    fixed = a.copy()
    fixed.flags.writeable = False
    assert fast.ssim(a, b) == fast.ssim(fixed, b.copy())
    assert np.array_equal(bicubic.resize(a, 40, 40), stretched(fixed, (40, 40)))


@pytest.mark.parametrize("other", [np.zeros((8, 9, 3), np.uint8), np.zeros((8, 8, 3), np.float32)])
def test_only_uint8_frames_of_one_size_reach_a_kernel(other):
    with pytest.raises(ValueError, match="uint8 RGB frames of one size"):
        fast.ssim(np.zeros((8, 8, 3), np.uint8), other)


def test_psnr_caps():
    one_level_in_one_pixel = 1 / (640 * 352 * 3)
    assert [decibels(error, MEMTAX) for error in (0, one_level_in_one_pixel)] == [100, 100]
    assert [decibels(error, MEMOBENCH) for error in (0, one_level_in_one_pixel)] == [
        99,
        pytest.approx(106.429, abs=1e-3),
    ]


@pytest.mark.parametrize(
    ("own", "scored"),
    [((832, 480), (640, 369)), ((1280, 704), (640, 352)), ((480, 832), (369, 640)), ((320, 176), (320, 176))],
)
def test_scoring_sizes(own, scored):
    assert MEMOBENCH.size_for(*own) == scored
    assert MEMTAX.size_for(*own) == (640, 352)
