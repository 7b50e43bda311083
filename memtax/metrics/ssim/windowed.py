"""SSIM with OpenCV's filters, for the variants that have no kernel of their own."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import numpy as np
from PIL import Image

from memtax.core.protocol import Frame

_C1 = (0.01 * 255) ** 2
_C2 = (0.03 * 255) ** 2

_Blur = Callable[[Any], Any]
_GAUSSIAN: _Blur = partial(cv2.GaussianBlur, ksize=(11, 11), sigmaX=1.5, borderType=cv2.BORDER_REFLECT_101)
_UNIFORM: _Blur = partial(cv2.blur, ksize=(7, 7))
# The window, the border that is dropped, and the share of a sample variance that a population's is.
_WINDOWS = {"uniform": (_UNIFORM, 3, 48 / 49), "gaussian": (_GAUSSIAN, 5, 1), "torchmetrics": (_GAUSSIAN, 0, 1)}


def ssim(a: Frame, b: Frame, variant: str) -> float:
    """It works on the sum and the difference of the frames, which takes four blurs in place of five."""
    colours, _, window = variant.rpartition("-")
    blur, border, share = _WINDOWS[window]
    if min(a.shape[:2]) <= 2 * border:
        raise ValueError(f"SSIM needs frames of over {2 * border} pixels a side, not {a.shape}")
    if colours == "grey":
        a, b = (np.asarray(Image.fromarray(frame).convert("L")) for frame in (a, b))
    x, y = a.astype(np.float64), b.astype(np.float64)
    mean_sum, variance_sum = _moments(x + y, blur)
    mean_gap, variance_gap = _moments(x - y, blur)
    luminance = 1 - 2 * mean_gap**2 / (mean_sum**2 + mean_gap**2 + 2 * _C1)
    similarity = luminance * (1 - 2 * variance_gap / (variance_sum + variance_gap + 2 * _C2 * share))
    return float(similarity[border : -border or None, border : -border or None].mean())


def _moments(plane: Any, blur: _Blur) -> tuple[Any, Any]:
    mean = blur(plane)
    return mean, blur(plane * plane) - mean * mean
