"""Encoding a rollout as it arrives."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, Interpolation, VideoReformatter

from memtax.core.errors import ModelError
from memtax.core.files import atomic
from memtax.core.protocol import Frame
from memtax.media import limits

# x264's output depends on its thread count and, without `cpu-independent`, on the processor.
_THREADS = 2
_LOSSY = {"crf": "10", "preset": "veryfast", "x264-params": "cpu-independent=1"}
_LOSSLESS = {"qp": "0", "preset": "ultrafast", "x264-params": "cpu-independent=1"}
_EXACT = Interpolation.AREA | Interpolation.ACCURATE_RND | Interpolation.BITEXACT
_MATRIX_RGB, _MATRIX_BT709 = 0, 1


class _SourceFailed(Exception):
    """Carries an error from the frames' source past `atomic`, which would blame an OSError on the disk."""

    def __init__(self, error: OSError) -> None:
        self.error = error


def write_video(path: Path, chunks: Iterable[Frame], *, fps: int | Fraction, lossless: bool) -> int:
    """Write runs of frames as an H.264 mp4, whole or not at all, and return how many frames there were.

    The same frames give the same bytes. An exception from `chunks` passes through unchanged.
    """
    try:
        with atomic(path) as partial:
            container = av.open(f"file:{partial}", "w", format="mp4", container_options={"movflags": "+faststart"})
            try:
                count = _encode(container, _frames(path, chunks), fps, lossless)
            except BaseException:
                with suppress(av.FFmpegError):
                    container.close()
                raise
            container.close()
            return count
    except _SourceFailed as failure:
        error = failure.error
    raise error


def _frames(path: Path, chunks: Iterable[Frame]) -> Iterator[Frame]:
    """The chunks' frames. PyAV would rescale one of another size without a word."""
    shape = None
    count = 0
    try:
        for chunk in chunks:
            if chunk.dtype != np.uint8 or chunk.ndim != 4 or chunk.shape[3] != 3 or 0 in chunk.shape[1:]:
                raise ModelError(f"{path}: got {chunk.dtype} {chunk.shape}. Give uint8 RGB (n, height, width, 3).")
            shape = shape or chunk.shape[1:]
            if chunk.shape[1:] != shape:
                raise ModelError(
                    f"{path}: the size changes from {shape[1]}×{shape[0]} to {chunk.shape[2]}×{chunk.shape[1]} "
                    f"at frame {count}. Give all frames at one size."
                )
            count += len(chunk)
            limits.check_size(path, shape[1], shape[0])
            limits.check_count(path, count)
            yield from chunk
    except OSError as error:
        raise _SourceFailed(error) from None
    if not count:
        raise ModelError(f"{path}: there are no frames to write. Give at least one.")


def _encode(container: OutputContainer, frames: Iterator[Frame], fps: int | Fraction, lossless: bool) -> int:
    converter = VideoReformatter()
    count = 0
    for pixels in frames:
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
        if not count:
            stream = _add_stream(container, frame.width, frame.height, fps, lossless)
        if not lossless:
            frame = converter.reformat(
                frame,
                format=stream.pix_fmt,
                dst_colorspace=Colorspace.ITU709,
                dst_color_range=ColorRange.MPEG,
                interpolation=_EXACT,
                threads=1,
            )
        frame.pts = count
        container.mux(stream.encode(frame))
        count += 1
    container.mux(stream.encode())
    return count


def _add_stream(
    container: OutputContainer, width: int, height: int, fps: int | Fraction, lossless: bool
) -> av.VideoStream:
    stream = container.add_stream("libx264rgb" if lossless else "libx264", rate=fps)
    assert isinstance(stream, av.VideoStream)
    stream.codec_context.options = dict(_LOSSLESS if lossless else _LOSSY)
    stream.width, stream.height = width, height
    if lossless:
        stream.pix_fmt, stream.colorspace, stream.color_range = "rgb24", _MATRIX_RGB, ColorRange.JPEG
    else:
        # H.264 cannot hold an odd size with halved chroma.
        stream.pix_fmt = "yuv444p" if width % 2 or height % 2 else "yuv420p"
        stream.colorspace, stream.color_range = _MATRIX_BT709, ColorRange.MPEG
    stream.color_primaries, stream.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
    stream.thread_type, stream.thread_count = "FRAME", _THREADS
    return stream
