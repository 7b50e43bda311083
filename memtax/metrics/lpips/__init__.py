"""LPIPS 0.1 on AlexNet (Zhang et al., 2018)."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING

from memtax.metrics.lpips import weights
from memtax.metrics.metric import BatchKernel, Better, Kernel, KernelOptions, Metric, Pairwise
from memtax.metrics.profiles import Profile

if TYPE_CHECKING:
    from memtax.metrics.lpips.batched import BatchedLpips


class Lpips(Metric):
    name = "lpips"
    title = "LPIPS"
    better: Better = "lower"
    complemented = True
    limits = (0.0, None)
    tolerance = (0.01, 0.002)
    smallest_side = 31  # AlexNet's second pooling has no output for a smaller frame.
    uses_torch = True
    packages = ("torch", "lpips")

    def kernel(self, scoring: KernelOptions) -> Kernel:
        if scoring.kernels == "fast" and scoring.device != "cpu":
            return Pairwise(_batched(scoring.device, weights.alexnet_digest()).of_pair)
        return _unbatched(scoring.kernels, scoring.device, weights.alexnet_digest())

    def batch_kernel(self, scoring: KernelOptions, device: str) -> BatchKernel:
        return _batched(device, weights.alexnet_digest())

    def definition(self, profile: Profile) -> dict[str, str]:
        return {"lpips": "alex-0.1", "alexnet_sha256": weights.alexnet_digest()}

    def check(self) -> str:
        weights.load_alexnet()
        return f"AlexNet weights in {weights.alexnet_file()}"


@lru_cache(maxsize=1)
def _unbatched(kernels: str, device: str, weights_digest: str) -> Kernel:
    """A worker scores many samples with one kernel. The digest is an argument so that new weights make a new one."""
    if kernels == "reference":
        from memtax.metrics.lpips.package import PackageLpips

        return PackageLpips(device)
    from memtax.metrics.lpips.cpu import CpuLpips

    return CpuLpips()


@lru_cache(maxsize=1)
def _batched(device: str, weights_digest: str) -> BatchedLpips:
    from memtax.metrics.lpips.batched import BatchedLpips

    return BatchedLpips(device)
