"""One way to read frames, whether they are kept in a video, a folder or single images."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from pathlib import Path

import av
import PIL

from memtax.core.errors import InputError
from memtax.core.protocol import Frame
from memtax.media.folders import IMAGE_SUFFIXES, frame_files
from memtax.media.images import image_size, read_image
from memtax.media.video import count_video, lazy_video

Source = Path | tuple[Path, ...]
"""A video, a frame folder, a single image, or image files in order."""


def lazy_frames(source: Source) -> Generator[Callable[[], Frame], None, None]:
    """A callable for each frame, in order, that gives its pixels.

    The callables hold the costly step (a video's colour conversion, an image's decoding). Each may be skipped, or
    called later from any thread. A damaged video raises InputError here, and a damaged image from its callable.
    """
    found = _resolve(source)
    if isinstance(found, Path):
        yield from lazy_video(found)
        return
    size = image_size(found[0])
    for path in found:
        yield partial(_read_sized, path, found[0], size)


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
    found = _resolve(source)
    return count_video(found) if isinstance(found, Path) else len(found)


def frame_size(source: Source) -> tuple[int, int]:
    """(width, height) of the upright frames."""
    found = _resolve(source)
    if isinstance(found, Path):
        height, width, _ = first_frame(found).shape
        return width, height
    return image_size(found[0])


def decoder_name() -> str:
    """The libraries that turn files into pixels, with their versions."""
    ffmpeg = ", ".join(
        f"{name} {'.'.join(map(str, av.library_versions[name]))}" for name in ("libavcodec", "libswscale")
    )
    return f"PyAV {av.__version__} ({ffmpeg}), Pillow {PIL.__version__}"


def _resolve(source: Source) -> Path | tuple[Path, ...]:
    """The video file, or else the image files."""
    if not isinstance(source, Path):
        if not source:
            raise InputError("The list of frames is empty. Give at least one image.")
        return source
    if os.path.isdir(source):  # noqa: PTH112 (Path.is_dir raises on a path that it may not look at)
        return tuple(frame_files(source))
    return (source,) if source.suffix.lower() in IMAGE_SUFFIXES else source


def _read_sized(path: Path, first: Path, size: tuple[int, int]) -> Frame:
    frame = read_image(path)
    height, width, _ = frame.shape
    if (width, height) != size:
        raise InputError(
            f"{path}: mixed frame sizes: it is {width}×{height}, but {first.name} is {size[0]}×{size[1]}. "
            "Keep the frames of one video in a folder, all at one size."
        )
    return frame
