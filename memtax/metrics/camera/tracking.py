"""A video's own rotation, from Lucas-Kanade tracks and a robust fit of a pure rotation to their rays."""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from memtax.core.camera import Lens
from memtax.core.protocol import Frame

Array = NDArray[np.float64]
Grey = NDArray[np.uint8]
Points = NDArray[np.float32]

_SIZE = (320, 176)
_GRID = (4, 6)
_CORNERS_PER_CELL = 4
_FAINTEST_CORNER = 1e-5
_FEWEST_TRACKS = 10
_KEYFRAME_FLOW = 8.0  # Degrees. By then a strip of the picture is new, and has no tracks.
_PATCH = 13
_LEAST_CORRELATION = 0.7
_ROUND_TRIP_PIXELS = 1.0
_HYPOTHESES = 24
_FLOW_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.02)


@dataclass(frozen=True)
class Motion:
    """What the tracks show. Angles are in degrees."""

    turns: Array
    """(frames, 2): the turn to the right and the turn upwards since frame 0, summed in the camera's own axes."""
    lost: NDArray[np.bool_]
    """The frames that could not be tracked from the one before. They add no turn."""
    flow: float
    """How far the median track moved, summed from keyframe to keyframe."""
    unexplained: float
    """The same for what the rotation leaves over, which is mostly parallax."""


def right_and_up(rotation: Array) -> Array:
    about_x, about_y, _ = np.degrees(cv2.Rodrigues(rotation)[0]).ravel()
    return np.array([about_y, about_x])


class Tracker:
    """Takes frames in order. Each is fitted against a keyframe, so noise adds up with the turn and not with time."""

    def __init__(self, lens: Lens) -> None:
        self._matrix = lens.matrix(*_SIZE)
        self._rng = np.random.default_rng(0)
        self._turns: list[Array] = []
        self._lost: list[bool] = []
        self._velocity = np.zeros(2, np.float32)
        self._totals = np.zeros(2)
        self._span_totals = np.zeros(2)

    def add(self, frame: Frame) -> None:
        picture = _detail(frame)
        turn = self._follow(picture) if self._turns else np.zeros(2)
        self._lost.append(turn is None)
        self._turns.append(self._turns[-1] if turn is None else turn)
        self._picture = picture
        if turn is None or len(self._turns) == 1 or self._worn_out():
            self._start_keyframe()

    def motion(self) -> Motion:
        flow, unexplained = (self._totals + self._span_totals).tolist()
        return Motion(np.array(self._turns), np.array(self._lost), flow, unexplained)

    def _worn_out(self) -> bool:
        enough = max(0.6 * self._key_tracks, min(self._key_tracks, 2 * _FEWEST_TRACKS))
        return len(self._points) < enough or self._span_totals[0] > _KEYFRAME_FLOW

    def _start_keyframe(self) -> None:
        self._points = _corners(self._picture)
        self._key_rays = self._rays(self._points)
        self._key_frame, self._key_tracks = len(self._turns) - 1, len(self._points)
        self._totals += self._span_totals
        self._span_totals = np.zeros(2)

    def _follow(self, picture: Grey) -> Array | None:
        if len(self._points) < _FEWEST_TRACKS:
            return None
        # The camera most likely goes on as it was. Failing that, search widely from a standstill.
        ahead, kept = _track(self._picture, picture, self._points, self._velocity, levels=1)
        if kept.mean() < 0.6:
            attempts = (ahead, kept), _track(self._picture, picture, self._points, np.zeros(2, np.float32), levels=3)
            ahead, kept = max(attempts, key=lambda attempt: attempt[1].sum())
        # Across a cut, a few tracks pass by chance.
        if kept.sum() < max(_FEWEST_TRACKS, 0.25 * len(kept)):
            return None
        self._velocity = np.median((ahead - self._points)[kept], axis=0)
        self._points, self._key_rays = ahead[kept], self._key_rays[kept]
        rays = self._rays(self._points)
        rotation = _fit_rotation(rays, self._key_rays, self._rng)
        gaps = np.linalg.norm(np.stack([rays, rays @ rotation.T]) - self._key_rays, axis=2)
        self._span_totals = np.degrees(np.median(gaps, axis=1))
        return self._turns[self._key_frame] + right_and_up(rotation)

    def _rays(self, points: Points) -> Array:
        rays = np.ones((len(points), 3))
        rays[:, :2] = (points + 0.5 - self._matrix[:2, 2]) / self._matrix.diagonal()[:2]
        return rays / np.linalg.norm(rays, axis=1, keepdims=True)


