"""Animated WebP and PNG files, and the merged frames that they and GIFs may hide.

Collection uses this module, so it imports no decoder.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from memtax.core.errors import InputError, unreadable
from memtax.media import limits

ANIMATION_SUFFIXES = (".webp", ".png", ".apng")

_PNG = b"\x89PNG\r\n\x1a\n"


def is_animation(path: Path) -> bool:
    """Whether the file says that it is an animated WebP or PNG. False for one that cannot be read."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            head = file.read(21)
            if head.startswith(_PNG):
                return next((kind for kind, _ in _png_chunks(file) if kind in (b"acTL", b"IDAT")), None) == b"acTL"
            return head[8:16] == b"WEBPVP8X" and bool(head[-1] & 2)
    except (OSError, EOFError):
        return False


def count_animation(path: Path) -> int:
    """How many frames it stores. A cut-off file, or one with merged frames, raises InputError."""
    limits.check_file(path, limits.MAX_IMAGE_BYTES)
    delays = []
    try:
        with path.open("rb") as file:
            for delay in _png_delays(file) if file.read(8) == _PNG else _webp_delays(file):
                delays.append(delay)
                limits.check_count(path, len(delays))
    except (EOFError, struct.error):
        raise limits.damaged(path, "it ends early") from None
    except OSError as error:
        raise unreadable(path, error) from error
    if not delays:
        raise InputError(f"{path}: has no frames. Copy or generate it again.")
    check_unmerged(path, delays, tick=1)
    return len(delays)


def check_unmerged(path: Path, delays: Sequence[int], tick: int) -> None:
    """Refuse delays, in milliseconds, that a steady rate gives once equal neighbours have become one long frame.

    They are not split again: a pause that was meant looks the same, and a delay rounded down to a whole `tick` does not
    say how many frames it stands for.
    """
    # Some writers give the last frame a short delay of their own.
    step = min(delays[:-1], default=0)
    held = {index: delay for index, delay in enumerate(delays) if delay > step + tick}
    # The true step lies between step − 1 and step + tick. A delay that no number of steps gives is an uneven rate.
    if step < 2 or not held or any(delay > delay // (step - 1) * (step + tick) for delay in held.values()):
        return
    index, delay = next(iter(held.items()))
    raise InputError(
        f"{path}: frame {index} lasts {delay} ms and others {step} ms, so equal frames were probably merged, as Pillow "
        f"and libwebp do, and its {len(delays)} frames would be paired wrongly. "
        "Save the video as mp4 or as PNG frames. If that is a pause, save it with one delay for all frames."
    )


def _png_chunks(file: BinaryIO) -> Iterator[tuple[bytes, bytes]]:
    """Each chunk's kind and first bytes."""
    position, kind = len(_PNG), b""
    while kind != b"IEND":
        file.seek(position)
        head = file.read(40)
        kind = head[4:8]
        if len(head) < 12 or not kind.isalpha():
            raise EOFError
        yield kind, head[8:]
        position += 12 + int.from_bytes(head[:4], "big")


def _png_delays(file: BinaryIO) -> Iterator[int]:
    for kind, data in _png_chunks(file):
        if kind == b"fcTL":
            numerator, denominator = struct.unpack_from(">HH", data, 20)
            yield round(1000 * numerator / (denominator or 100))


def _webp_delays(file: BinaryIO) -> Iterator[int]:
    file.seek(4)
    position, end = 12, 8 + int.from_bytes(file.read(4), "little")
    if end > os.fstat(file.fileno()).st_size:
        raise EOFError
    while position < end:
        file.seek(position)
        head = file.read(24)
        kind, size = struct.unpack_from("<4sI", head)
        if not kind.strip().isalnum():
            raise EOFError
        if kind == b"ANMF":
            yield int.from_bytes(head[20:23], "little")
        position += 8 + size + size % 2
