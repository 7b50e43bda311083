"""Compiling kernels with Numba."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from memtax.core.protocol import Frame


def kernel(signature: Any, *, reorder: bool = False) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compile at import, release the GIL, and keep the machine code on disk where that is possible.

    A kernel has one signature because processes that cache different ones at the same moment can swap them.
    Numba compiles again only when the kernel's own file changes, not when these options do.
    `reorder` lets floating-point sums be vectorised. NaN and infinity keep their meaning.
    """
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc"} if reorder else False}

    def compile_function(function: Callable[..., Any]) -> Callable[..., Any]:
        try:
            return numba.njit(signature, cache=True, **options)(function)
        except Exception:  # No writable folder, a full disk and a damaged cache file each raise their own type.
            return numba.njit(signature, **options)(function)

    return compile_function


def reads(dtype: Any, dimensions: int) -> Any:
    """The type of a C-contiguous array that a kernel only reads. Writable arrays are accepted too."""
    return numba.types.Array(dtype, dimensions, "C", readonly=True)


def writes(dtype: Any, dimensions: int) -> Any:
    """The type of a C-contiguous array that a kernel fills."""
    return numba.types.Array(dtype, dimensions, "C")


def rows_of(a: Frame, b: Frame) -> tuple[Frame, Frame]:
    """Two frames as rows of interleaved channels. The kernels check no bounds, so this checks their shapes."""
    if a.shape != b.shape or a.shape[2:] != (3,) or not a.dtype == b.dtype == np.uint8:
        raise ValueError(f"expected uint8 RGB frames of one size, not {a.dtype} {a.shape} and {b.dtype} {b.shape}")
    return np.ascontiguousarray(a).reshape(len(a), -1), np.ascontiguousarray(b).reshape(len(b), -1)
