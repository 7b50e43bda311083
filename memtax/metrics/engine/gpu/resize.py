"""Pillow's bicubic resize, pixel for pixel, for a stack of frames shaped (frames, height, width, 3)."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from memtax.media import images
from memtax.metrics.kernels.bicubic import BITS, taps
from memtax.metrics.profiles import Size

_DOWN, _ACROSS = 1, 2


def resize(frames: Tensor, size: Size) -> Tensor:
    return _in_order(frames, size, _pillows_order(frames.shape[1:], size, frames.device))


@lru_cache(maxsize=256)
def _pillows_order(shape: tuple[int, ...], size: Size, device: torch.device) -> tuple[int, int]:
    """Pillow filters some tall frames down first, which rounds differently, and its rule changes between versions."""
    noise = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    wanted, frames = images.resize(noise, *size), torch.from_numpy(noise)[None].to(device)
    for order in ((_ACROSS, _DOWN), (_DOWN, _ACROSS)):
        if np.array_equal(_in_order(frames, size, order)[0].cpu().numpy(), wanted):
            return order
    raise RuntimeError(f"its resize of {shape[1]}×{shape[0]} frames differs from Pillow's")


def _in_order(frames: Tensor, size: Size, order: tuple[int, int]) -> Tensor:
    for axis in order:
        if frames.shape[axis] != (count := size[0] if axis == _ACROSS else size[1]):
            frames = _stretch(frames.movedim(axis, 0), count).movedim(0, axis)
    return frames


def _stretch(lines: Tensor, count: int) -> Tensor:
    """Float64 holds Pillow's fixed-point sums exactly.

    A bag reads only the few lines that it mixes. A matrix product reads all, and most GPUs are slow in float64.
    """
    places, weights = _taps(len(lines), count, lines.device)
    table = lines.to(torch.float64, memory_format=torch.contiguous_format).flatten(1)
    sums = functional.embedding_bag(places, table, mode="sum", per_sample_weights=weights)
    return sums.add_(0.5).to(torch.int16).clamp_(0, 255).to(torch.uint8).view(count, *lines.shape[1:])


@lru_cache(maxsize=32)
def _taps(before: int, after: int, device: torch.device) -> tuple[Tensor, Tensor]:
    places, weights = taps(before, after)
    used = weights.any(axis=0)
    return (
        torch.from_numpy(np.ascontiguousarray(places[:, used])).to(device),
        torch.from_numpy(np.ascontiguousarray(weights[:, used]) / 2**BITS).to(device),
    )
