"""The two definitions of the scores. This module is imported during collection, so it stays light."""

from __future__ import annotations

import math
from dataclasses import dataclass

Size = tuple[int, int]
"""Width and height."""

STRETCHED_SIZE = (640, 352)
LONG_SIDE = 640


@dataclass(frozen=True)
class Profile:
    """The texts are stored with every score, and results are compared only where they agree."""

    name: str
    resize: str
    ssim: str
    psnr: str
    psnr_cap: float

    def size(self, width: int, height: int) -> Size:
        """The size at which a video of this size is compared."""
        if self is MEMTAX:
            return STRETCHED_SIZE
        scale = min(1.0, LONG_SIDE / max(width, height))
        return round(width * scale), round(height * scale)

    def decibels(self, mean_squared_error: float) -> float:
        """The PSNR of 8-bit frames."""
        if mean_squared_error == 0:
            return self.psnr_cap
        value = 10 * math.log10(255**2 / mean_squared_error)
        # MemoBench's evaluator lets frames that differ very little score above its value for equal frames.
        return min(value, self.psnr_cap) if self is MEMTAX else value


MEMTAX = Profile(
    name="memtax",
    resize="both sides stretched to 640x352, Pillow bicubic",
    ssim="RGB, 7x7 uniform window, sample covariance, border dropped (scikit-image's default)",
    psnr="at most 100 dB",
    psnr_cap=100.0,
)
MEMOBENCH = Profile(
    name="memobench",
    resize="the video's long side to at most 640, the reference to the video's size, OpenCV INTER_AREA",
    ssim="grey, 11x11 Gaussian window of sigma 1.5, population covariance, border reflected",
    psnr="99 dB for equal frames",
    psnr_cap=99.0,
)
PROFILES = {profile.name: profile for profile in (MEMTAX, MEMOBENCH)}
