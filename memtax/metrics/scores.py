"""What scoring returns. These types are stored in metrics.json as they are, so they hold plain Python values."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

METRICS = ("psnr", "ssim", "lpips")
HIGHER_IS_BETTER = {"psnr": True, "ssim": True, "lpips": False}

Flag = Literal["frozen", "wrong_way", "short_turn", "unknown"]
FLAGS: tuple[Flag, ...] = ("frozen", "wrong_way", "short_turn", "unknown")


@dataclass(frozen=True)
class PerFrame:
    """One entry for each compared pair. A metric that was not measured is None."""

    frame: list[int]
    reference_frame: list[int]
    psnr: list[float] | None
    ssim: list[float] | None
    lpips: list[float] | None


@dataclass(frozen=True)
class Phase:
    """Mean scores of the generated frames `first` to `last`, both included."""

    first: int
    last: int
    psnr: float | None
    ssim: float | None
    lpips: float | None


@dataclass(frozen=True)
class CameraCheck:
    """The turn that the video shows, against the one that was asked for."""

    flag: Flag | None
    """None where the camera did as it was told."""
    reason: str | None
    peak_turn_deg: float | None
    """Positive is right, or up where `axis` is pitch. None where it could not be measured."""
    commanded_turn_deg: float | None
    axis: Literal["yaw", "pitch"]
    hfov: float
    hfov_assumed: bool
    turnaround_frame: int | None
    turnaround_psnr: float | None = None
    """Closure only: the turnaround frame against frame 0. A high value means that the view never left."""
    turnaround_ssim: float | None = None


@dataclass(frozen=True)
class Scores:
    """One video's scores. A metric that was not measured is None."""

    psnr: float | None
    ssim: float | None
    lpips: float | None
    frames: int
    """How many frames the video has."""
    comparison: Literal["all", "closure"]
    per_frame: PerFrame
    capped_frames: int
    """How many pairs reached the profile's PSNR cap."""
    size: tuple[int, int]
    """The width and height at which frames were compared."""
    reference_frames: int | None = None
    closure_reference: Literal["input", "frame0"] | None = None
    phases: dict[str, Phase] = field(default_factory=dict)
    camera: CameraCheck | None = None
