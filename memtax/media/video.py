"""Decoding video files."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import av
import numpy as np

from memtax.errors import InputError
from memtax.media import limits
from memtax.protocol import Frame


def lazy_video(path: Path) -> Iterator[Callable[[], Frame]]:
    limits.check_file(path, limits.MAX_VIDEO_BYTES)
    try:
        with path.open("rb") as file, av.open(file) as container:
            for frame in container.decode(video=0):
                yield partial(lambda f: np.ascontiguousarray(f.to_ndarray(format="rgb24")), frame)
    except av.FFmpegError as error:
        raise InputError(f"{path}: damaged ({error}).") from error


def count_video(path: Path) -> int:
    return sum(1 for _ in lazy_video(path))
