"""What a clip's own motion says about its poses and its lens.

Points are matched between frames spread over the clip. Two poses say where a point of the first frame can be in the
second: on an arc from where the turn alone puts it (far away) to the first camera's own position (very near). A
match's distance from that arc is its error. This needs no depth and no scale, and sees a step backwards as well as a
turn the wrong way. But a step to the side, past things that are near enough, can hide any turn. So the turn is also
measured from the matches alone.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from memtax.core.camera import Lens, Poses, turn_sizes
from memtax.core.protocol import Frame
from memtax.datasets.pose_files import CONVENTIONS, Track
from memtax.datasets.poses import poses_at
from memtax.media.read import Picked, read_frames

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
_LEAST_TURN_DEG = 5.0
_MISSES_THE_TURN = 0.75
"""Of the measured turn. Poses that turn the other way have 2, and poses that do not turn 1."""
_MATCH_NOISE = 0.5 / _WIDTH
"""In widths of the picture."""
_LEAST_FLOW_FOR_A_LENS_DEG = 15.0
"""Over less, the noise of real poses can favour the wrong lens."""
_OTHER_LENS = 1.25
"""A lens is ruled out if it leaves so many times the other's error."""


@dataclass(frozen=True)
class Misfit:
    evidence: str
    fitting: list[str]
    """The conventions under which the poses fit, the likeliest first."""

    def fix(self, track: Track, convention: str, table: str) -> str:
        """The config can set only the part of a convention that the file's format leaves open."""
        if not self.fitting:
            return "No pose_convention fits. Check that these are the poses of this clip, and of no more than it."
        for fitting in self.fitting:
            if track.convention(fitting) == fitting:
                return f'Set pose_convention = "{fitting}" under [{table}], which fits.'
        return (
            f"Its format says {convention}, but {self.fitting[0]} fits. Write the file again, or save its "
            f'matrices with numpy.save and set pose_convention = "{self.fitting[0]}".'
        )


@dataclass(frozen=True)
class _Step:
    """Two frames, and the points that both show, in shares of the width and the height."""

    rows: Array
    """Their places among the poses."""
    before: Array
    after: Array

    def rays(self, lens: Lens) -> tuple[Array, Array]:
        """Of length 1, each in its own camera's axes."""
        return _rays(self.before, lens), _rays(self.after, lens)


class ClipMotion:
    def __init__(self, clip: Path, frames: range, track: Track, rows: Array) -> None:
        """`rows` has each frame's place among the track's poses. This decodes the clip."""
        self._track = track
        self._steps = list(_match(clip, frames, rows, list(_pairs(poses_at(track.matrices, rows)))))

    def misfit(self, lens: Lens, convention: str) -> Misfit | None:
        """How the clip contradicts the poses in this convention. None if it does not, or cannot tell."""
        flow = self._flow(lens)
        if flow < _LEAST_FLOW_DEG:
            return None
        errors = {name: self._error(lens, name) for name in CONVENTIONS}
        fitting = {name: error for name, error in errors.items() if error < _FITS * flow}
        if misfit := self._misfit_of_the_turn(lens, convention, fitting):
            return misfit
        error, least = errors[convention], min(errors.values())
        evidence = f"its picture moves by {flow:.0f}°, and they miss that by {error:.0f}°"
        is_worse = any(error > max(times * least, share * flow) for times, share in _CLEARLY_WORSE)
        if is_worse and least < _FITS * flow:
            return Misfit(evidence, self._best_of(errors))
        return Misfit(evidence, []) if error > _WORSE_THAN_STILL * flow else None

    def likelier(self, first: Lens, second: Lens, convention: str) -> Lens | None:
        """The lens through which the poses fit clearly better, if either."""
        if self._flow(first) < _LEAST_FLOW_FOR_A_LENS_DEG:
            return None
        shares = {lens: self._error(lens, convention) / self._flow(lens) for lens in (first, second)}
        better, worse = sorted(shares, key=shares.__getitem__)
        return better if shares[better] < _FITS and shares[worse] > _OTHER_LENS * shares[better] else None

    def _misfit_of_the_turn(self, lens: Lens, convention: str, errors: dict[str, float]) -> Misfit | None:
        """`errors` are of the conventions that could take this one's place."""
        turns = np.array([_measured_turn(step, lens) for step in self._steps])
        turn = turn_sizes(np.eye(3), turns).sum()
        misses = {name: turn_sizes(turns, self._turns(name)).sum() for name in CONVENTIONS}
        better = {name: error for name, error in errors.items() if 3 * misses[name] < misses[convention]}
        if turn < _LEAST_TURN_DEG or misses[convention] < _MISSES_THE_TURN * turn or not better:
            return None
        evidence = f"its camera turns by {turn:.0f}°, and they miss that by {misses[convention]:.0f}°"
        return Misfit(evidence, self._best_of(better))

    def _best_of(self, errors: dict[str, float]) -> list[str]:
        best = [name for name, error in errors.items() if error <= 1.01 * min(errors.values()) + 1e-6]
        # A turn on the spot fits in two conventions. Paths usually start by looking straight ahead.
        return sorted(best, key=lambda name: -np.trace(self._track.read_as(name)[0]).round(3))

    def _flow(self, lens: Lens) -> float:
        """How far the median point moves, in degrees, summed over the clip."""
        return sum(float(np.median(_angles(*step.rays(lens)))) for step in self._steps)

    def _error(self, lens: Lens, convention: str) -> float:
        """How far the median point is from where the poses allow it, in degrees, summed over the clip."""
        total = 0.0
        for step, (first, second) in zip(self._steps, self._poses(convention), strict=True):
            before, after = step.rays(lens)
            far, seen = before @ first[:3, :3].T, after @ second[:3, :3].T
            total += float(np.median(_distance_from_arc(seen, far, first[:3, 3] - second[:3, 3])))
        return total

    def _turns(self, convention: str) -> Array:
        """For each step, the rotation that takes a direction from the first camera's axes to the second's."""
        rotations = self._poses(convention)[..., :3, :3]
        return rotations[:, 1].transpose(0, 2, 1) @ rotations[:, 0]

    def _poses(self, convention: str) -> Poses:
        """Shaped (steps, 2, 4, 4)."""
        rows = np.concatenate([step.rows for step in self._steps])
        return poses_at(self._track.read_as(convention), rows).reshape(-1, 2, 4, 4)


