"""A decoded video frame as upright 8-bit RGB."""

from __future__ import annotations

import struct
from pathlib import Path
from typing import NamedTuple, cast

import av
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter

from memtax.core.errors import InputError
from memtax.core.protocol import Frame

_PRECISE = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT


class Turn(NamedTuple):
    """What makes a stored picture upright: swap its axes or not, then step through rows and columns by 1 or −1."""

    swap: bool = False
    rows: int = 1
    columns: int = 1


def turn_of(path: Path, frame: av.VideoFrame) -> Turn:
    a, b, c, d = (int(sign) for sign in np.sign(_display_matrix(frame)))
    if not b and not c:
        return Turn(False, d or 1, a or 1)
    if b and c and not a and not d:
        return Turn(True, b, c)
    raise InputError(
        f"{path}: its metadata turns it by {frame.rotation}°, which is not a right angle. Encode it again upright."
    )


def _display_matrix(frame: av.VideoFrame) -> tuple[float, float, float, float]:
    """(a, b, c, d), where a stored point (x, y) is shown at (ax + cy, bx + dy)."""
    try:
        matrix = frame.side_data.get("DISPLAYMATRIX")
    except ValueError:
        # PyAV lists no side data once one kind is new to it, such as EXIF. It still gives the angle.
        turn = np.round(np.exp(1j * np.radians(frame.rotation)), 6)
        return turn.real, -turn.imag, turn.imag, turn.real
    return (1, 0, 0, 1) if matrix is None else struct.unpack_from("=2i4x2i", bytes(matrix))


def upright_rgb(path: Path, frame: av.VideoFrame, turn: Turn) -> Frame:
    """Convert by the frame's tags. An untagged one counts as limited-range BT.601."""
    try:
        pixels = _rgb(frame)
    except av.FFmpegError as error:
        raise InputError(
            f"{path}: cannot convert its colours to RGB ({frame.format.name}, matrix number {frame.colorspace}). "
            "Encode it again as BT.709."
        ) from error
    return np.ascontiguousarray((pixels.swapaxes(0, 1) if turn.swap else pixels)[:: turn.rows, :: turn.columns])


def _rgb(frame: av.VideoFrame) -> Frame:
    def convert(name: str, how: Interpolation | None = None) -> Frame:
        # A converter of its own makes the call safe from any thread, and is cheap without a thread pool.
        result = VideoReformatter().reformat(frame, format=name, interpolation=how, threads=1)
        pixels = cast(Frame, result.to_ndarray())
        # A frame that needed no conversion may still be the decoder's reference for the next.
        return pixels.copy() if result is frame else pixels

    if frame.format.components[0].bits <= 8:
        # FFmpeg's default, so that plain PyAV gives anyone the same pixels.
        return convert("rgb24")
    if frame.format.name.startswith("yuv"):
        # The default comes out up to two levels too dark from these.
        return convert("rgb24", _PRECISE)
    # Deep RGB and grey keep their high byte, as images do. FFmpeg would round them through YUV.
    return (convert("rgb48le", _PRECISE) >> 8).astype(np.uint8)
