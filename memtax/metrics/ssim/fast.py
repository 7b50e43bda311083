"""The fast SSIM. Its sums are exact integers."""

from __future__ import annotations

import numpy as np
from numba import float64, uint8

from memtax.core.protocol import Frame
from memtax.metrics.kernels.jit import kernel, reads, rows_of

WINDOW = 7
AREA = WINDOW**2
# SSIM's constants, scaled so that the formula takes window sums in place of means and sample covariances.
C1 = np.float32((0.01 * 255) ** 2 * AREA**2)
C2 = np.float32((0.03 * 255) ** 2 * AREA * (AREA - 1))


def ssim(a: Frame, b: Frame) -> float:
    """scikit-image's default SSIM of two RGB frames."""
    if min(a.shape[:2]) < WINDOW:
        raise ValueError(f"SSIM needs frames of at least {WINDOW}×{WINDOW} pixels, not {a.shape}")
    return _ssim(*rows_of(a, b))


@kernel(float64(reads(uint8, 2), reads(uint8, 2)), reorder=True)
def _ssim(a: Frame, b: Frame) -> float:
    """Rows hold interleaved channels, so a window's columns are three apart.

    Numba widens integer arithmetic to 64 bits. The casts narrow it again, which doubles the vector lanes, and nothing
    overflows: the largest term is 2·(49·255)². The loops stay apart because the compiler vectorises only simple ones.
    """
    height, length = a.shape
    # Sums down each column of the window. Those of a and b are under 2¹⁶, so they share a number.
    levels, squares, products = np.zeros(length, np.int32), np.zeros(length, np.int32), np.zeros(length, np.int32)
    similarity = np.empty(length - 3 * (WINDOW - 1), np.float32)
    nothing = np.zeros(length, np.uint8)
    total = 0.0
    for y in range(height):
        new_a, new_b = a[y], b[y]
        old_a = a[y - WINDOW] if y >= WINDOW else nothing
        old_b = b[y - WINDOW] if y >= WINDOW else nothing
        for x in range(length):
            p, q, old_p, old_q = np.int32(new_a[x]), np.int32(new_b[x]), np.int32(old_a[x]), np.int32(old_b[x])
            levels[x] += ((p - old_p) << 16) + q - old_q
            squares[x] += p * p + q * q - old_p * old_p - old_q * old_q
            products[x] += p * q - old_p * old_q
        if y < WINDOW - 1:
            continue
        for x in range(len(similarity)):
            level = square = product = np.int32(0)
            for step in range(WINDOW):
                level = np.int32(level + levels[x + 3 * step])
                square = np.int32(square + squares[x + 3 * step])
                product = np.int32(product + products[x + 3 * step])
            sum_a, sum_b = np.int32(level >> 16), np.int32(level & 0xFFFF)
            cross, own = np.int32(2 * sum_a * sum_b), np.int32(sum_a * sum_a + sum_b * sum_b)
            covariance, variances = np.int32(2 * AREA * product - cross), np.int32(AREA * square - own)
            above = (np.float32(cross) + C1) * (np.float32(covariance) + C2)
            below = (np.float32(own) + C1) * (np.float32(variances) + C2)
            similarity[x] = above / below
        for x in range(len(similarity)):
            total += float(similarity[x])
    return total / (len(similarity) * (height - WINDOW + 1))
