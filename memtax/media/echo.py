"""Whether a video starts with its context, as many models' output does."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from memtax.media.images import resize
from memtax.media.read import Source, Trimmed, read_frames

_SIZE = (64, 36)
_FITS = 0.5
"""As a share of how far the context's frames get from its last."""


def starts_with_context(video: Source, context: Source) -> bool:
    """Whether its first frames are the context's, one by one. A context that stands still cannot tell, and gives False.

    A video that goes back over its context has the same pictures, so every frame must fit.
    """
    given = _thumbnails(context)
    start = _thumbnails(Trimmed(video, len(given)))
    if len(start) < len(given):
        return False
    misfit = np.abs(start - given).mean(axis=(1, 2, 3)).max()
    motion = np.abs(given - given[-1]).mean(axis=(1, 2, 3)).max()
    return bool(misfit < _FITS * motion)


def _thumbnails(source: Source) -> NDArray[np.int16]:
    return np.array([resize(frame, *_SIZE) for frame in read_frames(source)], np.int16)
