"""A video's own rotation, from Lucas-Kanade tracks and a robust fit to their rays."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from memtax.core.camera import Lens
from memtax.core.protocol import Frame
from memtax.metrics.camera.rotations import Array, fit_turn, fit_walk, summed_turns, upper_medians

Grey = NDArray[np.uint8]
Points = NDArray[np.float32]

STILL_FLOW = 1.5
"""Tracks move fewer degrees than this in a still video that flickers."""
TRACKING_SIZE = (320, 176)
MOST_LOST = 0.25
"""With a larger share of lost frames, what a camera did is not known."""

_HALVED_FIRST = 1920
"""From this width, stretching a frame to a power of two times the tracking size would be slow."""
_GRID = (4, 6)
_CORNERS_PER_CELL = 4
_DENSE_CORNERS_PER_CELL = 16
_FAINTEST_CORNER = 1e-5
_FEWEST_TRACKS = 10
_KEYFRAME_FLOW = 8.0  # Degrees. By then a strip of the picture is new, and has no tracks.
_KEYFRAME_PARALLAX = 0.7  # Degrees. With more, near things hide too much of what lies behind them.
_PATCH = 13
_PATCH_PLACES = ((np.indices((_PATCH, _PATCH)).T - _PATCH // 2) @ [1, TRACKING_SIZE[0]]).ravel()
"""Where a patch's pixels are in the flattened picture, from its centre."""
_LEAST_CORRELATION = 0.7
_ROUND_TRIP_PIXELS = 1.0
_LEAST_PARALLAX = 0.1
_WALK_FITS = 0.25  # Travel is believed if it leaves less than this share of what a turn on the spot leaves.
_MOST_UNEXPLAINED = 0.35
_FLOW_GRID = (6, 10)
_FLOW_PLACES = ((np.indices(_FLOW_GRID).reshape(2, -1).T + 0.5) / _FLOW_GRID)[:, ::-1] * TRACKING_SIZE
_FLOW_TRACKS = 7
"""The flow at a place is the median of this many nearest tracks."""
_FLOW_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.02)


@dataclass(frozen=True)
class Motion:
    """What the tracks show. Angles are in degrees."""

    rotations: Array
    """(frames, 3, 3), from each camera to frame 0's."""
    lost: NDArray[np.bool_]
    """The frames that could not be tracked from the one before. They add no turn."""
    moved: float
    """How far the median track moved, summed from keyframe to keyframe."""
    unexplained: float
    """The part of `moved` that the fitted motion does not explain."""
    featureless: int
    """How many of the lost frames follow one with too few corners."""
    flow: NDArray[np.float32]
    """(frames, rows, columns, 2), if it was asked for: how far each part of the picture has moved since the frame
    before, in widths and heights. It is 0 where a frame is lost."""

    @cached_property
    def turns(self) -> Array:
        return summed_turns(self.rotations)

    @property
    def untracked(self) -> str:
        return f"{self.lost.sum()} of {len(self.lost)} frames could not be tracked"

    @property
    def obstacle(self) -> str | None:
        """Why no turn can be given, if so."""
        if len(self.lost) == 1:
            return "One frame shows no motion."
        if self.lost.sum() > MOST_LOST * (len(self.lost) - 1):
            if 2 * self.featureless > self.lost.sum():
                return f"Too little texture: {self.untracked}."
            return f"The picture changes too much from frame to frame: {self.untracked}."
        if self.unexplained > max(STILL_FLOW, _MOST_UNEXPLAINED * self.moved):
            share = self.unexplained / self.moved
            return f"Too much translation or change in the scene: a turn leaves {share:.0%} of the motion unexplained."
        return None


class _Fit(NamedTuple):
    """A turn on the spot from the keyframe, how far the median track moved, and what the turn leaves of that."""

    rotation: Array
    flow: float
    parallax: float


