"""PSNR of 8-bit frames: 10·log10(255² / mean squared error), with the profile's value for equal frames."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from memtax.metrics.metric import BatchKernel, Better, Kernel, Metric, Pairwise
from memtax.metrics.profiles import Profile

if TYPE_CHECKING:
    from memtax.metrics.settings import Scoring


class Psnr(Metric):
    name = "psnr"
    title = "PSNR"
    better: Better = "higher"
    digits = 2
    limits = (0.0, None)
    tolerance = (0.5, 0.1)
    gain_ceiling = 40.0  # Above it, a codec's key frames give a still video a gain of up to 20 dB.

    def kernel(self, scoring: Scoring) -> Kernel:
        if scoring.kernels == "fast":
            from memtax.metrics.psnr.fast import mean_squared_error
        else:
            from skimage.metrics import mean_squared_error

        return Pairwise(lambda a, b: decibels(float(mean_squared_error(a, b)), scoring.profile))

    def batch_kernel(self, scoring: Scoring, device: str) -> BatchKernel:
        from memtax.metrics.psnr.batched import BatchedPsnr

        return BatchedPsnr(scoring.profile)


def decibels(mean_squared_error: float, profile: Profile) -> float:
    if mean_squared_error == 0:
        return profile.psnr_cap
    value = 10 * math.log10(255**2 / mean_squared_error)
    return min(value, profile.psnr_cap) if profile.caps_every_psnr else value
