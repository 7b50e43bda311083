"""One way to read frames, whether they are kept in a video, a folder, single images or memory."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

import av
import PIL

from memtax.core.errors import InputError
from memtax.core.protocol import Frame
from memtax.media.animations import count_animation, is_animation
from memtax.media.array_files import ARRAY_SUFFIXES, count_array, read_array
from memtax.media.folders import IMAGE_SUFFIXES, frame_files
from memtax.media.images import image_size, read_animation, read_image
from memtax.media.video import count_video, hdr_curve, lazy_video


@dataclass(frozen=True, eq=False)
class InMemory:
    """Frames as `arrays.as_frames` gives them, and what messages call them."""

    frames: Frame = field(repr=False)
    name: str


@dataclass(frozen=True)
class Trimmed:
    """The first `count` frames of a source, or all of a shorter one."""

    source: Source
    count: int


@dataclass(frozen=True)
class Picked:
    """These frames of a source, in this order. The source is decoded once, and a frame is held until its last use."""

    source: Source
    indices: tuple[int, ...]


Source = Path | tuple[Path, ...] | InMemory | Trimmed | Picked
"""A path is a video, an animation, a NumPy file, a frame folder or a single image. A tuple is image files in order."""


@dataclass(frozen=True)
class _Format:
    frames: Callable[[], Generator[Callable[[], Frame], None, None]]
    count: Callable[[], int]
    size: Callable[[], tuple[int, int]] | None = None
    """For a source that can tell without decoding a frame."""
    hdr: Callable[[], str | None] = lambda: None


def files_of(source: Source) -> Source:
    """The whole of what a source is a part of."""
    return files_of(source.source) if isinstance(source, Trimmed | Picked) else source


def name_of(source: Source) -> str:
    """What to call a source in a message."""
    source = files_of(source)
    if isinstance(source, InMemory):
        return source.name
    if isinstance(source, tuple):
        return str(source[0].parent) if source else "The list of frames"
    return str(source)


def lazy_frames(source: Source, *, bt601: bool = False) -> Generator[Callable[[], Frame], None, None]:
    """A callable for each frame, in order, that gives its pixels.

    The callables hold the costly step (a video's colour conversion, an image's decoding). Each may be skipped, or
    called later from any thread. A damaged video raises InputError here, and a damaged image from its callable.
    `bt601` converts a video's colours by that standard, whatever its tags say.
    """
    yield from _reader(source, bt601).frames()


def read_frames(source: Source) -> Generator[Frame, None, None]:
    """Every frame in order, one at a time. Damage raises InputError, at the latest after the last frame."""
    with closing(lazy_frames(source)) as frames:
        for pixels in frames:
            yield pixels()


def first_frame(source: Source) -> Frame:
    with closing(read_frames(source)) as frames:
        return next(frames)


def count_frames(source: Source) -> int:
    """How many frames `read_frames` yields, never taken from a header. Common codecs need no decoding."""
    return _reader(source).count()


def frame_size(source: Source) -> tuple[int, int]:
    """(width, height) of the upright frames."""
    if size := _reader(source).size:
        return size()
    height, width, _ = first_frame(source).shape
    return width, height


def hdr_tag(source: Source) -> str | None:
    """HLG or PQ, for a video that is tagged as one of them."""
    return _reader(source).hdr()


def decoder_name() -> str:
    """The libraries that turn files into pixels, with their versions."""
    ffmpeg = ", ".join(
        f"{name} {'.'.join(map(str, av.library_versions[name]))}" for name in ("libavcodec", "libswscale")
    )
    return f"PyAV {av.__version__} ({ffmpeg}), Pillow {PIL.__version__}"


def _reader(source: Source, bt601: bool = False) -> _Format:
    if isinstance(source, Trimmed):
        whole, most = _reader(source.source, bt601), source.count
        return _Format(partial(_first_frames, whole, most), lambda: min(whole.count(), most), whole.size, whole.hdr)
    if isinstance(source, Picked):
        whole = _reader(source.source, bt601)
        return _Format(partial(_picked_frames, whole, source), partial(len, source.indices), whole.size, whole.hdr)
    if isinstance(source, InMemory):
        frames = source.frames
        if not len(frames):
            raise InputError(f"{source.name}: has no frames. Give at least one.")
        return _Format(partial(_copies, frames), partial(len, frames))
    if isinstance(source, tuple):
        if not source:
            raise InputError("The list of frames is empty. Give at least one image.")
        return _Format(partial(_lazy_images, source), partial(len, source), partial(image_size, source[0]))
    if os.path.isdir(source):  # noqa: PTH112 (Path.is_dir raises on a path that it may not look at)
        return _reader(tuple(frame_files(source)))
    if source.suffix.lower() in ARRAY_SUFFIXES:
        return _Format(lambda: _copies(read_array(source)), partial(count_array, source))
    if is_animation(source):
        return _Format(lambda: _copies(read_animation(source)), partial(count_animation, source))
    if source.suffix.lower() in IMAGE_SUFFIXES:
        return _reader((source,))
    return _Format(partial(lazy_video, source, bt601), partial(count_video, source), hdr=partial(hdr_curve, source))


def _first_frames(reader: _Format, count: int) -> Generator[Callable[[], Frame], None, None]:
    with closing(reader.frames()) as frames:
        yield from islice(frames, count)


def _picked_frames(reader: _Format, picked: Picked) -> Generator[Callable[[], Frame], None, None]:
    uses, held = Counter(picked.indices), {}
    with closing(reader.frames()) as frames:
        numbered = enumerate(frames)
        for wanted in picked.indices:
            while wanted not in held:
                if (following := next(numbered, None)) is None:
                    raise InputError(f"{name_of(picked)}: has no frame {wanted}. Give the whole clip.")
                index, pixels = following
                if index in uses:
                    held[index] = pixels
            uses[wanted] -= 1
            yield held[wanted] if uses[wanted] else held.pop(wanted)


def _copies(frames: Iterable[Frame]) -> Generator[Callable[[], Frame], None, None]:
    """A copy is contiguous and writable, and changing it leaves a caller's array as it was."""
    for frame in frames:
        yield frame.copy


def _lazy_images(paths: tuple[Path, ...]) -> Generator[Callable[[], Frame], None, None]:
    size = image_size(paths[0])
    for path in paths:
        yield partial(_read_sized, path, paths[0], size)


def _read_sized(path: Path, first: Path, size: tuple[int, int]) -> Frame:
    frame = read_image(path)
    height, width, _ = frame.shape
    if (width, height) != size:
        raise InputError(
            f"{path}: mixed frame sizes: it is {width}×{height}, but {first.name} is {size[0]}×{size[1]}. "
            "Keep the frames of one video in a folder, all at one size."
        )
    return frame
