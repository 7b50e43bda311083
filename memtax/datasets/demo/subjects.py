"""The objects that a camera turns away from and comes back to."""

from __future__ import annotations

import numpy as np

from memtax.datasets.demo.textures import Sketch

_DARK, _RED, _CREAM, _GOLD = (40, 42, 52), (212, 56, 50), (250, 244, 230), (246, 190, 60)


def balloon() -> Sketch:
    sketch = Sketch(2.0, 2.8, 160)
    for x in (-0.2, 0.2):
        sketch.box(x, 0.3, 0.02, 0.6, _DARK)
    sketch.polygon([(-0.72, 1.33), (-0.22, 0.7), (0.22, 0.7), (0.72, 1.33)], _RED)
    for squeeze, colour in ((1, _RED), (0.82, _CREAM), (0.6, (40, 130, 160)), (0.36, _CREAM), (0.13, _GOLD)):
        sketch.disc(0, 1.78, 0.98, colour, squeeze * 0.88)
    sketch.box(0, 0.68, 0.48, 0.08, _GOLD)
    for row in range(6):
        sketch.box(0, row * 0.06, 0.46 + row * 0.015, 0.06, np.array((160, 108, 60)) * (1 - row % 2 * 0.25))
    return sketch


def robot() -> Sketch:
    sketch, steel = Sketch(1.7, 2.5, 160), np.array((70, 160, 176))
    for side in (-1, 1):
        sketch.box(side * 0.24, 0, 0.24, 0.7, steel * 0.65)
        sketch.box(side * 0.27, 0, 0.42, 0.16, _RED)
        sketch.box(side * 0.62, 0.8, 0.18, 0.7, steel * 0.65)
        sketch.disc(side * 0.62, 0.76, 0.14, _GOLD)
        sketch.disc(side * 0.58, 1.42, 0.16, _RED)
    sketch.box(0, 1.5, 0.04, 0.8, _DARK)
    sketch.disc(0, 2.36, 0.09, _RED)
    sketch.box(0, 0.62, 1.0, 0.92, steel)
    sketch.box(0, 0.82, 0.68, 0.52, _CREAM)
    for x, colour in ((-0.2, _RED), (0, _GOLD), (0.2, _DARK)):
        sketch.disc(x, 1.2, 0.07, colour)
        sketch.box(x, 0.9, 0.1, 0.16, steel * 0.6)
    sketch.box(0, 1.6, 0.76, 0.54, steel * 1.12)
    sketch.box(0, 1.68, 0.36, 0.06, _DARK)
    for x in (-0.18, 0.18):
        sketch.disc(x, 1.93, 0.12, _CREAM)
        sketch.disc(x, 1.93, 0.055, _DARK)
    return sketch


def snowman() -> Sketch:
    sketch = Sketch(1.6, 2.5, 160)
    for y, radius in ((0.52, 0.62), (1.26, 0.46), (1.84, 0.32)):
        for step in np.linspace(0, 1, 12):
            shade = np.array((176, 192, 220)) + step**0.6 * np.array((76, 60, 35))
            sketch.disc(-0.2 * radius * step, y + 0.2 * radius * step, radius * (1 - 0.45 * step), shade)
    sketch.box(0, 1.53, 0.6, 0.12, _RED)
    sketch.box(0.2, 1.15, 0.13, 0.45, _RED)
    sketch.box(0, 2.07, 0.66, 0.06, _DARK)
    sketch.box(0, 2.1, 0.42, 0.34, _DARK)
    sketch.box(0, 2.14, 0.42, 0.06, _GOLD)
    for x, y in ((-0.11, 1.93), (0.11, 1.93), (0, 1.36), (0, 1.16), (0, 0.72), (0, 0.5)):
        sketch.disc(x, y, 0.04, _DARK)
    sketch.polygon([(0, 1.87), (-0.36, 1.79), (0, 1.77)], (240, 124, 36))
    return sketch