def _detail(frame: Frame) -> Grey:
    """The frame, small and grey, less its local brightness: the tracker would read a change of exposure as motion."""
    grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
    small = cv2.resize(grey, _SIZE, interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.addWeighted(small, 1, cv2.blur(small, (101, 101)), -1, 128))


def _track(before: Grey, after: Grey, points: Points, guess: Points, levels: int) -> tuple[Points, NDArray[np.bool_]]:
    """Where the points go, and which of them stay in the picture and can be tracked back to where they were."""
    ahead, found = _flow(before, after, points, guess, levels)
    back, returned = _flow(after, before, ahead, -guess, levels)
    kept = found & returned & _inside(ahead) & (np.hypot(*(back - points).T) < _ROUND_TRIP_PIXELS)
    # Between unrelated pictures the tracker still settles somewhere, and often finds its way back.
    kept[kept] = (_patches(before, points[kept]) * _patches(after, ahead[kept])).sum(axis=1) > _LEAST_CORRELATION
    return ahead, kept


def _flow(before: Grey, after: Grey, points: Points, guess: Points, levels: int) -> tuple[Points, NDArray[np.bool_]]:
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        before, after, points, points + guess,
        winSize=(15, 15), maxLevel=levels, criteria=_FLOW_STOP, flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )  # fmt: skip
    return np.asarray(moved, np.float32), np.asarray(found, bool).ravel()


def _inside(points: Points) -> NDArray[np.bool_]:
    return np.asarray(((points >= _PATCH // 2) & (points < np.subtract(_SIZE, _PATCH // 2 + 1))).all(axis=1))


def _patches(picture: Grey, points: Points) -> NDArray[np.float32]:
    """The pixels round each point, with zero mean and unit length, so that a dot product is their correlation."""
    left, top = points.round().astype(int).T - _PATCH // 2
    patches = sliding_window_view(picture, (_PATCH, _PATCH))[top, left].reshape(-1, _PATCH**2).astype(np.float32)
    patches -= patches.mean(axis=1, keepdims=True)
    return patches / np.linalg.norm(patches, axis=1, keepdims=True).clip(1)


def _corners(picture: Grey) -> Points:
    """The best few corners in each cell of a grid, so that one busy object cannot outvote the background."""
    everywhere = np.ones_like(picture)
    corners, strengths = cv2.goodFeaturesToTrackWithQuality(picture, 1000, 0.001, 8, everywhere, blockSize=5)
    if corners is None:
        return np.empty((0, 2), np.float32)
    points = np.asarray(corners, np.float32).reshape(-1, 2)[np.ravel(strengths) > _FAINTEST_CORNER]
    points = points[_inside(points)]
    column, row = (points * _GRID[::-1] // _SIZE).T
    cells = row * _GRID[1] + column
    rank = np.tril(cells[:, None] == cells).sum(axis=1)
    return points[rank <= _CORNERS_PER_CELL]


def _fit_rotation(rays: Array, targets: Array, rng: np.random.Generator) -> Array:
    """The rotation that takes rays to targets: the least median error over pairs, then refined on its inliers."""
    pairs = rng.integers(len(rays), size=(_HYPOTHESES, 2))
    candidates = _align(targets[pairs].transpose(0, 2, 1) @ rays[pairs])
    errors = np.linalg.norm(rays @ candidates.transpose(0, 2, 1) - targets, axis=2)
    medians = np.median(errors, axis=1)
    best = medians.argmin()
    inliers = errors[best] <= max(2.5 * medians[best], math.radians(0.05))
    return _align(targets[inliers].T @ rays[inliers])


def _align(covariance: Array) -> Array:
    """Kabsch's rotation, for one covariance matrix or a stack of them."""
    left, _, right = np.linalg.svd(covariance)
    left[..., 2] *= np.sign(np.linalg.det(left @ right))[..., None]
    return left @ right
