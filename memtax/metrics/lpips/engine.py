"""What the three LPIPS engines have in common: one for CPUs, one for GPUs, and the lpips package itself."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from memtax.core.protocol import Frame

SHIFT = (-0.030, -0.088, -0.188)
SCALE = (0.458, 0.448, 0.450)
"""LPIPS takes a pixel p as (p / 127.5 − 1 − SHIFT) / SCALE, by channel."""

EPSILON = 1e-10
"""Added to the length of a feature vector before dividing by it."""


@dataclass(eq=False)
class Picture:
    """A frame at the scoring size, and its AlexNet features once an engine has computed them."""

    pixels: Frame
    features: Any = None


Pair = tuple[Picture, Picture]
