"""Poses in NumPy's files. Nothing is unpickled."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from memtax.core.camera import Poses
from memtax.core.errors import InputError, some, unreadable
from memtax.core.text import read_text
from memtax.datasets.pose_files.track import (
    MAX_POSE_TEXT_BYTES,
    Numbers,
    Track,
    check_count,
    fields_of_view,
    frame_order,
    quaternion_poses,
)
from memtax.datasets.poses import rigid_poses

MAX_ARRAY_BYTES = 16 * 2**20
"""For one array of poses or intrinsics. An npz file may hold larger arrays beside it."""

_POSE_ARRAYS = {
    "poses": None,
    **dict.fromkeys(["c2w", "c2ws", "cam_c2w", "camera_to_world"], "c2w"),
    **dict.fromkeys(["w2c", "w2cs", "world_to_camera"], "w2c"),
    **dict.fromkeys(["extrinsic", "extrinsics", "data"]),
}
"""The names of the poses in an npz file, best first, with the direction that each states."""
_INTRINSICS_ARRAYS = ("intrinsics", "intrinsic", "K", "Ks")
_SPATIALVID_POSES_A_SECOND = 5


def read_numpy(path: Path) -> Track:
    names = _array_names(path) if path.suffix.lower() == ".npz" else ["poses"]
    name = names[0] if len(names) == 1 else next((name for name in _POSE_ARRAYS if name in names), None)
    if name is None:
        raise InputError(f"{path}: holds {some(names) or 'nothing'}. Name the poses' array c2w, w2c or poses.")
    stored = read_array(path, name)
    if stored.ndim == 4 and len(stored) == 1:
        stored = stored[0]
    if stored.ndim == 2 and stored.shape[1] in (12, 16):
        stored = stored.reshape(len(stored), stored.shape[1] // 4, 4)
    check_count(len(np.atleast_1d(stored)), path)
    if stored.ndim == 2 and stored.shape[1] == 7 and len(stored) > 1:
        places = [f"pose {row} (counted from 0)" for row in range(len(stored))]
        matrices = quaternion_poses(stored, path, places)
        if path.suffix.lower() == ".npy":
            return _spatialvid(matrices, path)
    else:
        matrices = rigid_poses(stored, path)
    lens = next((name for name in _INTRINSICS_ARRAYS if name in names), None)
    lenses = _lenses(read_array(path, lens), len(matrices), path) if lens else None
    track = Track(matrices, direction=_POSE_ARRAYS.get(name), lenses=lenses)
    return _at_frames(track, read_array(path, "inds"), f"{path}: inds") if "inds" in names else track


def files_beside(path: Path) -> list[Path]:
    """Where SpatialVID keeps the frame numbers and the lenses of its poses.npy."""
    return [path.with_name("indexes.txt"), path.with_name("intrinsics.npy")] if path.name == "poses.npy" else []


def _spatialvid(matrices: Poses, path: Path) -> Track:
    track = Track(matrices, "opencv", "w2c", poses_a_second=_SPATIALVID_POSES_A_SECOND)
    if not files_beside(path):
        return track
    indexes, intrinsics = files_beside(path)
    if intrinsics.exists():
        track = replace(track, lenses=_lenses(read_array(intrinsics, "intrinsics"), len(matrices), intrinsics))
    if not indexes.exists():
        return track
    # Each line has a pose's number, and then its frame's.
    frames = re.findall(r"^[ \t]*[0-9]+[ \t,;]+([0-9]{1,18})[ \t]*$", read_text(indexes, MAX_POSE_TEXT_BYTES), re.M)
    return _at_frames(track, np.array(frames, np.float64), str(indexes))


def _at_frames(track: Track, frames: Numbers, where: str) -> Track:
    if frames.shape != (len(track.matrices),) or not np.isfinite(frames).all():
        raise InputError(f"{where} does not give a frame number for each of the {len(track.matrices)} poses. Mend it.")
    order = frame_order(frames, where)
    lenses = None if track.lenses is None else track.lenses[order]
    return replace(track, matrices=track.matrices[order], lenses=lenses, frames=frames[order])


def _lenses(stored: Numbers, poses: int, path: Path) -> Numbers:
    """Unless there is one for each pose, the first is for all."""
    rows = intrinsics_rows(stored, path)
    if len(rows) != poses:
        return np.tile(fields_of_view(*rows[0]), (poses, 1))
    return np.array([fields_of_view(*row) for row in rows])


def intrinsics_rows(stored: Numbers, where: object) -> Numbers:
    """Each frame's fx, fy, cx and cy."""
    if stored.size and stored.shape[-2:] == (3, 3):
        return stored.reshape(-1, 9)[:, (0, 4, 2, 5)]
    if stored.size and stored.ndim in (1, 2) and stored.shape[-1] == 4:
        return stored.reshape(-1, 4)
    raise InputError(f"{where}: the intrinsics have shape {stored.shape}. Give 3×3 matrices or rows of fx fy cx cy.")


def read_array(path: Path, member: str) -> Numbers:
    """An npy file's array, or this member of an npz file."""
    with _reading(path):
        if path.suffix.lower() == ".npz":
            if member not in _array_names(path):
                raise InputError(f"{path}: has no array named {member}. Save or download it again.")
            with zipfile.ZipFile(path) as archive, archive.open(f"{member}.npy") as stream:
                content = stream.read(MAX_ARRAY_BYTES + 1)
        else:
            with path.open("rb") as file:
                content = file.read(MAX_ARRAY_BYTES + 1)
        if len(content) > MAX_ARRAY_BYTES:
            raise InputError(f"{path}: past the limit of {MAX_ARRAY_BYTES // 2**20} MiB an array. Check the path.")
        array = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    if array.dtype.kind not in "fiu":
        raise InputError(f"{path}: holds {array.dtype} values, not real numbers. Save or download it again.")
    return array.astype(np.float64)


def _array_names(path: Path) -> list[str]:
    with _reading(path), zipfile.ZipFile(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist()]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise unreadable(path, error) from error
    except Exception as error:  # Damage raises whatever the zip reader or NumPy's header parser does.
        raise InputError(f"{path}: not a plain NumPy array ({error}). Save or download it again.") from error
