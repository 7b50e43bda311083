"""Rotations: fitting them to rays, and comparing them. Angles are in degrees."""

from __future__ import annotations

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

_HYPOTHESES = 24
_DIRECTIONS = 128
_REFINEMENTS = 4
_TRACK_NOISE = math.radians(0.1)


def upper_medians(rows: NDArray[Any]) -> NDArray[Any]:
    """Along the second axis. On a hundred tracks, np.median's checks take longer than this sort."""
    return np.sort(rows, axis=1)[:, rows.shape[1] // 2]


def angles_between(a: Array, b: Array) -> Array:
    """For two rotation matrices, or stacks of them."""
    return np.degrees(2 * np.arcsin((np.linalg.norm(a - b, axis=(-2, -1)) / math.sqrt(8)).clip(max=1)))


def summed_turns(rotations: Array) -> Array:
    """(frames, 2): the turn to the right and upwards since the first, summed in the camera's own axes."""
    return summed_rotation(rotations)[:, 1::-1]


def summed_rotation(rotations: Array) -> Array:
    """(frames, 3): the turn about the x, y and z axes since the first frame, summed in the camera's own axes."""
    steps = [cv2.Rodrigues(step)[0].ravel() for step in rotations[:-1].transpose(0, 2, 1) @ rotations[1:]]
    return np.degrees([np.zeros(3), *steps]).cumsum(axis=0)


def path_errors(measured: Array, commanded: Array) -> Array:
    """The angle between two paths' rotations at each frame. It does not wrap: a lap behind is 360°, and not 0°."""
    summed = np.linalg.norm(summed_rotation(measured) - summed_rotation(commanded), axis=1)
    return np.where(summed > 180, summed, angles_between(measured, commanded))


def spread(values: Array, count: int) -> Array:
    """`count` entries, evenly from the first to the last, by linear interpolation."""
    places = np.linspace(0, len(values) - 1, count)
    columns = [np.interp(places, np.arange(len(values)), column) for column in values.reshape(len(values), -1).T]
    return np.column_stack(columns).reshape(count, *values.shape[1:])


def nearest_rotation(matrix: Array) -> Array:
    """For one matrix or a stack of them. Of a covariance matrix, this is Kabsch's rotation."""
    left, _, right = np.linalg.svd(matrix)
    left[..., 2] *= np.sign(np.linalg.det(left @ right))[..., None]
    return left @ right


def fit_turn(rays: Array, targets: Array, rng: np.random.Generator) -> Array:
    """The rotation that takes rays to targets: the least median error over pairs, then refined on its inliers."""
    pairs = rng.integers(len(rays), size=(_HYPOTHESES, 2))
    candidates = nearest_rotation(targets[pairs].transpose(0, 2, 1) @ rays[pairs])
    cosines = candidates.reshape(-1, 9) @ (targets[:, :, None] * rays[:, None]).reshape(-1, 9).T
    errors = np.sqrt((2 - 2 * cosines).clip(0))
    medians = upper_medians(errors)
    best = medians.argmin()
    inliers = errors[best] <= max(2.5 * medians[best], math.radians(0.05))
    return nearest_rotation(targets[inliers].T @ rays[inliers])


def fit_walk(rays: Array, targets: Array, start: Array) -> tuple[Array, float]:
    """The rotation that takes rays to targets for a camera that also travels, and the median error that is left.

    A turned ray, its target and the direction of travel lie in one plane: this is the essential matrix's constraint.
    Given a direction, the rotation is a small linear problem. So many directions are tried, and the best is refined.
    """
    rotation, directions = start, _hemisphere()
    for reach in (0.2, 0.1, 0.03):
        nudges, errors = _nudges(rays @ rotation.T, targets, directions)
        best = np.log1p((errors / _TRACK_NOISE) ** 2).sum(axis=1).argmin()
        rotation = cv2.Rodrigues(nudges[best])[0] @ rotation
        sideways = np.linalg.svd(directions[best][None])[2][1:]
        directions = directions[best] + reach * _hemisphere()[::5, :2] @ sideways
    return rotation, math.degrees(np.median(errors[best]))


def _hemisphere() -> Array:
    """Evenly spread unit vectors. A direction and its opposite give the same planes."""
    steps = np.arange(_DIRECTIONS)
    depth, angle = 1 - steps / _DIRECTIONS, steps * math.pi * (3 - math.sqrt(5))
    radius = np.sqrt(1 - depth**2)
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle), depth])


def _nudges(turned: Array, targets: Array, directions: Array) -> tuple[Array, Array]:
    """For each direction of travel, the small rotation that best puts the rays in their planes, and their errors."""
    normals = np.cross(directions[:, None], targets)
    normals /= np.linalg.norm(normals, axis=2, keepdims=True).clip(1e-3)
    offsets, slopes = (normals * turned).sum(axis=2), np.cross(turned, normals)
    weights = np.ones_like(offsets)
    for _ in range(_REFINEMENTS):
        weighted = (slopes * weights[..., None]).transpose(0, 2, 1)
        nudges = -np.linalg.solve(weighted @ slopes + 1e-9 * np.eye(3), weighted @ offsets[..., None])
        errors = offsets + (slopes @ nudges)[..., 0]
        weights = 1 / (1 + (errors / (2 * _TRACK_NOISE)) ** 2)
    # Points in front of the camera all slide one way along their planes. A slide the other way is an error too.
    slides = ((turned + np.cross(nudges.transpose(0, 2, 1), turned)) * np.cross(normals, targets)).sum(axis=2)
    backwards = (slides * np.sign(np.median(slides, axis=1, keepdims=True))).clip(max=0)
    return nudges[..., 0], np.hypot(errors, backwards)
