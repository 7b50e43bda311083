"""The fast mean squared error. Its sum is an exact integer."""

from __future__ import annotations

import numpy as np
from numba import int64, uint8

from memtax.core.protocol import Frame
from memtax.metrics.jit import kernel, reads, rows_of


def mean_squared_error(a: Frame, b: Frame) -> float:
    return _squared_error(*rows_of(a, b)) / a.size


@kernel(int64(reads(uint8, 2), reads(uint8, 2)))
def _squared_error(a: Frame, b: Frame) -> int:
    total = 0
    for y in range(a.shape[0]):
        for x in range(a.shape[1]):
            difference = np.int32(a[y, x]) - np.int32(b[y, x])
            total += int(difference * difference)
    return total
