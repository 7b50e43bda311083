"""What a metric is. Its module is imported during collection, so it loads libraries only when a kernel is made."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol

from memtax.core.errors import MemtaxError
from memtax.core.protocol import Frame
from memtax.metrics.profiles import Profile

if TYPE_CHECKING:
    from torch import Tensor

    from memtax.metrics.kernels.batch import Batch

Better = Literal["higher", "lower"]
Scope = Literal["frame", "video", "suite"]


class KernelOptions(Protocol):
    """The part of a `Scoring` that a metric needs to make its kernel."""

    @property
    def profile(self) -> Profile: ...

    @property
    def kernels(self) -> str: ...

    @property
    def device(self) -> str: ...


class Kernel(Protocol):
    """What measures one metric. Both methods are called from several threads at once."""

    batch: int = 1
    """How many pairs `measure` would like at a time."""

    def prepare(self, pixels: Frame) -> Any:
        """The work that depends on one frame alone, and so is shared by every pair that holds it."""
        return pixels

    def measure(self, pairs: Sequence[tuple[Any, Any]]) -> Sequence[float | MemtaxError]:
        """A score for each prepared (frame, truth). An error in its place fails that video alone."""


class BatchKernel(Protocol):
    """What measures one metric on a GPU, to within 0.00001 of its `Kernel`."""

    def measure(self, batch: Batch) -> Tensor:
        """A float64 value for each pair, which depends on that pair alone. It must not wait for the GPU."""

    def score(self, value: float) -> float:
        """The score that such a value stands for."""
        return value


class Watcher(Protocol):
    """What reads a video beside the pairs, in the same pass."""

    frames: Container[int]
    """The numbers of the frames that it wants to see."""

    def see(self, index: int, frame: Frame) -> None:
        """Called in order, on a thread of the video's own, with pixels that are at full size and must not change."""


class VideoKernel(Watcher, Protocol):
    """What measures one video for a metric that is not a mean over pairs."""

    def value(self) -> float: ...


class Metric(Protocol):
    """Inherit from this to take its defaults, and give it `kernel`, or for a video `video_kernel` or `score_video`."""

    name: str
    title: str
    better: Better
    digits: int = 4
    complemented: bool = False
    """Whether tables show 1 − the score."""
    limits: tuple[float | None, float | None] = (None, None)
    """The ends of the score's range, which no interval passes."""
    tolerance: tuple[float, float] | None = None
    """How far a case and a mean may fall behind a saved run. None takes a share of the saved score."""
    smallest_side: int = 1
    uses_torch: bool = False
    """Whether it runs on the scoring device."""
    packages: tuple[str, ...] = ()
    """The packages whose versions are recorded with its scores."""
    scope: Scope = "frame"
    """What gets one number. Only a metric of frames has phases, and the others may be null."""
    caveat: str | None = None
    """A warning that every result with this score carries."""

    def kernel(self, scoring: KernelOptions) -> Kernel:
        raise TypeError(f"{self.name} scores no pair of frames")

    def batch_kernel(self, scoring: KernelOptions, device: str) -> BatchKernel | None:
        """The kernel for a GPU. With None, `kernel` gets the pixels on the CPU."""
        return None

    def video_kernel(self, scoring: KernelOptions, phases: Mapping[str, range]) -> VideoKernel | str | None:
        """For a video whose phases have these frames. A string says why it has no score. None uses `score_video`."""
        return None

    def score_video(self, frames: Frame, truth: Frame | None) -> float | MemtaxError:
        """Gets all of a video's frames at the scoring size, and the truth frame of each or the closure reference."""
        raise TypeError(f"{self.name} scores no whole video")

    def definition(self, profile: Profile) -> dict[str, str]:
        """Each choice that shapes its scores, as a short code. Stored videos are scored again when one changes."""
        return {}

    def check(self) -> str | None:
        """Raise if it could not be measured, before anything is generated. It may say what it found."""
        return None


@dataclass(frozen=True)
class Pairwise(Kernel):
    """The kernel of a plain function of a frame and its truth."""

    function: Callable[[Frame, Frame], float | MemtaxError]

    def measure(self, pairs: Sequence[tuple[Frame, Frame]]) -> list[float | MemtaxError]:
        return [self.function(frame, truth) for frame, truth in pairs]
