"""What a metric's batch kernel is given."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

_GRID = 2**26


@dataclass(frozen=True)
class Batch:
    frames: Tensor
    """uint8, shaped (frames, 3, height, width). Their number depends on their size alone: the last may be padding."""
    pairs: Sequence[tuple[int, int]]
    """The places of a frame and of its truth."""

    def sides(self, by_frame: Tensor) -> tuple[Tensor, Tensor]:
        """From a tensor with an entry for each frame, two new ones: the pairs' first entries, and their second."""
        entries = by_frame.unbind()
        firsts, seconds = (torch.stack([entries[place] for place in side]) for side in zip(*self.pairs, strict=True))
        return firsts, seconds


def means(maps: Tensor) -> Tensor:
    """The mean of each pair's map, whose values are near 1 or below. This overwrites `maps`.

    A GPU orders a sum by the tensor's shape and address. Whole numbers add up to the same in any order.
    """
    rows = maps.flatten(1)
    return divided(rows.mul_(_GRID).round_().sum(1, dtype=torch.float64), _GRID * rows.shape[1])


def divided(sums: Tensor, count: int) -> Tensor:
    """Given a plain number, CUDA multiplies by its reciprocal, and a mean of ones can be 0.9999999999999999."""
    return sums / torch.full_like(sums, count)
