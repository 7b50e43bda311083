"""What a pose file holds, before its convention is applied."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import median_low

import numpy as np

from memtax.core.camera import Poses
from memtax.core.errors import InputError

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
    """Rigid matrices as they are stored, in frame order, and what the file's format says about them."""

    matrices: Poses
    axes: str | None = None
    """`opencv` or `opengl`."""
    direction: str | None = None
    """`c2w` or `w2c`."""
    hfov: float | None = None
    vfov: float | None = None
    gap: str | None = None
    """Where the images' names skip a number, as when COLMAP could not place one."""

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


def name_order(names: Sequence[str], path: Path) -> tuple[list[int], str | None]:
    """The order of images by their names, with frame_2 before frame_10, and the first gap in their numbers."""
    parts = [re.split(r"([0-9]{1,18})", name.replace("\\", "/")) for name in names]
    keys = [(tuple(one[::2]), tuple(map(int, one[1::2]))) for one in parts]
    order = sorted(range(len(names)), key=keys.__getitem__)
    for before, after in pairwise(order):
        if keys[before] == keys[after]:
            raise InputError(f"{path}: has two poses for {names[after][:80]!r}. Keep one.")
    if len({words for words, _ in keys}) > 1 or not all(numbers for _, numbers in keys):
        return order, None
    gap = first_gap([keys[index][1][-1] for index in order])
    return order, None if gap is None else f"between {names[order[gap]][:80]!r} and {names[order[gap + 1]][:80]!r}"


def frame_order(numbers: Sequence[int], path: Path) -> list[int]:
    """The order of poses by their frame numbers, which must go up in even steps."""
    order = sorted(range(len(numbers)), key=numbers.__getitem__)
    ordered = [numbers[index] for index in order]
    steps = [after - before for before, after in pairwise(ordered)]
    for before, step in zip(ordered, steps, strict=False):
        if step == 0:
            raise InputError(f"{path}: has two poses for frame {before}. Keep one.")
    if len(set(steps)) > 1:
        gap = steps.index(max(steps))
        raise InputError(f"{path}: has no pose between frames {ordered[gap]} and {ordered[gap + 1]}. Add them.")
    return order


def first_gap(numbers: Sequence[int]) -> int | None:
    """The place after which the numbers jump. Timestamps do not go up evenly, so a jump is well past the usual step."""
    steps = [after - before for before, after in pairwise(numbers)]
    usual = median_low(steps) if steps else 0
    return next((place for place, step in enumerate(steps) if step > 1.5 * usual), None)
