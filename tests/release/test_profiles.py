"""The choices that other harnesses make, against the libraries that they use."""

from pathlib import Path

import numpy as np
import pytest

from memtax.config import parse_config
from memtax.core.errors import ConfigError
from memtax.metrics.engine.pairs import PairScorer
from memtax.metrics.kernels.resize import resizer
from memtax.metrics.profiles import Profile
from memtax.metrics.settings import Scoring
from memtax.metrics.ssim import library_ssim, windowed
from tests.support.releases import imitation, view


def tensor(frame):
    import torch

    return torch.from_numpy(frame).permute(2, 0, 1)[None].double()


@pytest.mark.parametrize("size", [(37, 21), (131, 97)])
def test_torch_bilinear(size):
    from torch.nn.functional import interpolate

    frame = view(0, 100, 60)
    exact = interpolate(tensor(frame), size[::-1], mode="bilinear")[0].permute(1, 2, 0).numpy()
    assert np.abs(resizer("torch-bilinear")(frame, *size) - exact).max() < 0.501


def test_torchmetrics_ssim():
    image = pytest.importorskip("torchmetrics.functional.image", reason="needs torchmetrics, of the dev extra")
    a = view(0, 64, 40)
    (b,) = imitation([a], 1)
    meter = PairScorer(Scoring(Profile("p", ssim="torchmetrics"), ["ssim"]))
    (reading,) = meter.measure([(meter.prepare(a, (64, 40)), meter.prepare(b, (64, 40)))])
    expected = image.structural_similarity_index_measure(tensor(a) / 255, tensor(b) / 255, data_range=1.0)
    assert reading["ssim"] == pytest.approx(expected.item(), abs=1e-6)


@pytest.mark.parametrize("variant", ["rgb-gaussian", "grey-uniform", "grey-gaussian"])
def test_the_fast_variants_are_scikit_images(variant):
    a = view(0, 64, 40)
    bright, split = np.full_like(a, 254), np.repeat([0, 255], a.size // 2).astype(np.uint8).reshape(a.shape)
    for pair in [(a, imitation([a], 1)[0]), (a, a), (a, 255 - a), (bright, bright - 1), (split, bright)]:
        assert windowed.ssim(*pair, variant) == pytest.approx(library_ssim(*pair, variant), abs=1e-9)


def test_one_number_is_the_long_side():
    def profile(size):
        return parse_config(f'profile = "p"\n[profiles.p]\nsize = {size}', Path("memtax.toml")).scoring_profile()

    assert profile(512).size_for(1024, 576) == (512, 288)
    for size in ("true", "0", "[64, true]", "[64, 1.5]", "[1, 2, 3]", "[64, 99999]"):
        with pytest.raises(ConfigError, match=r"profiles\.p\.size: expected"):
            profile(size)
