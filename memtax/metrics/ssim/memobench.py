"""The SSIM of the `memobench` profile.

It stays in OpenCV and float32, as in MemoBench's evaluator: exact arithmetic differs from it on bright, flat frames.
"""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray

from memtax.core.protocol import Frame

_C1 = (0.01 * 255) ** 2
_C2 = (0.03 * 255) ** 2


def ssim(a: Frame, b: Frame) -> float:
    x, y = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY).astype(np.float32) for frame in (a, b))
    mean_x, mean_y = _local_mean(x), _local_mean(y)
    square_x, square_y, product = mean_x * mean_x, mean_y * mean_y, mean_x * mean_y
    variances = (_local_mean(x * x) - square_x) + (_local_mean(y * y) - square_y)
    covariance = _local_mean(x * y) - product
    above = (2 * product + _C1) * (2 * covariance + _C2)
    below = (square_x + square_y + _C1) * (variances + _C2) + 1e-8
    return float((above / below).mean())


def _local_mean(plane: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(cv2.GaussianBlur(plane, (11, 11), 1.5, borderType=cv2.BORDER_REFLECT_101), np.float32)
