"""SSIM, in the variants that papers use."""

from __future__ import annotations

from functools import partial

import numpy as np

from memtax.core.protocol import Frame
from memtax.metrics.metric import BatchKernel, Better, Kernel, KernelOptions, Metric, Pairwise


class Ssim(Metric):
    name = "ssim"
    title = "SSIM"
    better: Better = "higher"
    limits = (None, 1.0)
    tolerance = (0.01, 0.002)

    def kernel(self, scoring: KernelOptions) -> Kernel:
        variant = scoring.profile.ssim
        if variant == "memobench":
            from memtax.metrics.ssim import memobench

            return Pairwise(memobench.ssim)
        if variant == "rgb-uniform" and scoring.kernels == "fast":
            from memtax.metrics.ssim import fast

            return Pairwise(fast.ssim)
        if variant == "torchmetrics" or scoring.kernels == "fast":
            from memtax.metrics.ssim import windowed

            return Pairwise(partial(windowed.ssim, variant=variant))
        return Pairwise(partial(library_ssim, variant=variant))

    def batch_kernel(self, scoring: KernelOptions, device: str) -> BatchKernel | None:
        from memtax.metrics.ssim.batched import BatchedSsim

        return BatchedSsim() if scoring.profile.ssim == "rgb-uniform" else None


def library_ssim(a: Frame, b: Frame, variant: str) -> float:
    """scikit-image's: with its default 7×7 window, or with Wang et al.'s Gaussian one."""
    from PIL import Image
    from skimage.metrics import structural_similarity

    colours, window = variant.split("-")
    if colours == "grey":
        a, b = (np.asarray(Image.fromarray(frame).convert("L"))[..., None] for frame in (a, b))
    wang = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False} if window == "gaussian" else {}
    return float(structural_similarity(a, b, channel_axis=2, data_range=255, **wang))
