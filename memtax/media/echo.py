"""Whether a video starts with its context, as many models' output does."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from memtax.media.images import resize
from memtax.media.read import Source, Trimmed, read_frames

_SIZE = (64, 36)


def starts_with_context(video: Source, context: Source) -> bool:
    """Whether its first frames are nearer to the context's, one by one, than to the input that ends the context."""
    given = _thumbnails(context)
    start = _thumbnails(Trimmed(video, len(given)))
    return len(start) == len(given) and bool(np.abs(start - given).mean() < np.abs(start - given[-1]).mean())


def _thumbnails(source: Source) -> NDArray[np.int16]:
    return np.array([resize(frame, *_SIZE) for frame in read_frames(source)], np.int16)
