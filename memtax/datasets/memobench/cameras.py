"""MemoBench's camera files: poses and intrinsics in NumPy files, or in the renderer's CSV."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from memtax.core.camera import Lens, Poses
from memtax.core.errors import ConfigError, InputError
from memtax.datasets.pose_files.arrays import intrinsics_rows, read_array
from memtax.datasets.poses import FOV_RANGE_DEG, rigid_poses
from memtax.datasets.tables import read_table

METRES_PER_UNIT = {"m": 1.0, "cm": 0.01}


@dataclass(frozen=True)
class PoseSettings:
    """How to read the synthetic split's translations, which MemoBench does not document or use itself."""

    units: str = "m"
    """The default is the choice whose mistake shows: centimetres read as metres are refused as too fast."""
    axes: str = "x,y,z"
    """The stored components, with signs, that are x, y and z in the world of the rotations."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "units", str(self.units).strip().lower())
        object.__setattr__(self, "axes", "".join(str(self.axes).lower().replace("+", "").split()))
        if self.units not in METRES_PER_UNIT:
            raise ConfigError(f'[data] memobench_units is {self.units!r}. Set it to "m" or "cm".')
        if sorted(axis.removeprefix("-") for axis in self.axes.split(",")) != ["x", "y", "z"]:
            raise ConfigError(
                f'[data] memobench_axes is {self.axes!r}. Name x, y and z once each, with any signs, like "x,-z,y".'
            )

    def matrix(self) -> NDArray[np.float64]:
        """Takes a stored translation to metres in the world of the rotations."""
        rows = [np.eye(3)["xyz".index(axis[-1])] * (-1 if axis[0] == "-" else 1) for axis in self.axes.split(",")]
        return np.array(rows) * METRES_PER_UNIT[self.units]

    def apply(self, poses: Poses) -> Poses:
        result = poses.copy()
        result[:, :3, 3] = poses[:, :3, 3] @ self.matrix().T
        return result


def read_poses(path: Path) -> Poses:
    """Rigid camera-to-world poses, one for each row of the file, with translations as they are stored."""
    if path.suffix != ".csv":
        return rigid_poses(read_array(path, "cam_c2w"), path)

    from scipy.spatial.transform import Rotation

    rows = _csv_columns(path, ("loc_x", "loc_y", "loc_z", "rot_x", "rot_y", "rot_z"))
    poses = np.tile(np.eye(4), (len(rows), 1, 1))
    # Left-handed angles in radians, for a camera that looks down −z with y up.
    poses[:, :3, :3] = Rotation.from_euler("xyz", -rows[:, 3:]).as_matrix() * (1, -1, -1)
    poses[:, :3, 3] = rows[:, :3]
    return rigid_poses(poses, path)


def read_lens(path: Path) -> Lens:
    """From the first intrinsics. The principal point is taken as the centre, so their resolution does not matter."""
    stored = _csv_columns(path, ("fx", "fy", "cx", "cy")) if path.suffix == ".csv" else read_array(path, "intrinsic")
    fx, fy, cx, cy = intrinsics_rows(stored, path)[0]
    lens = Lens(math.degrees(2 * math.atan2(cx, fx)), math.degrees(2 * math.atan2(cy, fy)))
    narrowest, widest = FOV_RANGE_DEG
    if not (narrowest <= lens.hfov <= widest and narrowest <= lens.vfov <= widest):
        raise InputError(
            f"{path}: fx={fx:g}, fy={fy:g}, cx={cx:g} and cy={cy:g} give no field of view from {narrowest:g}° to "
            f"{widest:g}°. Give all four in pixels."
        )
    return lens


def _csv_columns(path: Path, names: tuple[str, ...]) -> NDArray[np.float64]:
    rows = read_table(path, {name: (name,) for name in names}, {"frame": ("frame",)})
    if not rows:
        raise InputError(f"{path}: has no rows. Download the file again.")
    previous = None
    for row in rows:
        row.check_width()
        for name in names:
            if row.number(name) is None:
                raise InputError(f"{row}: {name} is {row.cells[name][:40]!r}, not a number. Download the file again.")
        frame = row.number("frame") if "frame" in row.cells else None
        if frame is not None and previous is not None and frame != previous + 1:
            raise InputError(f"{row}: frame {frame:g} follows frame {previous:g}. Give one row for each, in order.")
        previous = frame
    return np.array([[row.number(name) for name in names] for row in rows], dtype=np.float64)
