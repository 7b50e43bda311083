"""PSNR of 8-bit frames: 10·log10(255² / mean squared error), with the profile's value for equal frames."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from memtax.core.protocol import Frame
from memtax.metrics.metric import BatchKernel, Better, Kernel, KernelOptions, Metric, Pairwise
from memtax.metrics.profiles import Profile

if TYPE_CHECKING:
    from torch import Tensor

    from memtax.metrics.kernels.batch import Batch


class Psnr(Metric):
    name = "psnr"
    title = "PSNR"
    better: Better = "higher"
    digits = 2
    limits = (0.0, None)
    tolerance = (0.5, 0.1)

    def kernel(self, scoring: KernelOptions) -> Kernel:
        error = mean_squared_error
        if scoring.kernels == "reference":
            from skimage.metrics import mean_squared_error as error

        return Pairwise(lambda a, b: decibels(float(error(a, b)), scoring.profile))

    def batch_kernel(self, scoring: KernelOptions, device: str) -> BatchKernel:
        return BatchedPsnr(scoring.profile)


def mean_squared_error(a: Frame, b: Frame) -> float:
    import cv2

    # The sum is a whole number, which OpenCV may reach through a square root.
    return round(cv2.norm(a, b, cv2.NORM_L2SQR)) / a.size


def decibels(mean_squared_error: float, profile: Profile) -> float:
    if mean_squared_error == 0:
        return profile.psnr_cap
    value = 10 * math.log10(255**2 / mean_squared_error)
    return min(value, profile.psnr_cap) if profile.caps_every_psnr else value


@dataclass(frozen=True)
class BatchedPsnr(BatchKernel):
    """For GPUs. Its sum is an exact integer."""

    profile: Profile

    def measure(self, batch: Batch) -> Tensor:
        import torch

        from memtax.metrics.kernels.batch import divided

        a, b = batch.sides(batch.frames)
        errors = a.int().sub_(b)
        # A row of up to 33,000 pixels fits in 32 bits.
        rows = errors.mul_(errors).sum(-1, dtype=torch.int32)
        return divided(rows.sum((1, 2), dtype=torch.float64), a[0].numel())

    def score(self, value: float) -> float:
        return decibels(value, self.profile)
