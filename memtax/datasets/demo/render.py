"""Drawing a world of flat, textured cards, from back to front.

The world has Unreal's axes (north, east, up), in metres. It shares no code with `memtax.core.camera` or the dataset
readers, so that a picture which agrees with their poses is evidence that they are right.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from memtax.core.protocol import Frame

Vector = NDArray[np.float64]
Picture = NDArray[np.uint8]
"""RGBA, with the colours already multiplied by alpha."""

WIDTH, HEIGHT = 384, 216
_OVERSAMPLING = 2
_NEAREST = 0.2
_WIDEST_SOLID = 20  # Degrees from a solid's foot to its edge, as a camera in the square sees it.


@dataclass(frozen=True)
class Camera:
    """Angles are in degrees. `heading` runs from north to east, and `tilt` is up. Pixels are square."""

    north: float
    east: float
    up: float
    heading: float
    tilt: float
    hfov: float

    @property
    def position(self) -> Vector:
        return np.array([self.north, self.east, self.up])

    @property
    def axes(self) -> Vector:
        """Rows: the directions of the picture's right, the picture's bottom, and the line of sight."""
        ahead, right = compass(self.heading), compass(self.heading + 90)
        tilt, up = math.radians(self.tilt), np.array([0, 0, 1])
        return np.array(
            [right, math.sin(tilt) * ahead - math.cos(tilt) * up, math.cos(tilt) * ahead + math.sin(tilt) * up]
        )

    def matrix(self, scale: int = 1) -> Vector:
        width, height = WIDTH * scale, HEIGHT * scale
        focal = width / 2 / math.tan(math.radians(self.hfov) / 2)
        return np.array([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]])


def compass(degrees: float) -> Vector:
    return np.array([math.cos(math.radians(degrees)), math.sin(math.radians(degrees)), 0])


class Card:
    """A picture on a parallelogram, visible from the side on which `across` runs to the right."""

    def __init__(self, picture: Picture, top_left: Vector, across: Vector, down: Vector) -> None:
        self.top_left, self.across, self.down = top_left, across, down
        self.levels = [picture]
        while min(self.levels[-1].shape[:2]) >= 32:
            self.levels.append(np.asarray(cv2.resize(self.levels[-1], None, None, 0.5, 0.5, cv2.INTER_AREA)))

    def project(self, to_pixels: Vector, eye: Vector) -> Vector:
        """The homography from the card's unit square to pixels."""
        return to_pixels @ np.array([self.across, self.down, self.top_left - eye]).T


@dataclass(frozen=True)
class World:
    """Each solid is convex, so the faces that show never hide each other."""

    sky: Card
    ground: Card
    solids: list[list[Card]]


def render(world: World, camera: Camera) -> Frame:
    canvas = np.empty((HEIGHT * _OVERSAMPLING, WIDTH * _OVERSAMPLING, 4), np.uint8)
    matrix, eye = camera.matrix(_OVERSAMPLING), camera.position
    to_pixels = matrix @ camera.axes
    horizon = round(np.clip(matrix[1, 2] + matrix[1, 1] * math.tan(math.radians(camera.tilt)), 0, len(canvas)))
    for plane, top, bottom in ((world.sky, 0, horizon), (world.ground, horizon, len(canvas))):
        if top < bottom:
            box = (0, top, canvas.shape[1], bottom)
            canvas[top:bottom] = _warp(plane.levels[0], plane.project(to_pixels, eye), box, cv2.BORDER_REPLICATE)
    feet = np.array([solid[0].top_left + solid[0].across / 2 for solid in world.solids])[:, :2] - eye[:2]
    distances = np.linalg.norm(feet, axis=1)
    near_view = feet @ compass(camera.heading)[:2] > math.cos(math.radians(camera.hfov / 2 + _WIDEST_SOLID)) * distances
    for index in np.argsort(-distances, kind="stable"):
        if near_view[index]:
            for card in world.solids[index]:
                homography = card.project(to_pixels, eye)
                if np.linalg.det(homography) > 0:
                    stamp(canvas, card, homography)
    return np.asarray(
        cv2.cvtColor(cv2.resize(canvas, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA), cv2.COLOR_RGBA2RGB)
    )


def outline(homography: Vector) -> Vector | None:
    """The x and the y of a card's corners in the picture, or None if it reaches behind the camera."""
    corners = homography @ np.array([[0, 1, 0, 1], [0, 0, 1, 1], [1, 1, 1, 1]])
    return corners[:2] / corners[2] if corners[2].min() > _NEAREST else None


def stamp(canvas: Picture, card: Card, homography: Vector) -> None:
    """Lay the card over the canvas."""
    corners = outline(homography)
    if corners is None:
        return
    x, y = corners.tolist()
    left, right = max(0, int(min(x)) - 1), min(canvas.shape[1], int(max(x)) + 2)
    top, bottom = max(0, int(min(y)) - 1), min(canvas.shape[0], int(max(y)) + 2)
    if left >= right or top >= bottom:
        return
    # The smallest copy that has a texel for each pixel, since a larger one would shimmer.
    picture = next((level for level in card.levels[::-1] if len(level) >= 0.7 * (max(y) - min(y))), card.levels[0])
    layer = _warp(picture, homography, (left, top, right, bottom), cv2.BORDER_CONSTANT)
    clear = cv2.cvtColor(cv2.bitwise_not(cv2.extractChannel(layer, 3)), cv2.COLOR_GRAY2RGBA)
    behind = canvas[top:bottom, left:right]
    cv2.add(cv2.multiply(behind, clear, scale=1 / 255), layer, dst=behind)


def _warp(picture: Picture, homography: Vector, box: tuple[int, int, int, int], border: int) -> Picture:
    left, top, right, bottom = box
    height, width = picture.shape[:2]
    # OpenCV puts a pixel's centre, not its corner, at whole numbers.
    from_texels = np.array([[1 / width, 0, 0.5 / width], [0, 1 / height, 0.5 / height], [0, 0, 1]])
    to_box = np.array([[1, 0, -left - 0.5], [0, 1, -top - 0.5], [0, 0, 1]])
    size = (right - left, bottom - top)
    return np.asarray(cv2.warpPerspective(picture, to_box @ homography @ from_texels, size, borderMode=border))
