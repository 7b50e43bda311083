"""Which container a video file is, and whether all of it is there.

FFmpeg reads a cut-off file up to the cut and then reports an ordinary end. Each container states the sizes of its
parts, so stepping from part to part shows the cut without decoding anything.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import BinaryIO

from memtax.core.errors import InputError, unreadable
from memtax.media import limits
from memtax.media.animations import check_unmerged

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
            walk(_Reader(path, file))
    except _Broken as fault:
        raise limits.damaged(path, fault) from None
    except OSError as error:
        raise unreadable(path, error) from error
    return name


class _Reader:
    """Steps through a file, and raises at a step past its end."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path = path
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
    seen: set[bytes] = set()
    dash = False
    indexed_to = media_end = 0
    while reader.position + 8 <= reader.size:
        start = reader.position
        size, kind = reader.number(4), reader.take(4)
        if size == 1 and kind in _MP4_BOXES:
            size = reader.number(8)
        payload = (start + size if size else reader.size) - reader.position
        if payload < 0 or (kind not in _MP4_BOXES and reader.position + payload > reader.size):
            break  # Some cameras append data of their own.
        reader.need(payload)
        end = reader.position + payload
        if kind == b"ftyp":
            dash = b"dash" in reader.take(min(payload, 256))
        elif kind == b"sidx" and not seen & {b"moof", b"styp"}:
            listed = _fragment_sizes(reader)
            # Unless the brand says otherwise, an index of one fragment is that fragment's own, and others may follow.
            if dash or len(listed) > 2:
                indexed_to = max(indexed_to, end + sum(listed))
        elif kind == b"mdat":
            media_end = end
        reader.position = end
        seen.add(kind)
    if b"moov" not in seen:
        raise _Broken("it has no index, as when its writer is stopped early")
    if b"mfra" in seen:
        return
    if indexed_to > reader.size:
        raise _Broken(f"it ends at byte {reader.size:,}, but its fragments run to byte {indexed_to:,}")
    if b"moof" in seen and (not indexed_to or indexed_to < media_end):
        raise InputError(
            f"{reader.path}: a fragmented mp4 with no index of all its fragments, so a whole file cannot be told from "
            "one that was cut short. If it is whole, `ffmpeg -i IN -c copy OUT.mp4` makes a plain mp4 of it."
        )
    if indexed_to > media_end:
        raise reader.lost()


def _fragment_sizes(reader: _Reader) -> list[int]:
    """From a `sidx` box: the gap between it and its first fragment, then each fragment's size."""
    width = 8 if reader.number(1) else 4
    reader.skip(11 + width)
    gap = reader.number(width)
    reader.skip(2)
    return [gap, *(reader.number(12) >> 64 & 0x7FFFFFFF for _ in range(reader.number(2)))]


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
    delays, delay = [], 0
    while (kind := reader.take(1)) != b";":
        if kind == b",":
            skip_palette(reader.take(9)[8])
            delays.append(delay)
            delay = 0
        elif kind != b"!":
            raise reader.lost()
        label = kind + reader.take(1)
        while size := reader.number(1):
            if label == b"!\xf9":
                delay = 10 * int.from_bytes(reader.take(size)[1:3], "little")
            else:
                reader.skip(size)
    check_unmerged(reader.path, delays, tick=10)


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
