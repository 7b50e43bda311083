"""The one type that every dataset reader returns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal, NoReturn

from memtax.core.camera import Lens, Poses
from memtax.core.errors import MissingInput
from memtax.core.played import PlayedFrames
from memtax.core.protocol import Frame, Task

if TYPE_CHECKING:
    from memtax.media.read import Source

LensSource = Literal["stated", "protocol", "default"]
"""The dataset or the user states a lens. For a photo without one, the protocol may set it, or memtax assume it."""
LENS_IS_UNSURE = "The lens may not fit the picture"
"""How the warning of `Sample.lens_warning` begins."""


@dataclass(frozen=True)
class Sample(ABC):
    """One test item. Listing samples opens no image and no pose file: the methods below do, when called.

    They raise MissingInput for what a download lacks and InputError for what is broken, so a bad file fails its own
    sample only, and existing videos can be scored without poses or prompts.
    """

    id: str
    """The name of its results folder, such as `A_Warehouse_3_start76` or `007`. Unique in its suite."""
    task: Task
    scene: str | None
    start_frame: int | None

    can_be_cut: ClassVar[bool] = False
    """Whether the user can choose which of its frames are played, as `cut` reports."""

    @property
    def mode(self) -> str:
        return self.task.mode

    @property
    def cut(self) -> tuple[int, int | None, int] | None:
        """The first frame, the last and the stride, if the user chose any of them."""
        return None

    @property
    def frames(self) -> int:
        """How many a model is asked for."""
        return self.task.frames

    @abstractmethod
    def prompt(self) -> str: ...

    @abstractmethod
    def first_frame(self) -> Path:
        """The file that holds the input: an image, or a clip."""

    def given_frames(self) -> Source:
        """All that a model is shown: the context, if there is one, which ends with the input."""
        from memtax.media.read import Trimmed

        return Trimmed(self.first_frame(), 1)

    def input_source(self) -> Source:
        """What stands for the given frames in a video's key. Its digest needs no decoding."""
        return self.first_frame()

    def input_frame(self) -> Frame:
        from memtax.media.read import first_frame

        return first_frame(self.first_frame())

    @abstractmethod
    def trajectory(self) -> Poses:
        """`frames` checked poses, relative to frame 0."""

    def context_poses(self) -> Poses | None:
        """One for each frame of the context, relative to the last of them."""
        return None

    @abstractmethod
    def lens(self) -> Lens: ...

    def lens_warning(self) -> str | None:
        """A warning, if the lens was chosen without evidence."""
        return None

    @property
    def lens_source(self) -> LensSource:
        return "stated"

    @property
    def has_vfov(self) -> bool:
        """If not, `lens` gives only the width, and each video's pixels are taken to be square."""
        return True

    @abstractmethod
    def ground_truth(self) -> Path | tuple[Path, ...]:
        """A video, a frame folder, or image files in order. Closure tasks have none and never ask."""

    def played(self) -> PlayedFrames | None:
        """The frames of the clip that a rollout plays, starting at the input. None if that is all of them, once."""
        return None

    def truth(self) -> Source:
        """The frames that are scored."""
        from memtax.media.read import Picked

        played = self.played()
        return Picked(self.ground_truth(), played.indices) if played else self.ground_truth()

    def last_truth(self) -> Path:
        """The last image of the ground truth, or the video or folder that ends on it."""
        truth = self.ground_truth()
        return truth if isinstance(truth, Path) else truth[-1]

    def phase_bounds(self) -> tuple[int, int] | None:
        """The ground-truth frames at which the subject leaves the view and returns, where the dataset says."""
        return None

    def warnings(self) -> list[str]:
        """What every result of this sample must say, such as that its input image is a stand-in."""
        return []

    def check(self) -> None:
        """Raise InputError if its files contradict each other. This may decode the whole clip."""
        return

    def checked_files(self) -> list[Path]:
        """What `check` reads."""
        return []


class ClosureSample(Sample):
    """A picture to start from, for a task that has its own path and no ground truth."""

    def trajectory(self) -> Poses:
        return self.task.trajectory()

    def ground_truth(self) -> Path:
        raise NotImplementedError("a closure task has no ground truth")


@dataclass(frozen=True)
class AbsentSample(Sample):
    """A sample that a gate expects and the download lacks. Every step on it fails."""

    def absence(self) -> MissingInput:
        return MissingInput(f"{self.id} is gated, but is not on disk. Download it, or check the paths in the config.")

    def _refuse(self) -> NoReturn:
        raise self.absence()

    prompt = first_frame = trajectory = lens = ground_truth = _refuse


@dataclass(frozen=True)
class Listing:
    """A suite's samples that are on disk, in a fixed order, and the ids of those that are listed but are not."""

    samples: list[Sample]
    absent: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Sentences for the run's header, such as rows that a sheet says to skip."""
