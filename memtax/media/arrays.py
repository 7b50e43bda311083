"""Frames as models give them, made uint8 RGB.

The model process imports this, so it needs only NumPy: tensors and Pillow images are known by their methods.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memtax.core.errors import InputError
from memtax.core.protocol import Frame

CONFIG_FIX = (
    "Add `output_range = [0, 1]` to the method's table in memtax.toml, "
    "with [-1, 1] or [0, 255] instead if that is what it gives."
)
KEYWORD_FIX = "Pass `output_range=(0, 1)`, with (-1, 1) or (0, 255) instead if that is the frames' range."

# A decoder's output passes its range in a few pixels. With a wrong range, much of the picture is far outside.
_OVERSHOOT = 0.1
_MOST_FAR_OUTSIDE = 0.01


def as_frames(value: Any, output_range: tuple[float, float] | None = None, *, fix: str = CONFIG_FIX) -> Frame:
    """An array, a tensor, a Pillow image, or a list of them in order, as contiguous uint8 (n, height, width, 3).

    uint8 is taken as it is, and may share its memory with the result. Any other type needs `output_range`, the values
    of black and white; `fix` is the sentence that tells the user how to state it.
    """
    if isinstance(value, (list, tuple)):
        return _joined([as_frames(item, output_range, fix=fix) for item in value])
    array = _array(value)
    shape, axes = layout(array.shape)
    array = array.reshape(shape).transpose(axes)
    if array.dtype == np.uint8 or not array.size:
        return np.ascontiguousarray(array, np.uint8)
    if array.dtype.kind not in "fiu":
        raise InputError(f"The frames have dtype {array.dtype}. Give uint8, or floats with `output_range`.")
    least, most = float(array.min()), float(array.max())
    if not math.isfinite(least) or not math.isfinite(most):
        raise InputError("The frames hold NaN or infinity. Check the model for an overflow, as in float16.")
    described = f"The frames have dtype {array.dtype}, with values from {least:.3g} to {most:.3g}"
    if output_range is None:
        raise InputError(f"{described}, and only uint8 has a known range. {fix}")
    return _scaled(array, *output_range, described)


def layout(shape: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, int, int, int]]:
    """For an array of this shape: its shape with four axes, and the order that makes those (n, height, width, 3)."""
    four = shape
    if len(shape) == 3:
        four = (1, *shape)
    elif len(shape) == 5 and shape[0] == 1:
        four = shape[1:]
    # A last axis of 1 or 4 is grey or RGBA, whatever the others are.
    if len(four) == 4 and four[3] not in (1, 4) and 0 not in four[2:]:
        if four[3] == 3 and four[1]:
            return four, (0, 1, 2, 3)
        if four[:2] == (3, 3):
            raise InputError(
                f"The frames have the shape {shape}, in which either 3 could be the colours. "
                "Put the channels last: (n, height, width, 3)."
            )
        if four[1] == 3:
            return four, (0, 2, 3, 1)
        if four[0] == 3 and four[1]:
            return four, (1, 2, 3, 0)
    raise InputError(
        f"The frames have the shape {shape}. Expected RGB frames of one video: (n, height, width, 3), "
        "(n, 3, height, width) or (3, n, height, width), or one frame."
    )


def _array(value: Any) -> NDArray[Any]:
    if hasattr(value, "detach") and hasattr(value, "cpu"):
        tensor = value.detach().cpu()
        # NumPy has no bfloat16 or float8.
        return np.asarray((tensor.float() if tensor.is_floating_point() else tensor).numpy())
    if hasattr(value, "getbands") and hasattr(value, "convert"):
        # Pillow would clip deeper pixels at 255.
        if value.mode.startswith(("I", "F")):
            raise InputError(f"The image has Pillow's mode {value.mode}, whose range is unknown. Give RGB images.")
        return np.array(value.convert("RGB"))
    if hasattr(value, "__array__"):
        return np.asarray(value)
    raise InputError(
        f"The frames are of type {type(value).__name__}. "
        "Expected a NumPy array, a torch tensor, a Pillow image or a list of them."
    )


def _scaled(array: NDArray[Any], black: float, white: float, described: str) -> Frame:
    if not -math.inf < black < white < math.inf:
        raise InputError(f"output_range is [{black:g}, {white:g}]. Give the values of black and white, as in [-1, 1].")
    frames = np.empty(array.shape, np.uint8)
    far_outside = 0
    # One frame at a time, so that a whole rollout is never copied as floats.
    for index, frame in enumerate(array):
        unit = (frame.astype(np.float32) - black) / (white - black)
        far_outside += int(np.count_nonzero(np.abs(unit - 0.5) > 0.5 + _OVERSHOOT))
        frames[index] = np.rint(unit.clip(0, 1) * 255)
    if far_outside > _MOST_FAR_OUTSIDE * array.size:
        raise InputError(
            f"{described}, and {far_outside / array.size:.0%} of them lie far outside "
            f"output_range [{black:g}, {white:g}]. Correct output_range, or clamp the frames if it is right."
        )
    return frames


def _joined(runs: list[Frame]) -> Frame:
    if not runs:
        raise InputError("The list of frames is empty. Give at least one frame.")
    sizes = list(dict.fromkeys(f"{run.shape[2]}×{run.shape[1]}" for run in runs))
    if len(sizes) > 1:
        raise InputError(f"The frames' size changes from {sizes[0]} to {sizes[1]}. Give all frames at one size.")
    return runs[0] if len(runs) == 1 else np.concatenate(runs)
