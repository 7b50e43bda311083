"""Measuring pairs of frames with the kernels that a `Scoring` selects. Only those kernels are imported."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import lru_cache

from memtax.core.cpus import thread_share
from memtax.core.protocol import Frame
from memtax.metrics.lpips.weights import alexnet_digest
from memtax.metrics.perceptual import Engine, Pair, Picture, check_device, exact_torch, use_one_thread
from memtax.metrics.profiles import MEMOBENCH, PROFILES, Size
from memtax.metrics.settings import Kernels, Scoring

Reading = dict[str, float]
"""One pair's value for each selected metric."""


class Meter:
    def __init__(self, scoring: Scoring) -> None:
        self.profile = PROFILES[scoring.profile]
        self.metrics = scoring.metrics
        self.threads = scoring.threads or thread_share(1)
        self._lpips = None
        if "lpips" in self.metrics:
            with exact_torch():
                self._lpips = _engine(scoring.kernels, scoring.device, alexnet_digest())
        self.batch = self._lpips.batch if self._lpips else 1
        self._resize, self._mean_squared_error, self._ssim = _pixel_kernels(scoring)

    @contextmanager
    def pool(self) -> Iterator[ThreadPoolExecutor]:
        """The threads on which to call `prepare` and `measure`. Work that has not begun is dropped at the exit."""
        with ExitStack() as stack:
            if self._lpips:
                stack.enter_context(exact_torch())
            if self.profile is MEMOBENCH:
                from memtax.metrics.memobench import single_threaded

                stack.enter_context(single_threaded())
            pool = ThreadPoolExecutor(self.threads, "memtax-score", use_one_thread if self._lpips else None)
            stack.callback(pool.shutdown, cancel_futures=True)
            yield pool

    def prepare(self, frame: Frame, size: Size) -> Picture:
        """The work that depends on one frame alone, and so is shared by every pair that holds it."""
        pixels = self._resize(frame, *size)
        return self._lpips.prepare(pixels) if self._lpips else Picture(pixels)

    def measure(self, pairs: Sequence[Pair]) -> list[Reading]:
        columns = {}
        if "psnr" in self.metrics:
            columns["psnr"] = [self.profile.decibels(self._mean_squared_error(a.pixels, b.pixels)) for a, b in pairs]
        if "ssim" in self.metrics:
            columns["ssim"] = [self._ssim(a.pixels, b.pixels) for a, b in pairs]
        if self._lpips:
            columns["lpips"] = self._lpips.distances(pairs)
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _pixel_kernels(
    scoring: Scoring,
) -> tuple[Callable[[Frame, int, int], Frame], Callable[[Frame, Frame], float], Callable[[Frame, Frame], float]]:
    """The resize, the mean squared error and the SSIM."""
    if scoring.kernels == "fast":
        from memtax.metrics.bicubic import resize
        from memtax.metrics.pixels import mean_squared_error, ssim
    else:
        from memtax.media.images import resize
        from memtax.metrics.reference import mean_squared_error, ssim
    if PROFILES[scoring.profile] is MEMOBENCH:
        from memtax.metrics.memobench import resize, ssim
    return resize, mean_squared_error, ssim


@lru_cache(maxsize=1)
def _engine(kernels: Kernels, device: str, weights_digest: str) -> Engine:
    """A worker scores many samples with one engine. The digest is an argument so that new weights make a new one."""
    check_device(device)
    use_one_thread()
    if kernels == "reference":
        from memtax.metrics.reference import PackageLpips

        return PackageLpips(device)
    if device == "cpu":
        from memtax.metrics.lpips.cpu import CpuLpips

        return CpuLpips()
    from memtax.metrics.lpips.batched import BatchedLpips

    return BatchedLpips(device)
