"""Videos to score: pans over a seeded landscape."""

import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

import av
import numpy as np
from PIL import Image

from memtax.core.camera import Lens
from memtax.core.protocol import CASM_HFOV, Frame
from memtax.media.write import write_video
from tests.support import panorama

FRAMES = 243


def write_pan(path: Path, width: int, height: int, *, speed: float = 1.0) -> Path:
    """Every pan starts on the same view. At speed 1 it travels one frame's width."""
    write_video(path, _pan(width, height, speed), fps=30, lossless=False)
    return path


def write_turn(path: Path, yaws: Sequence[float], *, forgets: bool = False) -> Path:
    """A camera with CASM's lens turns on the spot in the landscape, which may be another from half way on."""
    size = (832, 480)
    walls, lens = _landscape(5000, 600), Lens.square_pixels(CASM_HFOV, *size)
    later = np.ascontiguousarray(walls[::-1]) if forgets else walls
    frames = (
        panorama.film(walls if 2 * index < len(yaws) else later, [yaw], lens, size) for index, yaw in enumerate(yaws)
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    write_video(path, frames, fps=16, lossless=False)
    return path


def write_repeated(path: Path, video: Path, times: int) -> Path:
    """The video several times over, copied without encoding."""
    with av.open(path, "w") as target:
        for turn in range(times):
            with av.open(video) as source:
                stream = source.streams.video[0]
                if not turn:
                    copy = target.add_stream_from_template(stream)
                for packet in source.demux(stream):
                    if packet.size:
                        packet.pts += turn * stream.duration
                        packet.dts += turn * stream.duration
                        packet.stream = copy
                        target.mux(packet)
    return path


def write_marked(path: Path, video: Path, number: int) -> None:
    """The same frames in a file with another digest: the number is in a box that players skip."""
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(video.read_bytes() + struct.pack(">I4sI", 12, b"free", number))


def _landscape(width: int, height: int) -> Frame:
    random = np.random.default_rng(0)
    landscape = np.zeros((height, width, 3), np.float32)
    for rows, share in ((3, 0.45), (12, 0.3), (48, 0.15), (192, 0.1)):
        coarse = Image.fromarray(random.integers(0, 256, (rows, 4 * rows, 3), np.uint8))
        landscape += share * np.asarray(coarse.resize((width, height), Image.Resampling.BICUBIC))
    return landscape.astype(np.uint8)


def _pan(width: int, height: int, speed: float) -> Iterator[Frame]:
    pixels = _landscape(2 * width, height)
    for index in range(FRAMES):
        left = round(speed * width * index / (FRAMES - 1))
        yield pixels[None, :, left : left + width]
