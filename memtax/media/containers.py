"""Which container a video file is, and whether all of it is there.

FFmpeg reads a cut-off file up to the cut and then reports an ordinary end. Each container states the sizes of its
parts, so stepping from part to part shows the cut without decoding anything.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import BinaryIO

from memtax.core.errors import unreadable
from memtax.media import limits

_MP4_BOXES = (b"ftyp", b"moov", b"mdat", b"moof", b"mfra", b"sidx", b"free", b"skip", b"wide")
_SEGMENT, _CLUSTER, _VOID = 0x18538067, 0x1F43B675, 0xEC


class _Broken(Exception):
    """The parts do not add up to a whole file."""


def whole_container(path: Path) -> str:
    """FFmpeg's name for the file's container, told from its content. A cut-off file raises InputError."""
    limits.check_file(path, limits.MAX_VIDEO_BYTES)
    try:
        with path.open("rb") as file:
            head = file.read(12)
            if head[4:8] in _MP4_BOXES:
                name, walk = "mov", _walk_mp4
            elif head.startswith(b"\x1a\x45\xdf\xa3"):
                name, walk = "matroska", _walk_matroska
            elif head.startswith((b"GIF87a", b"GIF89a")):
                name, walk = "gif", _walk_gif
            elif head.startswith(b"RIFF") and head.endswith(b"AVI "):
                name, walk = "avi", _walk_avi
            else:
                raise limits.wrong_kind(path, head, "an mp4, mov, mkv, webm, avi or GIF video")
            file.seek(0)
            walk(_Reader(file))
    except _Broken as fault:
        raise limits.damaged(path, fault) from None
    except OSError as error:
        raise unreadable(path, error) from error
    return name


class _Reader:
    """Steps through a file, and raises at a step past its end."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.size = os.fstat(file.fileno()).st_size
        self.position = 0

    def need(self, count: int) -> None:
        if self.position + count > self.size:
            raise _Broken(f"it ends at byte {self.size:,}, inside a part that runs to byte {self.position + count:,}")

    def skip(self, count: int) -> None:
        self.need(count)
        self.position += count

    def take(self, count: int) -> bytes:
        self._file.seek(self.position)
        self.skip(count)
        return self._file.read(count)

    def number(self, count: int) -> int:
        return int.from_bytes(self.take(count), "big")

    def lost(self) -> _Broken:
        return _Broken(f"its structure breaks off near byte {self.position:,}")


def _walk_mp4(reader: _Reader) -> None:
    seen = set()
    while reader.position + 8 <= reader.size:
        start = reader.position
        size, kind = reader.number(4), reader.take(4)
        if size == 1 and kind in _MP4_BOXES:
            size = reader.number(8)
        payload = (start + size if size else reader.size) - reader.position
        if payload < 0 or (kind not in _MP4_BOXES and reader.position + payload > reader.size):
            break  # Some cameras append data of their own.
        reader.skip(payload)
        seen.add(kind)
    if b"moov" not in seen:
        raise _Broken("it has no index, as when its writer is stopped early")
    if b"moof" in seen and b"mfra" not in seen:
        raise _Broken(
            "it is a fragmented mp4 without a closing index, so fragments may be missing "
            "(if none is, `ffmpeg -i IN -c copy OUT.mp4` mends it)"
        )


def _walk_matroska(reader: _Reader) -> None:
    end, unsized_segment_at = reader.size, None
    while reader.position < end:
        start = reader.position
        element, _ = _variable_number(reader, 4)
        marked, width = _variable_number(reader, 8)
        size = marked - (1 << 7 * width)
        unsized = size == (1 << 7 * width) - 1
        # A file written to a pipe has no size either, but it leaves no blank for a table of contents.
        if element == _VOID and start == unsized_segment_at:
            raise _Broken("its header was never completed, as when its writer is stopped early")
        if element not in (_SEGMENT, _CLUSTER):
            reader.skip(size)
        elif not unsized:
            reader.need(size)
        if element == _SEGMENT:
            end, unsized_segment_at = (end, reader.position) if unsized else (reader.position + size, None)


def _variable_number(reader: _Reader, widest: int) -> tuple[int, int]:
    """An EBML number with its length marker still on, and its length in bytes."""
    first = reader.number(1)
    width = 9 - first.bit_length()
    if width > widest:
        raise reader.lost()
    return first << 8 * (width - 1) | reader.number(width - 1), width


def _walk_gif(reader: _Reader) -> None:
    def skip_palette(flags: int) -> None:
        reader.skip(3 << (flags & 7) + 1 if flags & 0x80 else 0)

    skip_palette(reader.take(13)[10])
    while (kind := reader.take(1)) != b";":
        if kind == b",":
            skip_palette(reader.take(9)[8])
        elif kind != b"!":
            raise reader.lost()
        reader.skip(1)
        while size := reader.number(1):
            reader.skip(size)


def _walk_avi(reader: _Reader) -> None:
    end = 0
    while reader.position + 8 <= reader.size:
        kind, size = reader.take(4), int.from_bytes(reader.take(4), "little")
        if kind == b"RIFF":
            if not size:
                raise _Broken("its header was never completed, as when its writer is stopped early")
            end = reader.position + size
        elif reader.position > end:
            break
        elif not kind.strip().isalnum():
            raise reader.lost()
        reader.need(size)
        reader.skip(4 if kind in (b"RIFF", b"LIST") else min(size + size % 2, reader.size - reader.position))
