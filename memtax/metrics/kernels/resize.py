"""A profile's resize."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from memtax.core.protocol import Frame
from memtax.metrics.profiles import OPENCV_FILTERS


def resizer(name: str, kernels: str = "fast") -> Callable[[Frame, int, int], Frame]:
    """The function that stretches a frame to a width and height with this filter."""
    if name == "bicubic" and kernels == "fast":
        from memtax.metrics.kernels.bicubic import resize

        return resize
    if name == "torch-bilinear":
        return _exact_bilinear
    return partial(_opencv if name in OPENCV_FILTERS else _pillow, name)


def _pillow(name: str, frame: Frame, width: int, height: int) -> Frame:
    from PIL import Image

    return np.array(Image.fromarray(frame).resize((width, height), Image.Resampling[name.upper()]))


def _exact_bilinear(frame: Frame, width: int, height: int) -> Frame:
    """torch's `interpolate` without antialiasing, rounded to 8 bits. On 8-bit frames OpenCV would use fixed point."""
    import cv2

    return np.rint(cv2.resize(frame.astype(np.float32), (width, height))).astype(np.uint8)


def _opencv(name: str, frame: Frame, width: int, height: int) -> Frame:
    import cv2

    interpolation = getattr(cv2, f"INTER_{name.removeprefix('opencv-').upper()}")
    return np.asarray(cv2.resize(frame, (width, height), interpolation=interpolation), np.uint8)
