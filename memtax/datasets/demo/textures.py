"""The pictures on the town's cards."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw

from memtax.datasets.demo.render import Picture

Colour = tuple[int, int, int]
Values = NDArray[np.float32]

GROUND_RADIUS = 32.0
SKY_REACH = 7.0
"""How far the sky's picture extends from the zenith, as a multiple of its height."""

_AWNINGS = ((196, 58, 52), (38, 110, 96), (44, 84, 150), (226, 150, 44))
_TRIM = (246, 240, 226)


@dataclass(frozen=True)
class Season:
    """`light` multiplies every surface, and `lamps` is the share of the windows that are lit."""

    zenith: Colour
    horizon: Colour
    cloud: Colour
    lawn: Colour
    paving: Colour
    leaves: Colour
    roof: Colour
    light: tuple[float, float, float]
    lamps: float


class Sketch:
    """A transparent sheet to draw on. Lengths are in metres, from the middle of the bottom edge."""

    def __init__(self, width: float, height: float, texels: int = 40) -> None:
        self.width, self.height, self._texels = width, height, texels
        self._image = Image.new("RGBA", (round(width * texels), round(height * texels)))
        self._draw = ImageDraw.Draw(self._image)

    def polygon(self, points: list[tuple[float, float]], colour: ArrayLike) -> None:
        self._draw.polygon([self._at(*point) for point in points], _ink(colour))

    def box(self, x: float, bottom: float, width: float, height: float, colour: ArrayLike) -> None:
        self._draw.rectangle([self._at(x - width / 2, bottom + height), self._at(x + width / 2, bottom)], _ink(colour))

    def disc(self, x: float, y: float, radius: float, colour: ArrayLike, squeeze: float = 1) -> None:
        corners = [self._at(x - radius * squeeze, y + radius), self._at(x + radius * squeeze, y - radius)]
        self._draw.ellipse(corners, _ink(colour))

    def picture(self, light: ArrayLike, rng: Generator) -> Picture:
        """The drawing, weathered and lit."""
        pixels = np.array(self._image)
        height, width = pixels.shape[:2]
        wear = 1 + 0.02 * noise(rng, width, height, 4) + 0.025 * noise(rng, width, height, 40)
        wear *= np.linspace(1.04, 0.92, height, dtype=np.float32)[:, None]
        for channel, gain in enumerate(np.asarray(light, np.float32)):
            pixels[..., channel] = (pixels[..., channel] * wear * gain).clip(0, 255)
        return pixels

    def _at(self, x: float, y: float) -> tuple[float, float]:
        return (x + self.width / 2) * self._texels, (self.height - y) * self._texels


def _ink(colour: ArrayLike) -> tuple[int, ...]:
    return (*(min(255, max(0, int(value))) for value in np.asarray(colour)), 255)


