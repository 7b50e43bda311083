"""The scenery that `forget` and `recall` invent: a seeded town all round the camera, in the first frame's colours."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from memtax.core.protocol import Frame
from memtax.models.toys.warp import Colours, Floats, Texture

_WIDTH, _HEIGHT = 2048, 1024
_HORIZON = _HEIGHT // 2
_TILE = 256


class Scenery:
    """A panorama, by longitude and latitude. Every part has texture, so that a tracker can follow any view of it."""

    def __init__(self, first_frame: Frame, rng: np.random.Generator) -> None:
        panorama = _sky_and_ground(first_frame, rng)
        third = len(first_frame) // 3
        palette = first_frame[third : 2 * third + 1].reshape(-1, 3)
        for base in (_HORIZON + 8, _HORIZON + 24):
            _add_houses(panorama, palette, base, rng)
        self._texture = Texture(panorama)

    def sample(self, points: Floats) -> Colours:
        """The colours in the directions of these (3, n) points."""
        x, y, z = points
        longitude = np.arctan2(x, z)
        latitude = np.arctan2(y, np.sqrt(x * x + z * z))
        return self._texture.sample((longitude / (2 * np.pi) + 0.5) * _WIDTH, (latitude / np.pi + 0.5) * _HEIGHT)


def _sky_and_ground(first_frame: Frame, rng: np.random.Generator) -> Frame:
    band = max(1, len(first_frame) // 8)
    # The limits leave room for texture on a black or a white first frame.
    sky, ground = (
        np.median(rows.reshape(-1, 3), axis=0).clip(45, 215) for rows in (first_frame[:band], first_frame[-band:])
    )
    clouds = (_noise(rng, 7, 20) + 0.3 * _noise(rng, 2, 4) - 0.4).clip(0, 1)[..., None]
    gravel = (0.6 * _noise(rng, 1, 3) + 0.5 * _noise(rng, 3, 12))[..., None]
    halves = (sky + (250 - sky) * 0.8 * clouds, ground + 13 * gravel)
    repeats = (_HORIZON // _TILE, _WIDTH // _TILE, 1)
    return np.concatenate([np.tile(half.clip(0, 255).astype(np.uint8), repeats) for half in halves])


def _noise(rng: np.random.Generator, tall: float, wide: float) -> NDArray[np.float64]:
    """A tile of unit variance that joins up with itself, with blobs of about this size in pixels."""
    frequency = np.hypot(np.fft.fftfreq(_TILE)[:, None] * tall, np.fft.rfftfreq(_TILE) * wide)
    tile = np.fft.irfft2(np.fft.rfft2(rng.standard_normal((_TILE, _TILE))) * np.exp(-20 * frequency**2))
    return tile / tile.std()


def _add_houses(panorama: Frame, palette: NDArray[np.uint8], base: int, rng: np.random.Generator) -> None:
    """A row of gabled houses that stand on this row of the panorama."""
    left = 0
    while left < _WIDTH:
        house, outline = _house((palette[rng.integers(len(palette))] + rng.normal(0, 8, 3)).clip(70, 230), rng)
        height, width = outline.shape
        room = _WIDTH - left
        np.copyto(panorama[base - height : base, left : left + width], house[:, :room], where=outline[:, :room, None])
        left += width + int(rng.integers(4, 50))


def _house(wall: NDArray[np.float64], rng: np.random.Generator) -> tuple[Frame, NDArray[np.bool_]]:
    columns, floors, gable = int(rng.integers(2, 5)), int(rng.integers(2, 4)), int(rng.integers(12, 24))
    height, width = gable + floors * 20 + 6, columns * 16 + 8
    house = np.empty((height, width, 3), np.uint8)
    house[:] = wall * np.linspace(1.08, 0.88, height)[:, None, None]
    below_roof = np.arange(height)[:, None] - gable * np.abs(np.linspace(-1, 1, width))
    house[below_roof < 4] = wall * 0.5
    for top in range(gable + 5, height - 15, 20):
        for left in range(7, width - 8, 16):
            house[top : top + 13, left : left + 10] = 235
            house[top + 1 : top + 12, left + 1 : left + 9] = (50, 66, 92) if rng.random() < 0.8 else (250, 220, 140)
    return house, below_roof >= 0