class Tracker:
    """Takes frames in order. Each is fitted against a keyframe, so noise adds up with the turn and not with time.

    `walks` allows for travel. That needs the true lens: through a wrong one, a turn looks like travel too.
    The flow is measured for the first `flow_frames` frames.
    """

    def __init__(self, lens: Lens, *, walks: bool, flow_frames: int) -> None:
        self._matrix, self._walks = lens.matrix(*TRACKING_SIZE), walks
        self._rng = np.random.default_rng(0)
        self._rotations: list[Array] = []
        self._lost: list[bool] = []
        self._velocity = np.zeros(2, np.float32)
        self._moved = self._unexplained = 0.0
        self._featureless = 0
        self._flow = np.zeros((flow_frames, *_FLOW_GRID, 2), np.float32)
        self._span: list[_Fit] = []
        """The frames since the keyframe."""

    def add(self, frame: Frame) -> None:
        picture = _detail(frame)
        if not self._lost:
            self._lost.append(False)
            self._rotations.append(np.eye(3))
        elif self._follow(picture):
            self._lost.append(False)
            if self._needs_a_keyframe():
                self._end_span()
        else:
            self._lost.append(True)
            self._end_span()
            self._rotations.append(self._rotations[-1])
        if not self._span:
            self._picture = picture
            self._key_picture, self._points = picture, _corners(picture, _CORNERS_PER_CELL)
            self._key_points, self._key_tracks = self._points, len(self._points)

    def motion(self) -> Motion:
        """Call it after the last frame."""
        self._end_span()
        rotations, lost = np.array(self._rotations), np.array(self._lost)
        return Motion(rotations, lost, self._moved, self._unexplained, self._featureless, self._flow)

    def _needs_a_keyframe(self) -> bool:
        last = self._span[-1]
        if self._walks and last.parallax > _KEYFRAME_PARALLAX:
            return True
        enough = max(0.6 * self._key_tracks, min(self._key_tracks, 2 * _FEWEST_TRACKS))
        return len(self._points) < enough or last.flow > _KEYFRAME_FLOW

    def _end_span(self) -> None:
        """Travel shows best over the whole span, so it is fitted once. Each frame takes a share by its parallax."""
        if not self._span:
            return
        last, key = self._span[-1], self._rotations[-1]
        correction: Any = np.zeros(3)
        unexplained = last.parallax
        if self._walks and last.parallax > _LEAST_PARALLAX:
            points, key_points = self._dense_tracks()
            rotation, error = fit_walk(self._rays(points), self._rays(key_points), last.rotation)
            if error < _WALK_FITS * last.parallax:
                correction, unexplained = cv2.Rodrigues(rotation @ last.rotation.T)[0].ravel(), error
        for fit in self._span:
            share = min(fit.parallax / last.parallax, 1) if last.parallax else 0
            self._rotations.append(key @ cv2.Rodrigues(share * correction)[0] @ fit.rotation)
        self._moved += last.flow
        self._unexplained += unexplained
        self._span = []

    def _dense_tracks(self) -> tuple[Points, Points]:
        """Points of the span's last frame, and the same in its keyframe. Telling travel from a turn takes many.

        They are followed in one step, once a homography has undone most of the change in scale that misleads the flow.
        """
        plane, _ = cv2.findHomography(self._key_points, self._points, cv2.LMEDS)
        if plane is None:
            return self._points, self._key_points
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        undone: Any = cv2.warpPerspective(
            self._picture, plane, TRACKING_SIZE, flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        corners = _corners(self._key_picture, _DENSE_CORNERS_PER_CELL, apart=5)
        rough, kept = _track(self._key_picture, undone, corners, np.zeros(2, np.float32), levels=3)
        # A wide window may span two depths, and then follows neither. A narrow one must agree with it.
        ahead, _ = _flow(self._key_picture, undone, corners, rough - corners, levels=0, window=7)
        kept &= np.hypot(*(ahead - rough).T) < 0.5
        points = np.asarray(cv2.perspectiveTransform(ahead[None], plane)[0], np.float32)
        kept &= _inside(points)
        return (points[kept], corners[kept]) if kept.sum() > len(self._points) else (self._points, self._key_points)

    def _follow(self, picture: Grey) -> bool:
        if len(self._points) < _FEWEST_TRACKS:
            self._featureless += 1
            return False
        attempts = []
        for guess, levels in self._guesses(picture):
            attempts.append(_track(self._picture, picture, self._points, guess, levels))
            if attempts[-1][1].mean() >= 0.6:
                break
        ahead, kept = max(attempts, key=lambda attempt: attempt[1].sum())
        # Across a cut, a few tracks pass by chance.
        if kept.sum() < max(_FEWEST_TRACKS, 0.25 * len(kept)):
            return False
        steps = (ahead - self._points)[kept]
        self._velocity = upper_medians(steps.T)
        if len(self._lost) < len(self._flow):
            self._flow[len(self._lost)] = _flow_grid(self._points[kept], steps)
        self._picture, self._points, self._key_points = picture, ahead[kept], self._key_points[kept]
        rays, key_rays = self._rays(self._points), self._rays(self._key_points)
        rotation = fit_turn(rays, key_rays, self._rng)
        gaps = np.linalg.norm(np.stack([rays, rays @ rotation.T]) - key_rays, axis=2)
        self._span.append(_Fit(rotation, *np.degrees(upper_medians(gaps)).tolist()))
        return True

    def _guesses(self, picture: Grey) -> Iterator[tuple[Points, int]]:
        """Where to look for the points, the likeliest first, each with how many levels of the pyramid to search."""
        yield self._velocity, 1
        yield np.zeros(2, np.float32), 3
        # A fast turn that has just begun, or has just reversed.
        shift, _ = cv2.phaseCorrelate(self._picture.astype(np.float32), picture.astype(np.float32))
        yield np.array(shift, np.float32), 1

    def _rays(self, points: Points) -> Array:
        rays = np.ones((len(points), 3))
        rays[:, :2] = (points + 0.5 - self._matrix[:2, 2]) / self._matrix.diagonal()[:2]
        return rays / np.linalg.norm(rays, axis=1, keepdims=True)


def small_grey(frame: Frame) -> Grey:
    """The frame at the tracking size. Halving it again and again averages as well as INTER_AREA, and is faster."""
    grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
    while grey.shape[1] >= _HALVED_FIRST:
        half = math.ceil(grey.shape[1] / 2), math.ceil(grey.shape[0] / 2)
        grey = cv2.resize(grey, half, interpolation=cv2.INTER_AREA)
    doublings = max(0, round(math.log2(grey.shape[1] / TRACKING_SIZE[0])))
    for power in range(doublings, -1, -1):
        grey = cv2.resize(grey, (TRACKING_SIZE[0] * 2**power, TRACKING_SIZE[1] * 2**power))
    return np.asarray(grey, np.uint8)


def _detail(frame: Frame) -> Grey:
    """The small grey frame less its local brightness, since the tracker would read a change of exposure as motion."""
    small = small_grey(frame)
    return np.asarray(cv2.addWeighted(small, 1, cv2.blur(small, (101, 101)), -1, 128))


def _track(before: Grey, after: Grey, points: Points, guess: Points, levels: int) -> tuple[Points, NDArray[np.bool_]]:
    """Where the points go, and which of them stay in the picture and can be tracked back to where they were."""
    ahead, found = _flow(before, after, points, guess, levels)
    back, returned = _flow(after, before, ahead, -guess, levels)
    kept = found & returned & _inside(ahead) & (np.hypot(*(back - points).T) < _ROUND_TRIP_PIXELS)
    # Between unrelated pictures the tracker still settles somewhere, and often finds its way back.
    a, b = _patches(before, points[kept]), _patches(after, ahead[kept])
    ab, aa, bb = (np.einsum("ij,ij->i", x, y) for x, y in ((a, b), (a, a), (b, b)))
    kept[kept] = ab > _LEAST_CORRELATION * np.sqrt(aa.clip(1) * bb.clip(1))
    return ahead, kept


def _flow(
    before: Grey, after: Grey, points: Points, guess: Points, levels: int, window: int = 15
) -> tuple[Points, NDArray[np.bool_]]:
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        before, after, points, points + guess,
        winSize=(window, window), maxLevel=levels, criteria=_FLOW_STOP, flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )  # fmt: skip
    return np.asarray(moved, np.float32), np.asarray(found, bool).ravel()


