"""Frames saved with NumPy, read without pickle and, where they are stored in order, one at a time."""

from __future__ import annotations

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from memtax.core.errors import InputError, some, unreadable
from memtax.core.protocol import Frame
from memtax.media import limits
from memtax.media.arrays import layout

ARRAY_SUFFIXES = (".npy", ".npz")

_MOST_ARRAYS = 100


@dataclass(frozen=True)
class _Stored:
    """An array whose header has been read from `file`."""

    name: str
    file: IO[bytes]
    size: int
    shape: tuple[int, ...]
    fortran: bool
    dtype: np.dtype[Any]

    @property
    def upright(self) -> tuple[int, ...]:
        """(n, height, width, 3)."""
        shape, axes = layout(self.shape)
        return tuple(shape[axis] for axis in axes)

    @property
    def like_video(self) -> bool:
        """Unlike poses, intrinsics and depth maps, and unlike one image."""
        return len(self.shape) > 3 and 3 in (self.shape[-1], self.shape[-3], self.shape[-4]) and self.shape[-2] > 4

    def take(self, shape: tuple[int, ...]) -> Frame:
        pixels = np.frombuffer(self.file.read(math.prod(shape)), np.uint8)
        return pixels.reshape(shape, order="F" if self.fortran else "C")


def holds_frames(path: Path) -> bool:
    """Whether a header in the file is that of a video, usable or not."""
    try:
        with _opened(path) as arrays:
            return any(array.like_video for array in arrays)
    except InputError:
        return False


def count_array(path: Path) -> int:
    with _opened(path) as arrays:
        return _video(path, arrays).upright[0]


def read_array(path: Path) -> Iterator[Frame]:
    with _opened(path) as arrays:
        array = _video(path, arrays)
        shape, axes = layout(array.shape)
        block = (1, *shape[1:]) if axes[0] == 0 and not array.fortran else shape
        if math.prod(block) > limits.MAX_IMAGE_BYTES:
            raise InputError(
                f"{path}: its frames are not stored one after another, and it is past the limit of "
                f"{limits.MAX_IMAGE_BYTES // 2**30} GiB for that. Save a contiguous (n, height, width, 3) array."
            )
        for _ in range(shape[0] // block[0]):
            yield from array.take(block).transpose(axes)


@contextmanager
def _opened(path: Path) -> Iterator[list[_Stored]]:
    limits.check_file(path, limits.MAX_VIDEO_BYTES)
    try:
        with ExitStack() as stack:
            file = stack.enter_context(path.open("rb"))
            head = file.read(12)
            file.seek(0)
            if head.startswith(npy.MAGIC_PREFIX):
                yield [_header(path.name, file, path.stat().st_size)]
            elif head.startswith(b"PK"):
                archive = stack.enter_context(zipfile.ZipFile(file))
                members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
                if len(members) > _MOST_ARRAYS:
                    raise InputError(f"{path}: holds {len(members):,} arrays. Stack the frames into one array.")
                yield [_header(m.filename[:-4], stack.enter_context(archive.open(m)), m.file_size) for m in members]
            else:
                raise limits.wrong_kind(path, head, "a NumPy .npy or .npz file")
    except OSError as error:
        raise unreadable(path, error) from error
    except (ValueError, EOFError, SyntaxError, TokenError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise limits.damaged(path, error) from error


def _header(name: str, file: IO[bytes], size: int) -> _Stored:
    read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    return _Stored(name, file, size, *read(file))


def _video(path: Path, arrays: list[_Stored]) -> _Stored:
    """The one array of frames, checked."""
    found = arrays if len(arrays) == 1 else [array for array in arrays if array.like_video]
    if len(found) != 1:
        raise InputError(
            f"{path}: holds {len(found) or 'no'} videos among its arrays "
            f"({some(f'{array.name} {array.shape}' for array in found or arrays)}). "
            "Save the one to score alone, as (n, height, width, 3)."
        )
    [array] = found
    try:
        count, height, width, _ = array.upright
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if array.dtype != np.uint8:
        raise InputError(
            f"{path}: its frames have dtype {array.dtype}, whose range a file does not state. Save them as uint8: "
            '`(frames.clip(0, 1) * 255).round().astype("uint8")` for values from 0 to 1.'
        )
    if min(count, height, width) < 1:
        raise InputError(f"{path}: has no frames. Copy or generate it again.")
    limits.check_size(path, width, height)
    limits.check_count(path, count)
    if array.file.tell() + math.prod(array.shape) > array.size:
        raise limits.damaged(path, f"it ends before the last of its {count} frames")
    return array