def _pairs(matrices: Poses) -> Iterator[tuple[int, int]]:
    """Spread over the frames, each close enough to share a view. The size of a turn is the same in every convention."""
    marks = np.unique(np.linspace(0, len(matrices) - 1, _STEPS + 1).round().astype(int)).tolist()
    for first, following in pairwise(marks):
        frames = np.arange(first, min(following, first + _LONGEST_STEP_FRAMES) + 1)
        too_far = np.flatnonzero(turn_sizes(matrices[first], matrices[frames]) > _LONGEST_STEP_DEG)
        yield first, int(frames[max(too_far[0] - 1, 1)] if len(too_far) else frames[-1])


def _match(clip: Path, frames: range, rows: Array, pairs: list[tuple[int, int]]) -> Iterator[_Step]:
    """`pairs` are places in `frames` and in `rows`."""
    wanted = sorted({place for pair in pairs for place in pair})
    pictures = read_frames(Picked(clip, tuple(frames[place] for place in wanted)))
    features = dict(zip(wanted, map(_features, pictures), strict=True))
    matcher = cv2.BFMatcher(cv2.NORM_L2)
    for first, second in pairs:
        (before, descriptors_before), (after, descriptors_after) = features[first], features[second]
        if min(len(before), len(after)) >= _FEWEST_MATCHES:
            nearest = matcher.knnMatch(descriptors_before, descriptors_after, k=2)
            # Lowe's ratio test drops the points of a repeated pattern.
            sure = [best for best, next_best in nearest if best.distance < 0.7 * next_best.distance]
            if len(sure) >= _FEWEST_MATCHES:
                points = np.array([(match.queryIdx, match.trainIdx) for match in sure])
                yield _Step(rows[[first, second]], before[points[:, 0]], after[points[:, 1]])


def _features(frame: Frame) -> tuple[Array, cv2.typing.MatLike]:
    """A frame's SIFT points, and their descriptors."""
    scale = _WIDTH / max(frame.shape[:2])
    width, height = max(round(frame.shape[1] * scale), 1), max(round(frame.shape[0] * scale), 1)
    grey = cv2.resize(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), (width, height), interpolation=cv2.INTER_AREA)
    points, descriptors = cv2.SIFT.create(_POINTS, contrastThreshold=0.02).detectAndCompute(grey, np.ones_like(grey))
    return (np.array([point.pt for point in points]).reshape(-1, 2) + 0.5) / (width, height), descriptors


def _rays(points: Array, lens: Lens) -> Array:
    rays = np.c_[points, np.ones(len(points))] @ np.linalg.inv(lens.matrix(1, 1)).T
    return rays / np.linalg.norm(rays, axis=1, keepdims=True)


def _measured_turn(step: _Step, lens: Lens) -> Array:
    """By the essential matrix. Of its two rotations, one is half a turn from the truth."""
    before, after = (rays[:, :2] / rays[:, 2:] for rays in step.rays(lens))
    noise = _MATCH_NOISE / lens.matrix(1, 1)[0, 0]
    essential, _ = cv2.findEssentialMat(before, after, np.eye(3), cv2.USAC_ACCURATE, 0.999, noise)
    if essential is None:
        return np.eye(3)
    rotations = cv2.decomposeEssentialMat(essential[:3])[:2]
    return np.asarray(max(rotations, key=np.trace), np.float64)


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
