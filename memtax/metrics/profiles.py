"""How frames are resized and compared. This module is imported during collection, so it stays light."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Size = tuple[int, int]
"""Width and height."""

STRETCHED_SIZE = (640, 352)
PILLOW_FILTERS = ("bicubic", "bilinear", "lanczos", "box", "nearest")
OPENCV_FILTERS = ("opencv-area", "opencv-linear", "opencv-cubic", "opencv-lanczos4")
FILTERS = (*PILLOW_FILTERS, *OPENCV_FILTERS, "torch-bilinear")
SSIM_VARIANTS = ("rgb-uniform", "rgb-gaussian", "grey-uniform", "grey-gaussian", "memobench", "torchmetrics")


@dataclass(frozen=True)
class Profile:
    name: str
    size: Size | int | Literal["native"] = STRETCHED_SIZE
    """What both sides are stretched to. A number is the most for the video's long side, and "native" its own size."""
    filter: str = "bicubic"
    ssim: str = "rgb-uniform"
    psnr_cap: float = 100.0
    """The PSNR of equal frames."""
    caps_every_psnr: bool = True
    """MemoBench's evaluator lets frames that differ very little score above its value for equal frames."""
    bt601: bool = False
    """Whether every video's colours are read as BT.601, as by the OpenCV that MemoBench's evaluator pins."""

    def size_for(self, width: int, height: int) -> Size:
        """The size at which a video of this size is compared."""
        if isinstance(self.size, tuple):
            return self.size
        if self.size == "native":
            return width, height
        scale = min(1.0, self.size / max(width, height))
        return round(width * scale), round(height * scale)

    def definition(self) -> dict[str, str]:
        """Stored with every score. Results are compared only where these agree."""
        if isinstance(self.size, tuple):
            size = "{}x{}".format(*self.size)
        elif self.size == "native":
            size = "native"
        else:
            size = f"long-side-{self.size}"
        choices = {
            "resize": f"{size} {self.filter}",
            "ssim": self.ssim,
            "psnr_cap": f"{self.psnr_cap:g}" if self.caps_every_psnr else f"{self.psnr_cap:g} if equal",
        }
        if self.bt601:
            choices["colours"] = "bt601"
        return choices


MEMTAX = Profile("memtax")
MEMOBENCH = Profile("memobench", 640, "opencv-area", "memobench", 99.0, caps_every_psnr=False, bt601=True)
PROFILES = {profile.name: profile for profile in (MEMTAX, MEMOBENCH)}
