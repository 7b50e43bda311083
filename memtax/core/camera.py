"""Camera poses and lenses.

Everywhere past the dataset readers, a pose is a 4×4 camera-to-world matrix in OpenCV axes (x right, y down,
z forward) and metres. Positive yaw turns right. Pixel (0, 0) covers the square from (0, 0) to (1, 1).
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Poses = NDArray[np.float64]
"""Shaped (frames, 4, 4)."""


@dataclass(frozen=True)
class Lens:
    """A centred pinhole camera, as fields of view in degrees. Stretching the image changes neither."""

    hfov: float
    vfov: float

    @classmethod
    def square_pixels(cls, hfov: float, width: float, height: float) -> Lens:
        return cls(hfov, math.degrees(2 * math.atan(math.tan(math.radians(hfov) / 2) * height / width)))

    def __str__(self) -> str:
        return f"{self.hfov:.1f}° × {self.vfov:.1f}°"

    @property
    def aspect(self) -> float:
        """The width over the height of a picture in which the pixels are square."""
        return math.tan(math.radians(self.hfov) / 2) / math.tan(math.radians(self.vfov) / 2)

    def matrix(self, width: int, height: int) -> NDArray[np.float64]:
        fx = width / 2 / math.tan(math.radians(self.hfov) / 2)
        fy = height / 2 / math.tan(math.radians(self.vfov) / 2)
        return np.array([[fx, 0, width / 2], [0, fy, height / 2], [0, 0, 1]])


def yaw_poses(degrees: ArrayLike) -> Poses:
    """Poses at the origin, turned right by each angle."""
    angles = np.radians(np.asarray(degrees, dtype=np.float64))
    poses = np.tile(np.eye(4), (len(angles), 1, 1))
    poses[:, 0, 0] = poses[:, 2, 2] = np.cos(angles)
    poses[:, 0, 2] = np.sin(angles)
    poses[:, 2, 0] = -np.sin(angles)
    return poses


def relative_to(poses: Poses, origin: NDArray[np.float64]) -> Poses:
    """The poses as the camera at `origin` sees them.

    Positions are subtracted first, so a camera that only turns stays at exactly zero. Several models scale
    translations up to unit length, and would turn rounding noise into full-speed motion.
    """
    into_origin = origin[:3, :3].T
    result = np.tile(np.eye(4), (len(poses), 1, 1))
    result[:, :3, :3] = into_origin @ poses[:, :3, :3]
    result[:, :3, 3] = (poses[:, :3, 3] - origin[:3, 3]) @ into_origin.T
    return result


def turn_sizes(first: NDArray[np.float64], second: NDArray[np.float64]) -> NDArray[np.float64]:
    """The angle in degrees between each two poses, or rotations."""
    traces = (first[..., :3, :3] * second[..., :3, :3]).sum(axis=(-2, -1))
    return np.degrees(np.arccos(np.clip((traces - 1) / 2, -1, 1)))


def hold_last(poses: Poses, count: int) -> Poses:
    """Exactly `count` poses: cut, or padded by repeating the last."""
    return poses[np.minimum(np.arange(count), len(poses) - 1)]
