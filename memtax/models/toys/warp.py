"""Resampling pictures with NumPy alone, which is all that a model process is sure to have."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from memtax.core.protocol import Frame

Floats = NDArray[np.float32]
Colours = NDArray[np.uint64]
"""One word a pixel, with 16 bits for each channel, so that one multiplication weights all three."""

_STEPS = 16  # Positions between two pixels. The four weights then sum to 256, and a channel stays within its 16 bits.


class Texture:
    """A picture that can be read between its pixels."""

    def __init__(self, picture: Frame) -> None:
        self.height, self.width = picture.shape[:2]
        lanes = np.zeros((self.height + 1, self.width + 1, 4), np.uint16)
        lanes[..., :3] = np.pad(picture, ((0, 1), (0, 1), (0, 0)), mode="edge")
        self._words = lanes.view(np.uint64).ravel()

    def sample(self, x: Floats, y: Floats) -> Colours:
        """Bilinear colours at these positions. Pixel (0, 0) has its centre at (0.5, 0.5); the edges repeat."""
        column, right = _split(x, self.width)
        row, low = _split(y, self.height)
        stride = self.width + 1
        index = row * stride + column
        left = np.uint64(_STEPS) - right
        upper = self._words.take(index) * left + self._words[1:].take(index) * right
        lower = self._words[stride:].take(index) * left + self._words[stride + 1 :].take(index) * right
        return upper * (np.uint64(_STEPS) - low) + lower * low


def _split(position: Floats, size: int) -> tuple[NDArray[np.int64], NDArray[np.uint64]]:
    steps = (np.clip(position - 0.5, 0, size - 1) * _STEPS + 0.5).astype(np.int64)
    return steps >> 4, (steps & (_STEPS - 1)).view(np.uint64)


def to_frame(colours: Colours, width: int, height: int) -> Frame:
    lanes = ((colours.view(np.uint16) + 128) >> 8).astype(np.uint8).reshape(height, width, 4)
    return np.stack([lanes[..., channel] for channel in range(3)], axis=-1)


def transform(matrix: NDArray[np.float64], points: Floats) -> Floats:
    """`matrix @ points` for (3, n) points. BLAS would start a thread on every core for this."""
    columns = matrix.astype(np.float32).T[:, :, None]
    result = columns[0] * points[0]
    result += columns[1] * points[1]
    result += columns[2] * points[2]
    return result


def shrink(picture: Frame, max_side: int) -> Frame:
    """The picture with no side over `max_side`, by area averaging. A smaller one is returned as it is."""
    scale = max_side / max(picture.shape[:2])
    if scale >= 1:
        return picture
    values = picture.astype(np.float32)
    for _ in range(2):
        size = len(values)
        edges = np.linspace(0, size, max(1, round(size * scale)) + 1)
        whole = np.minimum(edges.astype(int), size - 1)
        area = values.cumsum(axis=0)[whole] - values[whole] * (whole + 1 - edges)[:, None, None]
        values = (np.diff(area, axis=0) / edges[1]).swapaxes(0, 1)
    return np.ascontiguousarray(values.round().clip(0, 255), dtype=np.uint8)
