"""Convolution by Winograd's minimal filtering (Lavin and Gray, 2016), in float32.

A 4×4 tile of output takes 36 multiplications in place of 144 with a 3×3 filter, and 64 in place of 400 with a 5×5.
"""

from __future__ import annotations

import numpy as np
import torch
from numpy.polynomial import polynomial
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

_TILE = 4
# Interpolation points by filter size. Near 1 in magnitude they amplify rounding least, and as short binary
# fractions they make the transforms of the data exact in float32.
_POINTS = {3: (0, 0.75, -0.75, 1.5, -1.5), 5: (0, 1, -1, 0.5, -0.5, 2, -2)}


class Convolution:
    """A stride-1 convolution that keeps the size, and the ReLU after it. Images are (height, width, channels)."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        outputs, inputs, self._side, _ = weight.shape
        data, filters, result = (torch.from_numpy(np.kron(matrix, matrix)) for matrix in _transforms(self._side))
        taps = weight.permute(2, 3, 1, 0).reshape(self._side**2, -1).double()
        self._filters = (filters @ taps).float().view(-1, inputs, outputs)
        self._data, self._result, self._bias = data.float(), result.float(), bias

    def __call__(self, image: Tensor) -> Tensor:
        height, width, inputs = image.shape
        rows, columns = -(-height // _TILE), -(-width // _TILE)
        margin, span, products = self._side // 2, _TILE + self._side - 1, len(self._filters)
        padded = functional.pad(image, (0, 0, margin, margin + -width % _TILE, margin, margin + -height % _TILE))
        tiles = padded.unfold(0, span, _TILE).unfold(1, span, _TILE).permute(3, 4, 0, 1, 2).reshape(products, -1)
        mixed = torch.bmm((self._data @ tiles).view(products, -1, inputs), self._filters)
        tiles = (self._result @ mixed.view(products, -1)).view(_TILE, _TILE, rows, columns, -1)
        whole = image.new_empty(rows, _TILE, columns, _TILE, len(self._bias))
        torch.add(tiles.permute(2, 0, 3, 1, 4), self._bias, out=whole)
        return whole.view(rows * _TILE, columns * _TILE, -1)[:height, :width].relu()


def _transforms(side: int) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
    """The one-dimensional transforms of the data, the filter and the result. The last point is at infinity."""
    points = np.array(_POINTS[side], np.float64)
    others = [np.delete(points, place) for place in range(len(points))]

    def powers(count: int) -> NDArray[np.float64]:
        return np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1]])

    data = np.array(
        [*(np.append(polynomial.polyfromroots(rest), 0) for rest in others), polynomial.polyfromroots(points)]
    )
    divisors = np.array([*(np.prod(point - rest) for point, rest in zip(points, others, strict=True)), 1])
    return data, powers(side) / divisors[:, None], powers(_TILE).T
