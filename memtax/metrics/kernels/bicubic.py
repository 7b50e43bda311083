"""Pillow's bicubic resize, pixel for pixel, arranged so that the CPU's vector units can do it."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numba import int32, uint8, void
from numpy.typing import NDArray

from memtax.core.protocol import Frame
from memtax.media import images
from memtax.metrics.kernels.jit import kernel, reads, writes

BITS = 22
"""Pillow's weights are fixed-point numbers with this many binary places."""


def resize(frame: Frame, width: int, height: int) -> Frame:
    """The same pixels as `images.resize`."""
    stretch = _across_then_down if _agrees_with_pillow(frame.shape, width, height) else images.resize
    return stretch(frame, width, height)


@lru_cache(maxsize=256)
def _agrees_with_pillow(shape: tuple[int, ...], width: int, height: int) -> bool:
    """Pillow filters some tall frames down first, which rounds differently, and its rule changes between versions."""
    noise = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    return np.array_equal(_across_then_down(noise, width, height), images.resize(noise, width, height))


def _across_then_down(frame: NDArray[Any], width: int, height: int) -> Frame:
    if frame.shape[1] != width:
        # Only the mixing of whole rows vectorises, so the columns are turned into rows and back.
        columns = cv2.transpose(frame.reshape(len(frame), -1)).reshape(frame.shape[1], -1)
        frame = cv2.transpose(_stretch(columns, width).reshape(3 * width, -1)).reshape(-1, width, 3)
    if len(frame) != height:
        frame = _stretch(frame.reshape(len(frame), -1), height).reshape(height, width, 3)
    return frame


def _stretch(rows: NDArray[Any], count: int) -> NDArray[Any]:
    stretched = np.empty((count, rows.shape[1]), np.uint8)
    _mix_rows(np.ascontiguousarray(rows), *taps(len(rows), count), stretched)
    return stretched


@lru_cache(maxsize=32)
def taps(before: int, after: int) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """For each new row, the old rows that it mixes and their weights. Spare places have the weight 0."""
    scale = before / after
    widening = max(scale, 1.0)
    centres = (np.arange(after)[:, None] + 0.5) * scale
    first = np.maximum((centres - 2 * widening + 0.5).astype(int), 0)
    end = np.minimum((centres + 2 * widening + 0.5).astype(int), before)
    rows = first + np.arange(4 * math.ceil((end - first).max() / 4))
    x = np.abs((rows - centres + 0.5) * (1 / widening))
    cubic = np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, (((x - 5) * x + 8) * x - 4) * -0.5) * ((x < 2) & (rows < end))
    weights = cubic / cubic.cumsum(axis=1)[:, -1:] * 2**BITS
    return np.minimum(rows, before - 1).astype(np.int32), (weights + np.copysign(0.5, weights)).astype(np.int32)


@kernel(void(reads(uint8, 2), reads(int32, 2), reads(int32, 2), writes(uint8, 2)))
def _mix_rows(source: Frame, rows: NDArray[np.int32], weights: NDArray[np.int32], target: Frame) -> None:
    sums = np.empty(source.shape[1], np.int32)
    for y in range(len(target)):
        sums[:] = 1 << (BITS - 1)
        for tap in range(0, rows.shape[1], 4):
            a, b, c, d = (
                source[rows[y, tap]],
                source[rows[y, tap + 1]],
                source[rows[y, tap + 2]],
                source[rows[y, tap + 3]],
            )
            p, q, r, s = weights[y, tap], weights[y, tap + 1], weights[y, tap + 2], weights[y, tap + 3]
            for x in range(len(sums)):
                sums[x] += p * a[x] + q * b[x] + r * c[x] + s * d[x]
        for x in range(len(sums)):
            target[y, x] = min(max(np.int32(sums[x] >> BITS), np.int32(0)), np.int32(255))
