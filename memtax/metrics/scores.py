"""What scoring returns, in the shape in which metrics.json stores it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from pydantic import ConfigDict, Field

from memtax.core.records import Record
from memtax.core.revisits import Kind

METRICS = ("psnr", "ssim", "lpips")
"""The paper's, which are the default. Every result has these keys, measured or not."""

Flag = Literal["frozen", "wrong_way", "short_turn", "unknown"]
FLAGS: tuple[Flag, ...] = ("frozen", "wrong_way", "short_turn", "unknown")

T = TypeVar("T")


class ByMetric(Record, Generic[T]):
    """A value for each metric, as an attribute of that name. This is the one shape of a score."""

    model_config = ConfigDict(extra="allow")

    psnr: T | None = None
    ssim: T | None = None
    lpips: T | None = None

    def get(self, name: str) -> T | None:
        """None where it was not measured."""
        return getattr(self, name) if name in METRICS else (self.model_extra or {}).get(name)


class PerFrame(ByMetric[list[float]]):
    """One entry for each compared pair."""

    frame: list[int]
    reference_frame: list[int]


class Phase(ByMetric[float]):
    """Mean scores of the generated frames `first` to `last`, both included."""

    first: int
    last: int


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


class Revisit(Record):
    """Two frames at one pose with an absence between them, held against two that look at different places."""

    frames: tuple[int, int]
    control_frames: tuple[int, int]
    away: int
    kind: Kind
    scores: dict[str, float]
    control_scores: dict[str, float]
    gains: dict[str, float]
    """By column, as `revisit_gain`. Positive is better for every metric."""


class Revisits(Record):
    """What a video's gains are the means of."""

    version: int
    pairs: list[Revisit] = []
    reason: str | None = None
    """Why a gain is null."""


class Scores(ByMetric[float]):
    """One video's scores."""

    __pydantic_extra__: dict[str, float | None] = Field(init=False)

    frames: int
    """How many frames were scored."""
    comparison: Literal["all", "closure"]
    closure_reference: Literal["input", "frame0"] | None = None
    reference_frames: int | None = None
    trimmed_frames: int = 0
    """How many more the video had, which `trim_tail` dropped from its end."""
    capped_frames: int
    """How many pairs reached the profile's PSNR cap."""
    size: tuple[int, int]
    """The width and height at which frames were compared."""
    warnings: list[str] = []
    """Signs that the video is not what it should be, such as swapped colours."""
    camera: CameraCheck | None = None
    phases: dict[str, Phase] = {}
    nulls: dict[str, str] = {}
    """Why each of these metrics has no value, though it was asked for."""
    revisits: Revisits | None = None
    """None where the gain was not asked for."""
    per_frame: PerFrame

    def get(self, name: str) -> float | None:
        """The value of any column, such as `ssim` or `reappear_ssim`."""
        phase, _, metric = name.partition("_")
        return self.phases[phase].get(metric) if phase in self.phases else super().get(name)