def noise(rng: Generator, width: int, height: int, blob: int) -> Values:
    """Smooth noise of about unit variance, with blobs of this many pixels."""
    coarse = rng.standard_normal((height // blob + 2, width // blob + 2), np.float32)
    return np.asarray(cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC))


def wall(width: float, eaves: float, gable: float, paint: Colour, season: Season, rng: Generator) -> Sketch:
    """Floors of windows over a row of shops."""
    sketch, plaster = Sketch(width, eaves + gable), np.array(paint)
    sketch.box(0, 0, width, eaves, plaster)
    if gable:
        for inset, colour in ((0.0, _TRIM), (0.3, paint)):
            sketch.polygon([(inset - width / 2, eaves), (0, eaves + gable - inset), (width / 2 - inset, eaves)], colour)
        sketch.disc(0, eaves + gable * 0.35, 0.36, _TRIM)
        sketch.disc(0, eaves + gable * 0.35, 0.26, (52, 66, 88))
    sketch.box(0, 0, width, 0.45, plaster * 0.45 + 40)
    count, awning = int(width / 1.4), _AWNINGS[rng.integers(len(_AWNINGS))]
    columns = (np.arange(count) - (count - 1) / 2) * width / (count + 0.2)
    door = rng.integers(count)
    for floor in np.arange(0, eaves - 1.9, 2.2):
        sketch.box(0, floor + 2.15, width, 0.09, plaster * 0.8)
        for column, x in enumerate(columns):
            if floor == 0 and column == door:
                sketch.box(x, 0, 1.0, 1.9, _TRIM)
                sketch.box(x, 0, 0.8, 1.8, np.array(awning) * 0.6)
            else:
                _window(sketch, x, floor + 0.65, awning, season, rng)
    if rng.random() < 0.6:
        sketch.box(0, 1.62, width * 0.84, 0.2, plaster * 0.5)
        for stripe, x in enumerate(np.arange(-0.42 * width, 0.42 * width, 0.28)):
            sketch.box(x + 0.1, 1.85, 0.28, 0.45, _TRIM if stripe % 2 else awning)
            sketch.disc(x + 0.1, 1.85, 0.14, _TRIM if stripe % 2 else awning)
    return sketch


def _window(sketch: Sketch, x: float, sill: float, shutters: Colour, season: Season, rng: Generator) -> None:
    glass = np.array((255, 226, 130) if rng.random() < season.lamps else (52, 72, 100)) * rng.uniform(0.8, 1.2)
    if sill > 1 and rng.random() < 0.5:
        sketch.box(x, sill + 0.05, 1.2, 1.05, np.array(shutters) * 0.8)
    sketch.box(x, sill, 0.78, 1.15, _TRIM)
    sketch.box(x, sill + 0.08, 0.6, 0.99, glass)
    sketch.box(x, sill + 0.9, 0.6, 0.17, glass * 0.65)
    sketch.box(x, sill, 0.04, 1.15, _TRIM)
    sketch.box(x, sill + 0.65, 0.78, 0.04, _TRIM)
    if rng.random() < 0.35:
        for offset in np.linspace(-0.33, 0.33, 6):
            sketch.disc(
                x + offset, sill + rng.uniform(0, 0.12), 0.1, season.leaves if rng.random() < 0.5 else _AWNINGS[0]
            )


def roof(length: float, slope: float, season: Season, rng: Generator) -> Sketch:
    sketch, tile = Sketch(length, slope, 24), np.array(season.roof) * rng.uniform(0.8, 1.1)
    sketch.box(0, 0, length, slope, tile * 0.72)
    for row, y in enumerate(np.arange(0, slope, 0.45)):
        for x in np.arange(-length / 2, length / 2 + 0.5, 0.7):
            sketch.box(x - row % 2 * 0.35, y + 0.08, 0.62, 0.34, tile * rng.uniform(0.88, 1.1))
    return sketch


def tree(height: float, season: Season, rng: Generator) -> Sketch:
    sketch, crown = Sketch(height * 0.8, height, 48), height * 0.31
    sketch.polygon([(-0.15, 0), (-0.07, height * 0.6), (0.07, height * 0.6), (0.15, 0)], (88, 64, 48))
    leaves = np.array(season.leaves) * rng.uniform(0.85, 1.15, 3)
    for size in np.linspace(0.2, 0.05, 220):
        angle, reach = rng.uniform(0, 2 * np.pi), np.sqrt(rng.random())
        x, y = reach * np.cos(angle), reach * np.sin(angle)
        shade = 1.05 - 1.5 * size + 0.25 * y - 0.12 * x + rng.uniform(-0.1, 0.1)
        sketch.disc(x * crown, height * 0.62 + y * crown, size * crown, leaves * shade)
    return sketch


def sky(season: Season, rng: Generator) -> Picture:
    size = 1024
    reach = _radii(size) * SKY_REACH
    clear = _mix(season.zenith, season.horizon, (np.arctan(reach) / np.arctan(SKY_REACH)).clip(0, 1) ** 5)
    vapour = sum(noise(rng, size, size, blob) * (blob / 48) ** 0.8 for blob in (48, 20, 8, 3))
    cover = (0.8 * np.asarray(vapour) - 0.1).clip(0, 0.92) * (1 - reach / SKY_REACH).clip(0, 0.5) * 2
    return _opaque(_mix(clear, season.cloud, cover))


def ground(season: Season, shadow: Picture, rng: Generator) -> Picture:
    """A round, paved square with a lawn about it. Detail fades with distance, where it would only shimmer."""
    size, stones = 1024, 128
    radius = _radii(size) * GROUND_RADIUS
    slabs = rng.standard_normal((stones, stones), np.float32).repeat(size // stones, 0).repeat(size // stones, 1)
    slabs[:: size // stones] = slabs[:, :: size // stones] = -3
    paved = (13.0 - radius).clip(0, 0.1) * 10
    detail = paved * slabs + (1 - paved) * noise(rng, size, size, 7)
    brightness = 1 + 0.07 * detail * (1.25 - radius / 20).clip(0, 1) - 0.2 * (np.abs(radius % 4.3 - 4) < 0.25) * paved
    brightness *= 1 - 0.36 / 255 * cv2.resize(shadow, (size, size)).astype(np.float32)
    lawn, paving = (np.multiply(colour, season.light) for colour in (season.lawn, season.paving))
    return _opaque(_mix(lawn, paving, paved) * brightness)


def _radii(size: int) -> Values:
    steps = np.linspace(-1, 1, size, dtype=np.float32) ** 2
    return np.sqrt(steps[:, None] + steps)


def _mix(start: ArrayLike, end: ArrayLike, share: Values) -> Values:
    """Red, green and blue planes between two colours. Either colour may be three planes itself."""
    first, last = (np.asarray(colours, np.float32) for colours in (start, end))
    return np.stack([a + (b - a) * share for a, b in zip(first, last, strict=True)], dtype=np.float32)


def _opaque(planes: Values) -> Picture:
    return np.asarray(cv2.cvtColor(cv2.merge([cv2.convertScaleAbs(plane) for plane in planes]), cv2.COLOR_RGB2RGBA))
