"""Decoding video files, in order, and refusing damaged ones."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import cast

import av
from av.container import InputContainer
from av.stream import Disposition

from memtax.core.cpus import thread_share
from memtax.core.errors import InputError
from memtax.core.protocol import Frame
from memtax.media import limits
from memtax.media.containers import whole_container
from memtax.media.pixels import turn_of, upright_rgb

# Other codecs, such as VP8 and MPEG-4 part 2, have packets that show nothing.
_ONE_FRAME_A_PACKET = {"h264", "hevc", "vp9", "av1", "ffv1", "gif", "mjpeg", "png", "prores", "rawvideo"}
# FFmpeg counts a frame's padding against this, so it gets room; `limits.check_size` draws the line.
_PIXEL_CAP = {"max_pixels": str(2 * limits.MAX_PIXELS)}
_BT601 = 6  # The matrix's number in a video's tags.
_HDR_CURVES = {16: "PQ", 18: "HLG"}


def lazy_video(path: Path, bt601: bool = False) -> Generator[Callable[[], Frame], None, None]:
    """Decode each frame, and yield a callable that converts it to RGB."""
    with _opened(path) as stream:
        for index, frame in enumerate(_decoded(path, stream)):
            if not index:
                # Only once: reading side data ties a frame into a cycle, which keeps its pixels in memory.
                turn = turn_of(path, frame)
            if bt601 and frame.format.name.startswith("yuv"):
                frame.colorspace = _BT601
            yield partial(upright_rgb, path, frame, turn)


def count_video(path: Path) -> int:
    with _opened(path) as stream:
        if _packets_are_frames(stream):
            return sum(map(_shown, _packets(path, stream)))
        return sum(1 for _ in _decoded(path, stream))


def frame_times(path: Path) -> list[float] | None:
    """The seconds from the first frame to each. None if the file does not say."""
    with _opened(path) as stream:
        if not (_packets_are_frames(stream) and stream.time_base):
            return None
        ticks = [packet.pts for packet in _packets(path, stream) if _shown(packet)]
        if None in ticks:
            return None
        ordered = sorted(cast(list[int], ticks))
        return [float((tick - ordered[0]) * stream.time_base) for tick in ordered]


def hdr_curve(path: Path) -> str | None:
    """The name of the HDR transfer curve that the video is tagged with, if any."""
    with _opened(path) as stream:
        return _HDR_CURVES.get(stream.codec_context.color_trc)


def open_header(path: Path, container: str | None = None) -> InputContainer:
    """With no decoder allowed, opening reads the header alone, which is thirty times faster."""
    return av.open(f"file:{path}", format=container, options={"codec_whitelist": "none"}, metadata_errors="replace")


@contextmanager
def _opened(path: Path) -> Iterator[av.VideoStream]:
    # With the protocol and the container both named, no file name or content can make FFmpeg open anything else.
    name = whole_container(path)
    try:
        with av.open(f"file:{path}", format=name, options=_PIXEL_CAP, metadata_errors="replace") as container:
            stream = _only_video(path, container)
            limits.check_size(path, *((stream.width, stream.height) if stream.width else _stated_size(path, name)))
            _check_index(path, stream, cast(int, container.size))
            yield stream
    except av.FFmpegError as error:
        raise limits.damaged(path, error.strerror) from error


def _stated_size(path: Path, name: str) -> tuple[int, int]:
    """The size in the header. A decoder that meets the pixel cap erases it, so none may open."""
    with open_header(path, name) as file:
        stream = _only_video(path, file)
        return stream.width, stream.height


def _only_video(path: Path, container: InputContainer) -> av.VideoStream:
    streams = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
    if not streams:
        raise InputError(f"{path}: has no video track. Check that it is the right file.")
    if len(streams) > 1:
        raise InputError(
            f"{path}: has {len(streams)} video tracks. Keep the one to score: `ffmpeg -i IN -map 0:v:0 -c copy OUT`."
        )
    if streams[0].codec_context is None:
        raise InputError(f"{path}: PyAV has no decoder for its codec. Convert it to H.264, or to PNG frames.")
    return streams[0]


def _check_index(path: Path, stream: av.VideoStream, file_size: int) -> None:
    """An mp4 can be cut where its boxes still add up, but its index then points past the end."""
    limits.check_count(path, len(stream.index_entries))
    if any(entry.pos + entry.size > file_size for entry in stream.index_entries):
        raise limits.damaged(path, f"it ends at byte {file_size:,}, before the last frame in its index")


def _packets_are_frames(stream: av.VideoStream) -> bool:
    return stream.codec_context.codec.canonical_name in _ONE_FRAME_A_PACKET


def _shown(packet: av.Packet) -> bool:
    """False for what an edit list cuts away, and for the empty packet that ends a stream."""
    return packet.size > 0 and not packet.is_discard


def _packets(path: Path, stream: av.VideoStream) -> Iterator[av.Packet]:
    shown = 0
    for packet in cast(InputContainer, stream.container).demux(stream):
        if packet.is_corrupt:
            raise limits.damaged(path, f"frame {shown} is incomplete")
        shown += _shown(packet)
        limits.check_count(path, shown)
        yield packet
    if not shown:
        raise InputError(f"{path}: has no frames. Copy or generate it again.")


def _decoded(path: Path, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
    """The frames, all sound, of one size, and as many as `count_video` finds."""
    # By default a decoder paints over damage.
    stream.codec_context.options = {"err_detect": "crccheck+explode", **_PIXEL_CAP}
    stream.thread_type = "FRAME"
    # With threads, the MPEG-4 part 2 decoder loses its reports of damage.
    stream.thread_count = 1 if stream.codec_context.name == "mpeg4" else _decoder_threads()
    stored = decoded = 0
    size = None
    for packet in _packets(path, stream):
        stored += _shown(packet)
        for frame in stream.decode(packet):
            if frame.is_corrupt:
                raise limits.damaged(path, f"frame {decoded} does not decode cleanly")
            limits.check_size(path, frame.width, frame.height)
            size = size or (frame.width, frame.height)
            if (frame.width, frame.height) != size:
                raise InputError(
                    f"{path}: mixed frame sizes: it changes from {size[0]}×{size[1]} to {frame.width}×{frame.height} "
                    f"at frame {decoded}. Encode it again at one size."
                )
            decoded += 1
            yield frame
    if not decoded or (decoded != stored and _packets_are_frames(stream)):
        raise limits.damaged(path, f"it stores {stored} frames, but {decoded} decode")


def _decoder_threads() -> int:
    """Decoding is about an eighth of the work of scoring, and its threads cost CPU time of their own."""
    return min(1 + thread_share() // 8, 4)
