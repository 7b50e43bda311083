"""What is to be measured of one video: its pairs of frames, and what stands beside the metrics."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from memtax.core.camera import Poses
from memtax.core.protocol import Frame
from memtax.media.read import Source
from memtax.metrics.camera import Commanded
from memtax.metrics.profiles import Size

Indices = tuple[int, int]
"""A frame, and the frame that it is compared with."""


@dataclass(frozen=True, kw_only=True)
class VideoOptions:
    """What to measure beside the metrics, and what that needs to know of the sample."""

    camera: bool = False
    gain: bool = False
    """The revisit gain and the aligned scores."""
    still: bool = False
    """The scores of the truth's own frame 0, held for the whole video."""
    commanded: Commanded = Commanded()  # noqa: RUF009 (frozen)
    sample_poses: Poses | None = None
    """The sample's own path, where the method was commanded one that only comes near it."""
    context: tuple[Source, Poses] | None = None
    """The frames that the model was given, which end with its input, and their poses."""
    input_image: Frame | None = None
    """What frame 0 should show, for a video that is not compared with it."""
    asked_frames: int | None = None
    """The length that the model was asked for, where another is accepted too."""
    given_size: Size | None = None
    """What the model's input was stretched to, if it was."""
    may_end_early: bool = False
    """Whether the video may be of the first part of its ground truth, which the user can then name."""


METRICS_ONLY = VideoOptions()


@dataclass(frozen=True)
class FramePairs:
    """Which frames of a video are compared with what."""

    whole: list[Indices]
    """A frame and its partner, for the video's own scores."""
    phases: Mapping[str, list[Indices]]
    closure_frame: int | None = None
    """The frame that is meant to show the first view again, if any."""
    closure_reference: Literal["input", "frame0"] | None = None
    """None where the partners are frames of a ground truth."""

    @property
    def closure_partner(self) -> int:
        """What the return should show: the first view, or the truth's own return, since a subject may have changed."""
        return next((partner for frame, partner in self.whole if frame == self.closure_frame), 0)
