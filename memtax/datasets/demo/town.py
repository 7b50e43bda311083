"""The demo's world: a town square, laid out anew for each of three seasons."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from memtax.datasets.demo import textures
from memtax.datasets.demo.render import Card, Picture, Vector, World, compass, stamp
from memtax.datasets.demo.textures import GROUND_RADIUS, SKY_REACH, Season, Sketch

SEASONS = {
    "summer": Season(
        zenith=(44, 112, 208), horizon=(190, 222, 244), cloud=(255, 255, 255), lawn=(108, 156, 72),
        paving=(208, 192, 168), leaves=(92, 156, 66), roof=(188, 92, 64), light=(1.03, 1.01, 0.97), lamps=0.0,
    ),
    "autumn": Season(
        zenith=(66, 74, 150), horizon=(255, 190, 124), cloud=(252, 176, 156), lawn=(140, 136, 68),
        paving=(190, 168, 152), leaves=(232, 132, 48), roof=(140, 76, 68), light=(1.0, 0.86, 0.78), lamps=0.55,
    ),
    "winter": Season(
        zenith=(92, 136, 192), horizon=(220, 228, 240), cloud=(248, 248, 252), lawn=(244, 246, 250),
        paving=(186, 192, 204), leaves=(206, 224, 232), roof=(240, 244, 252), light=(0.94, 0.97, 1.02), lamps=0.3,
    ),
}  # fmt: skip

_PAINTS = (
    (236, 196, 110), (214, 112, 88), (126, 172, 196), (238, 226, 204), (146, 182, 146), (226, 158, 146), (96, 124, 164),
)  # fmt: skip
_UP = np.array([0.0, 0.0, 1.0])
_SUN = 215.0
_SKY_HEIGHT = 500.0


@cache
def build_town(name: str) -> World:
    """The square is clear for 10 m around the origin."""
    season, rng = SEASONS[name], np.random.default_rng(list(name.encode()))
    solids = []
    for count, radius, floors in ((20, 25.0, (2, 2)), (18, 37.0, (2, 4))):
        for index in range(count):
            bearing = (index + rng.uniform(-0.08, 0.08)) * 360 / count
            foot = compass(bearing) * (radius + rng.uniform(-1.5, 1.5))
            eaves = 2.2 * rng.integers(floors[0], floors[1] + 1) + 0.2
            solids.append(_house(foot, bearing + rng.uniform(-32, 32), eaves, season, rng))
    for count, radius, height in ((13, 17.0, 3.6), (44, 50.0, 9.0)):
        kinds = [textures.tree(height * scale, season, rng) for scale in (0.85, 1, 1.15)]
        pictures = [kind.picture(season.light, rng) for kind in kinds]
        for index in range(count):
            bearing, kind = (index + rng.uniform(-0.3, 0.3)) * 360 / count, rng.integers(len(kinds))
            foot = compass(bearing) * radius * rng.uniform(0.88, 1.12)
            solids.append([_upright(kinds[kind], pictures[kind], foot, bearing)])
    sky = _level(textures.sky(season, rng), _SKY_HEIGHT * SKY_REACH, _SKY_HEIGHT)
    return World(sky, _level(textures.ground(season, _shadows(solids), rng), GROUND_RADIUS, 0), solids)


def with_subject(world: World, subject: Sketch, north: float, east: float, heading: float) -> World:
    """The world with one more solid, its last, which faces a camera that has this heading."""
    foot = np.array([north, east, 0])
    card = _upright(subject, subject.picture((1, 1, 1), np.random.default_rng(0)), foot, heading)
    blot = np.zeros((64, 64, 4), np.uint8)
    blot[..., 3] = cv2.GaussianBlur(cv2.circle(np.zeros((64, 64), np.uint8), (32, 32), 22, (120,), -1), (0, 0), 4)
    across, towards = card.across, -compass(heading) * subject.width
    shadow = Card(blot, foot - (across + towards) / 2, across, towards)
    return replace(world, solids=[*world.solids, [shadow, card]])


def _house(foot: Vector, heading: float, eaves: float, season: Season, rng: Generator) -> list[Card]:
    """The front, the two sides and the roof. No camera gets behind a house."""
    width, depth, gable = rng.uniform(4.4, 5.8), 4.5, rng.uniform(1.6, 2.5)
    paint = _PAINTS[rng.integers(len(_PAINTS))]
    right, back = compass(heading + 90), compass(heading)
    front = textures.wall(width, eaves, gable, paint, season, rng)
    cards = [_upright(front, front.picture(_light(season, heading), rng), foot, heading)]
    side = textures.wall(depth, eaves, 0, paint, season, rng)
    roof = textures.roof(depth, float(np.hypot(width / 2, gable)), season, rng)
    # Only the side that is turned towards the square can show.
    sign = -1 if right @ foot > 0 else 1
    facing, middle = heading - 90 * sign, foot + back * depth / 2
    light = _light(season, facing) * 0.85
    cards.append(_upright(side, side.picture(light, rng), middle + sign * right * width / 2, facing))
    ridge = compass(facing + 90) * depth
    slope = (sign * right * width / 2 - _UP * gable) * 1.06
    cards.append(Card(roof.picture(light, rng), middle + _UP * (eaves + gable) - ridge / 2, ridge, slope))
    return cards


def _light(season: Season, heading: float) -> Vector:
    return np.array(season.light) * (0.93 - 0.09 * compass(heading) @ compass(_SUN))


def _upright(sketch: Sketch, picture: Picture, foot: Vector, heading: float) -> Card:
    across = compass(heading + 90) * sketch.width
    return Card(picture, foot - across / 2 + _UP * sketch.height, across, -_UP * sketch.height)


def _level(picture: Picture, radius: float, height: float) -> Card:
    """A level square about the origin, with north at the top of its picture."""
    return Card(picture, np.array([radius, -radius, height]), compass(90) * 2 * radius, compass(180) * 2 * radius)


def _shadows(solids: list[list[Card]]) -> Picture:
    """How much of the sun is hidden, in the ground picture's frame."""
    size = 512
    canvas = np.zeros((size, size, 4), np.uint8)
    north, east, _ = -1.1 * compass(_SUN)
    to_pixels = np.array([[0, 1, east], [-1, 0, -north], [0, 0, 0]]) * size / (2 * GROUND_RADIUS)
    for solid in solids:
        for card in solid:
            homography = card.project(to_pixels, np.array([GROUND_RADIUS, -GROUND_RADIUS, 0]))
            homography[2, 2] = 1
            stamp(canvas, card, homography)
    return np.ascontiguousarray(canvas[..., 3])
