"""Whether poses fit their clip.

Points are matched between frames spread over the clip. Two poses say where a point of the first frame can be in the
second: on an arc from where the turn alone puts it (far away) to the first camera's own position (very near). A
match's distance from that arc is its error. This needs no depth and no scale, and sees a step backwards as well as a
turn the wrong way.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from memtax.core.camera import Lens, Poses, turn_sizes
from memtax.core.protocol import Frame
from memtax.datasets.pose_files import CONVENTIONS, Track
from memtax.datasets.poses import poses_at
from memtax.media.read import lazy_frames

Array = NDArray[np.float64]

_STEPS = 12
_LONGEST_STEP_FRAMES = 48
_LONGEST_STEP_DEG = 20.0
_WIDTH = 320
_POINTS = 400
_FEWEST_MATCHES = 15
_LEAST_FLOW_DEG = 3.0
"""A picture that moves less over the whole clip tells nothing."""
_FITS = 0.35
"""The most error, as a share of the picture's motion, of a convention that is offered as the right one."""
_CLEARLY_WORSE = ((3, 0.1), (10, 0.02))
"""Either is enough: so many times the best convention's error, and at least this share of the picture's motion."""
_WORSE_THAN_STILL = 1.25
"""Poses that stand still have a share of 1, as right ones may when something large moves through a still view."""


@dataclass(frozen=True)
class Misfit:
    flow_deg: float
    """How far the median point moves, summed over the clip."""
    error_deg: float
    """The same for its distance from where the poses allow it."""
    fitting: list[str]
    """The conventions under which the poses fit, the likeliest first."""


@dataclass(frozen=True)
class _Matches:
    frames: tuple[int, int]
    before: Array
    after: Array
    """Unit rays, each in its own camera's axes."""


def misfit(clip: Path, length: int, lens: Lens, track: Track, convention: str) -> Misfit | None:
    """How the clip contradicts the track when that is read in this convention. None if it does not, or cannot tell."""
    steps = list(_match(clip, _frame_pairs(track.matrices, length), lens))
    flow = sum(float(np.median(_angles(step.before, step.after))) for step in steps)
    if flow < _LEAST_FLOW_DEG:
        return None
    errors = {one: _error(steps, track.read_as(one), length) for one in CONVENTIONS}
    error, least = errors[convention], min(errors.values())
    is_worse = any(error > max(times * least, share * flow) for times, share in _CLEARLY_WORSE)
    if is_worse and least < _FITS * flow:
        fitting = [one for one in CONVENTIONS if errors[one] <= 1.01 * least + 1e-6]
        # A turn on the spot fits in two conventions. Paths usually start by looking straight ahead.
        return Misfit(flow, error, sorted(fitting, key=lambda one: -np.trace(track.read_as(one)[0]).round(3)))
    return Misfit(flow, error, []) if error > _WORSE_THAN_STILL * flow else None


def _frame_pairs(matrices: Poses, length: int) -> Iterator[tuple[int, int]]:
    """Spread over the clip, each close enough to share a view. The size of a turn is the same in every convention."""
    marks = np.unique(np.linspace(0, length - 1, _STEPS + 1).round().astype(int)).tolist()
    for first, following in pairwise(marks):
        frames = np.arange(first, min(following, first + _LONGEST_STEP_FRAMES) + 1)
        rotations = _at_frames(matrices, frames, length)[:, :3, :3]
        too_far = np.flatnonzero(turn_sizes(rotations[:1], rotations) > _LONGEST_STEP_DEG)
        yield first, int(frames[max(too_far[0] - 1, 1)] if len(too_far) else frames[-1])


def _at_frames(poses: Poses, frames: ArrayLike, length: int) -> Poses:
    return poses_at(poses, np.asarray(frames, np.float64) * (len(poses) - 1) / (length - 1))


def _match(clip: Path, pairs: Iterable[tuple[int, int]], lens: Lens) -> Iterator[_Matches]:
    pairs = list(pairs)
    wanted = {frame for pair in pairs for frame in pair}
    with closing(lazy_frames(clip)) as frames:
        features = {index: _features(pixels(), lens) for index, pixels in enumerate(frames) if index in wanted}
    matcher = cv2.BFMatcher(cv2.NORM_L2)
    for first, second in pairs:
        (before, described), (after, others) = features[first], features[second]
        if min(len(before), len(after)) >= _FEWEST_MATCHES:
            nearest = matcher.knnMatch(described, others, k=2)
            # Lowe's ratio test drops the points of a repeated pattern.
            sure = [best for best, next_best in nearest if best.distance < 0.7 * next_best.distance]
            if len(sure) >= _FEWEST_MATCHES:
                rows = np.array([(match.queryIdx, match.trainIdx) for match in sure])
                yield _Matches((first, second), before[rows[:, 0]], after[rows[:, 1]])


def _features(frame: Frame, lens: Lens) -> tuple[Array, cv2.typing.MatLike]:
    """The rays of a frame's SIFT points, and their descriptors."""
    scale = _WIDTH / max(frame.shape[:2])
    width, height = max(round(frame.shape[1] * scale), 1), max(round(frame.shape[0] * scale), 1)
    grey = cv2.resize(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), (width, height), interpolation=cv2.INTER_AREA)
    points, descriptors = cv2.SIFT.create(_POINTS, contrastThreshold=0.02).detectAndCompute(grey, np.ones_like(grey))
    pixels = np.array([(point.pt[0] + 0.5, point.pt[1] + 0.5, 1) for point in points]).reshape(-1, 3)
    rays = pixels @ np.linalg.inv(lens.matrix(width, height)).T
    return rays / np.linalg.norm(rays, axis=1, keepdims=True), descriptors


def _error(steps: list[_Matches], poses: Poses, length: int) -> float:
    total = 0.0
    for step in steps:
        first, second = _at_frames(poses, step.frames, length)
        far, seen = step.before @ first[:3, :3].T, step.after @ second[:3, :3].T
        total += float(np.median(_distance_from_arc(seen, far, first[:3, 3] - second[:3, 3])))
    return total


def _distance_from_arc(seen: Array, far: Array, back: Array) -> Array:
    """In degrees. `back` leads from the second camera to the first."""
    if np.linalg.norm(back) < 1e-9:
        return _angles(seen, far)
    near = back / np.linalg.norm(back)
    along = near - far * (far @ near)[:, None]
    along /= np.linalg.norm(along, axis=1, keepdims=True).clip(1e-12)
    parallax = np.arctan2((seen * along).sum(axis=1), (seen * far).sum(axis=1))
    parallax = parallax.clip(0, np.arccos((far @ near).clip(-1, 1)))[:, None]
    return _angles(seen, far * np.cos(parallax) + along * np.sin(parallax))


def _angles(rays: Array, others: Array) -> Array:
    return np.degrees(np.arccos((rays * others).sum(axis=1).clip(-1, 1)))
