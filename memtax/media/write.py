"""Encoding."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import av

from memtax.files import atomic
from memtax.protocol import Frame


def write_video(path: Path, chunks: Iterable[Frame], *, fps: int, lossless: bool) -> int:
    count = 0
    with atomic(path) as partial, av.open(f"file:{partial}", "w", format="mp4") as container:
        stream = container.add_stream("libx264rgb" if lossless else "libx264", rate=fps)
        stream.options = {"crf": "0" if lossless else "10", "preset": "superfast"}
        for chunk in chunks:
            for frame in chunk:
                if not count:
                    stream.height, stream.width = frame.shape[:2]
                    odd = stream.height % 2 or stream.width % 2
                    stream.pix_fmt = "rgb24" if lossless else "yuv444p" if odd else "yuv420p"
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
                count += 1
        container.mux(stream.encode())
    return count