def _flow_grid(points: Points, steps: Points) -> NDArray[np.float64]:
    across, down = _FLOW_PLACES[:, :1] - points[:, 0], _FLOW_PLACES[:, 1:] - points[:, 1]
    nearest = (across**2 + down**2).argpartition(_FLOW_TRACKS, axis=1)[:, :_FLOW_TRACKS]
    return upper_medians(steps[nearest]).reshape(*_FLOW_GRID, 2) / TRACKING_SIZE


def _inside(points: Points) -> NDArray[np.bool_]:
    (x, y), margin = points.T, _PATCH // 2
    return (np.minimum(x, y) >= margin) & (x < TRACKING_SIZE[0] - margin - 1) & (y < TRACKING_SIZE[1] - margin - 1)


def _patches(picture: Grey, points: Points) -> NDArray[np.float32]:
    """The pixels round each point, less their mean."""
    centres = points.round().astype(int) @ [1, TRACKING_SIZE[0]]
    patches = picture.take(centres[:, None] + _PATCH_PLACES).astype(np.float32)
    return patches - patches.mean(axis=1, keepdims=True)


def _corners(picture: Grey, per_cell: int, apart: int = 8) -> Points:
    """The best few corners in each cell of a grid, so that one busy object cannot outvote the background."""
    everywhere = np.ones_like(picture)
    corners, strengths = cv2.goodFeaturesToTrackWithQuality(picture, 1000, 0.001, apart, everywhere, blockSize=5)
    if corners is None:
        return np.empty((0, 2), np.float32)
    points = np.asarray(corners, np.float32).reshape(-1, 2)[np.ravel(strengths) > _FAINTEST_CORNER]
    points = points[_inside(points)]
    column, row = (points * _GRID[::-1] // TRACKING_SIZE).T
    cells = row * _GRID[1] + column
    # The corners come strongest first, so this is each one's rank within its cell.
    rank = np.tril(cells[:, None] == cells).sum(axis=1)
    return points[rank <= per_cell]
