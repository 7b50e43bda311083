"""Finding the two frames that show one view, and laying one over the other."""

from __future__ import annotations

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from memtax.core.protocol import Frame
from memtax.metrics.scores import IDENTITY, Homography

Matrix = NDArray[np.float64]


def overlap(first: Frame, second: Frame, alignment: Homography) -> tuple[Frame, Frame]:
    """The part of `first` that both frames show, and `second` warped onto it. The frames have one size, any size."""
    if alignment == IDENTITY:
        return first, second
    height, width, _ = first.shape
    to_pixels = _to_pixels(width, height)
    matrix = np.reshape(alignment, (3, 3))
    left, top, right, bottom = _shared_box(matrix)
    warped = cv2.warpPerspective(
        second,
        to_pixels @ matrix @ np.linalg.inv(to_pixels),
        (width, height),
        flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    box = np.s_[math.ceil(top * height) : int(bottom * height), math.ceil(left * width) : int(right * width)]
    return np.ascontiguousarray(first[box]), np.ascontiguousarray(warped[box], np.uint8)


def _to_pixels(width: int, height: int) -> Matrix:
    """From shares of the picture to OpenCV's coordinates, in which a pixel's centre is a whole number."""
    return np.array([[width, 0, -0.5], [0, height, -0.5], [0, 0, 1]])


def _shared_box(matrix: Matrix) -> tuple[float, float, float, float]:
    """The left, top, right and bottom of an upright box in the first picture that lies within the second."""
    x, y, w = np.linalg.inv(matrix) @ [[0, 1, 1, 0], [0, 0, 1, 1], [1, 1, 1, 1]]
    x, y = x / w, y / w
    return max(0, x[0], x[3]), max(0, y[0], y[1]), min(1, x[1], x[2]), min(1, y[2], y[3])
