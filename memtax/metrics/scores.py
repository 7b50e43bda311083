"""What scoring returns, in the shape in which metrics.json stores it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Generic, Literal, TypeVar, get_args

from pydantic import ConfigDict, Field

from memtax.core.records import Record
from memtax.core.revisits import Kind

METRICS = ("psnr", "ssim", "lpips")
"""The paper's, which are the default. Every result has these keys, measured or not."""

Flag = Literal["frozen", "wrong_way", "short_turn", "unknown", "over_turn", "off_path"]
FLAGS: tuple[Flag, ...] = get_args(Flag)

Defect = Literal["wrong_start", "no_motion", "goes_blank"]
DEFECTS: dict[Defect, str] = {
    "wrong_start": "do not start from their input",
    "no_motion": "do not move",
    "goes_blank": "go blank",
}
"""What makes a video no attempt at its sample. Each text completes "most of its videos"."""

Homography = tuple[float, float, float, float, float, float, float, float, float]
"""Row by row. It takes a point of one picture to the same point of another, both in shares of the width and height."""
IDENTITY: Homography = (1, 0, 0, 0, 1, 0, 0, 0, 1)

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
    command: Literal["poses", "truth"] | None = None
    """Where the commanded motion comes from: the sample's poses, or else its ground truth's measured motion."""
    measured_turns: list[float] = field(default_factory=list)
    """At each frame, the turn about `axis` since frame 0. This and the next two are empty where they are not known."""
    commanded_turns: list[float] = field(default_factory=list)
    errors: list[float] = field(default_factory=list)
    """At each frame, the angle between the measured and the commanded rotation. `rot_err` is their mean."""


class Revisit(Record):
    """A view that was to leave the picture and come back. Results of an earlier `GAIN_VERSION` have other keys."""

    model_config = ConfigDict(extra="allow")

    frames: tuple[int, int]
    """Where the view was first seen, and where most of it was found again. A context's frames are negative."""
    gain: float = 0.0
    left: float = 0.0
    """The share of the view that left the picture."""
    reason: str | None = None
    """What the camera did that cost it some of the gain, or all."""
    away: int | None
    """For how many frames the poses keep the view's centre out of the picture. None unless all of the view leaves."""
    kind: Kind
    alignment: Homography = IDENTITY
    """From the earlier frame to the later."""
    cells: list[str] = []
    """The view, row by row. 0 to 9 is how surely a part came back. `-` is outside the later frame, `.` untested."""
    seed_index: int = 0
    """In a mean over seeds, which holds every seed's pairs: the place of this pair's seed in `seeds`."""


class AlignedClosure(Record):
    """What the `aligned_` scores compare with the closure reference."""

    frame: int
    alignment: Homography
    """From the reference to that frame."""


class Revisits(Record):
    """What a video's gain is the mean of."""

    version: int
    pairs: list[Revisit] = []
    left: float | None = None
    """The mean of the pairs' `left`."""
    reason: str | None = None
    """Why the gain is null, or what the camera did that cost some of it."""


class Means(ByMetric[float]):
    """Scores by column."""

    __pydantic_extra__: dict[str, float | None] = Field(init=False)

    phases: dict[str, Phase] = {}

    def get(self, name: str) -> float | None:
        """The value of any column, such as `ssim` or `reappear_ssim`."""
        phase, _, metric = name.partition("_")
        return self.phases[phase].get(metric) if phase in self.phases else super().get(name)


class Scores(Means):
    """One video's scores."""

    frames: int
    """How many frames were scored."""
    comparison: Literal["all", "closure"]
    closure_reference: Literal["input", "frame0"] | None = None
    reference_frames: int | None = None
    trimmed_frames: int = 0
    """How many frames `trim_tail` dropped from the video's end."""
    echoed_frames: int = 0
    """How many frames were dropped from the video's start, because they repeat its context."""
    capped_frames: int
    """How many pairs reached the profile's PSNR cap."""
    size: tuple[int, int]
    """The width and height at which frames were compared."""
    warnings: list[str] = []
    """Signs that the video is not what it should be, such as swapped colours."""
    defects: list[Defect] = []
    """Each also has a sentence among the warnings."""
    cropped: bool = False
    """Whether frame 0 is a crop of the input. This also has a sentence among the warnings."""
    camera: CameraCheck | None = None
    seed_flags: list[Flag] = Field([], exclude=True)
    """In a mean over seeds, the camera flags of all of them."""
    nulls: dict[str, str] = {}
    """Why each of these columns has no value, though it was asked for."""
    revisits: Revisits | None = None
    """None where the gain was not asked for."""
    aligned: AlignedClosure | None = None
    retraces: bool = False
    """Whether the commanded path comes back the way that it went, so that playing the way out backwards would win."""
    still: Means | None = None
    """The scores of the ground truth's frame 0, held for as many frames as this video has."""
    per_frame: PerFrame
    frame_0_psnr: float | None = Field(None, exclude=True)
    """Frame 0's PSNR, for a result that was read without its `per_frame`."""

    def lacks(self, column: str) -> bool:
        """Whether this video left a column null, though its sample allows a value."""
        if self.get(column) is not None:
            return False
        if column in ("rot_err", "return_err"):
            return bool(self.camera and self.camera.command)
        return self.aligned is not None and column in [f"aligned_{metric}" for metric in METRICS]

    @property
    def psnr_of_frame_0(self) -> float | None:
        """None where frame 0 is not scored, as in closure."""
        if self.per_frame.psnr and self.comparison == "all":
            return self.per_frame.psnr[0]
        return self.frame_0_psnr

    @property
    def flags(self) -> list[Flag]:
        """The camera flag, or in a mean over seeds each flag that any seed has."""
        if self.seed_flags:
            return self.seed_flags
        return [self.camera.flag] if self.camera and self.camera.flag else []
