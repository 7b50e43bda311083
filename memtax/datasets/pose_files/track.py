"""What a pose file holds, before its convention is applied."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from memtax.core.camera import Poses
from memtax.core.errors import InputError
from memtax.datasets.poses import rigid_poses
from memtax.media.folders import words_and_numbers

Numbers = NDArray[np.float64]

CONVENTIONS = ("opencv-c2w", "opencv-w2c", "opengl-c2w", "opengl-w2c")
MAX_POSES = 100_000
MAX_POSE_TEXT_BYTES = 16 * 2**20

_OPENGL_TO_OPENCV = np.diag([1.0, -1, -1, 1])


@dataclass(frozen=True)
class PoseOptions:
    """The config's `pose_convention` and `pose_scale`, and the table that they go in."""

    table: str
    convention: str = CONVENTIONS[0]
    scale: float = 1.0

    @property
    def units_fix(self) -> str:
        return f"Set `pose_scale` under [{self.table}] to the metres in one of the file's units. It is {self.scale:g}."


@dataclass(frozen=True, eq=False)
class Track:
    """Rigid matrices as they are stored, in frame order, and what their file says about them."""

    matrices: Poses
    axes: str | None = None
    """`opencv` or `opengl`."""
    direction: str | None = None
    """`c2w` or `w2c`."""
    lenses: Numbers | None = None
    """Each pose's horizontal and vertical field of view, in degrees. NaN where the file does not give it."""
    frames: Numbers | None = None
    """Each pose's frame, counted from 0. This, `names` or `seconds` is set where the file says which frame it means."""
    names: Numbers | None = None
    """The number in the name of each pose's image or file."""
    seconds: Numbers | None = None
    poses_a_second: int | None = None
    """For a format that has a pose for every so many frames, by the video's rate."""

    def convention(self, given: str) -> str:
        """What the format says counts before what the config gives."""
        axes, direction = given.split("-")
        return f"{self.axes or axes}-{self.direction or direction}"

    def read_as(self, convention: str) -> Poses:
        """Camera-to-world poses in OpenCV axes, if the matrices are in this convention."""
        poses: Poses = (
            np.linalg.inv(self.matrices).astype(np.float64) if convention.endswith("w2c") else self.matrices.copy()
        )
        return poses @ _OPENGL_TO_OPENCV if convention.startswith("opengl") else poses

    def poses(self, options: PoseOptions) -> Poses:
        poses = self.read_as(self.convention(options.convention))
        poses[:, :3, 3] *= options.scale
        return poses


def field_of_view(focal: float, side: float) -> float:
    """In degrees, from two lengths in one unit."""
    return math.degrees(2 * math.atan2(side / 2, focal))


def fields_of_view(fx: float, fy: float, cx: float, cy: float) -> tuple[float, float]:
    """From intrinsics in fractions of the image, or in pixels. Then the principal point is taken as the centre."""
    width, height = (1, 1) if max(cx, cy) <= 1 else (2 * cx, 2 * cy)
    return field_of_view(fx, width), field_of_view(fy, height)


def check_count(count: int, path: Path) -> None:
    if count > MAX_POSES:
        raise InputError(f"{path}: {count:,} poses is past the limit of {MAX_POSES:,}. Cut the path.")


def quaternion_poses(rows: Numbers, path: Path, places: Sequence[str]) -> Poses:
    """From rows of a position and a quaternion with w last."""
    from scipy.spatial.transform import Rotation

    is_unit = np.isclose(np.linalg.norm(rows[:, 3:].clip(-2, 2), axis=1), 1, atol=0.01)
    if not is_unit.all():
        place = places[int(is_unit.argmin())]
        raise InputError(f"{path}, {place}: its rotation is not a quaternion of length 1. Mend it.")
    rotations = Rotation.from_quat(rows[:, 3:]).as_matrix()
    return rigid_poses(np.dstack([rotations, rows[:, :3]]), path, places)


def name_order(names: Sequence[str], path: Path) -> tuple[list[int], Numbers | None]:
    """The order of images by their names, with frame_2 before frame_10, and their numbers if they are one series."""
    # Python refuses to read a number of thousands of digits.
    parts = [[words_and_numbers(part[:255]) for part in re.split(r"[/\\]", name)] for name in names]
    words = [[part[0] for part in name] for name in parts]
    numbers = [[number for part in name for number in part[1]] for name in parts]
    order = sorted(range(len(names)), key=lambda index: (words[index], numbers[index]))
    for before, after in pairwise(order):
        if parts[before] == parts[after]:
            raise InputError(f"{path}: has two poses for {names[after][:80]!r}. Keep one.")
    if any(own != words[0] for own in words):
        return order, None
    changing = [column for column in zip(*numbers, strict=True) if len(set(column)) > 1]
    return order, np.array(changing[0], np.float64)[order] if len(changing) == 1 else None


def frame_order(numbers: Numbers, where: object) -> list[int]:
    """The order of poses by their frame numbers."""
    order = np.argsort(numbers).tolist()
    for before, after in pairwise(order):
        if numbers[before] == numbers[after]:
            raise InputError(f"{where}: has two poses for frame {numbers[after]:.0f}. Keep one.")
    return order


def is_a_plain_count(numbers: Numbers) -> bool:
    """Whether they go 0, 1, 2 … or 1, 2, 3 …, as the poses of every fourth frame may too."""
    return bool(numbers[0] <= 1 and (np.diff(numbers) == 1).all())
