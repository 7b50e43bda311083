"""The frames behind a result: its video, and what that was scored against."""

from __future__ import annotations

import os
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
from PIL import Image

from memtax.core.errors import InputError, MissingInput
from memtax.core.played import PlayedFrames
from memtax.core.protocol import FPS
from memtax.datasets.casm.files import frame_path
from memtax.media.read import Picked, lazy_frames, name_of
from memtax.media.video import open_header
from memtax.store.digests import Digests
from memtax.store.layout import MethodResults
from memtax.store.schema import Result

USUAL_RATE = Fraction(FPS)
NO_VIDEO = "The release has no video of this sample here. `memtax download paper` fetches the videos."


class ChangedFile(InputError):
    """A file is not the one that was scored."""


@dataclass(frozen=True)
class ScoredClip:
    source: Path | tuple[Path, ...]
    frames: Sequence[int]
    """Which of the source's frames it shows, in order."""
    lengths: tuple[int, ...]
    """How many frames the source may have."""
    size: tuple[int, int]
    """The shape in which it was scored."""
    content: str
    """Its digest when it was scored, or else something that changes when it is scored again."""
    outside: bool
    """Whether it lies outside the results, where it can change with no run knowing."""
    played: PlayedFrames | None = None
    """The frames that `content` is of, unless that is all of them."""

    @property
    def path(self) -> Path:
        return self.source if isinstance(self.source, Path) else self.source[-1]

    def require(self) -> None:
        # Unlike Path.exists, this does not raise in a folder that only another user may read.
        if not os.access(self.path, os.R_OK):
            raise MissingInput(f"{self.path} is missing or unreadable. Put it back and run the command again.")

    def check(self, digests: Digests) -> None:
        """Raise unless it is there, and is what was scored."""
        self.require()
        if not (self.outside and self.content.startswith("sha256:")):
            return
        scored = Picked(self.source, self.played.indices) if self.played else self.source
        if digests.of_frames(scored) != self.content:
            raise ChangedFile(
                f"{name_of(self.source)} has changed since it was scored. Rerun the benchmark to score it."
            )

    def pictures(self, size: tuple[int, int], only: Sequence[int] | None = None) -> Iterator[Image.Image]:
        """Its frames, or only those at some places in it, stretched to a size. The source is decoded once."""
        order = deque(self.frames if only is None else [self.frames[place] for place in only])
        uses, held, count = Counter(order), {}, 0
        for count, pixels in enumerate(lazy_frames(self.source), 1):
            if uses[count - 1]:
                held[count - 1] = Image.fromarray(pixels()).resize(size, Image.Resampling.BICUBIC, reducing_gap=2)
            while order and order[0] in held:
                frame = order.popleft()
                uses[frame] -= 1
                yield held[frame] if uses[frame] else held.pop(frame)
        if count not in self.lengths:
            name = name_of(self.source)
            raise InputError(f"{name} has {count} frames, but had {self.lengths[-1]} when scored. Score it again.")

    def rate(self) -> Fraction:
        """Its frames a second. A folder or an array of frames states none, and gets the usual one."""
        if self.path.is_file():
            with suppress(av.FFmpegError, IndexError), open_header(self.path) as container:
                return container.streams.video[0].average_rate or USUAL_RATE
        return USUAL_RATE

    def fitted(self, most_width: int) -> tuple[int, int]:
        """Its size, no wider than this, and with the even sides that 4:2:0 video needs."""
        width, height = self.size
        half = min(width, most_width) / 2
        return 2 * max(round(half), 1), 2 * max(round(half * height / width), 1)


def video_of(stored: MethodResults, result: Result) -> ScoredClip | None:
    """None where a release gives a score without its video."""
    if not result.video:
        return None
    shown = range(result.echoed_frames, result.echoed_frames + result.frames)
    lengths = (shown.stop, shown.stop + result.trimmed_frames)
    content, outside = _content(stored, result, "video"), Path(result.video).is_absolute()
    return ScoredClip(stored.path(result, result.video), shown, lengths, result.size, content, outside)


def target_of(stored: MethodResults, result: Result) -> ScoredClip | None:
    """The truth frame that each of a video's frames was paired with, or the input image. None if that was frame 0."""
    if result.reference_end is None:
        return None
    end, count = stored.path(result, result.reference_end), result.reference_frames or 1
    source: Path | tuple[Path, ...] = end
    if result.suite == "casm" and count > 1 and end.stem.isdecimal():
        last = int(end.stem)
        source = tuple(frame_path(end.parents[2], end.parent.name, n) for n in range(last - count + 1, last + 1))
    frames = result.per_frame.reference_frame if count > 1 else [0]
    outside = Path(result.reference_end).is_absolute()
    content = _content(stored, result, "reference")
    return ScoredClip(source, frames, (count,), result.size, content, outside, result.provenance.played)


def longest_of(scored: Sequence[tuple[MethodResults, Result]]) -> tuple[MethodResults, Result]:
    """The longest of one sample's videos, which sets the frame numbers. Of equal ones, one that has a target."""
    return max(scored, key=lambda pair: (pair[1].frames, pair[1].reference_end is not None))


def scored_frame(result: Result) -> int:
    """The closure frame, or else the last."""
    return result.per_frame.frame[-1] if result.per_frame.frame else result.frames - 1


def spread(place: int, places: int, frames: int) -> int:
    """The frame of a shorter video that is as far along as `place` is in the longest."""
    return int(place * (frames - 1) / max(places - 1, 1) + 0.5)


def _content(stored: MethodResults, result: Result, name: str) -> str:
    provenance, folder = result.provenance, stored.folder if stored.released else stored.folder.name
    return provenance.scored_inputs.get(name) or f"{folder}/{result.sample}/{provenance.scoring_key}"
