"""Poses in NumPy's files. Nothing is unpickled."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from memtax.core.errors import InputError, some, unreadable
from memtax.datasets.pose_files.track import Track, check_count, fields_of_view, frame_order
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
    matrices = rigid_poses(stored, path)
    if "inds" in names:
        numbers = read_array(path, "inds")
        if numbers.shape != (len(matrices),) or not np.isfinite(numbers).all():
            raise InputError(f"{path}: inds does not give a frame number for each of the {len(matrices)} poses.")
        matrices = matrices[frame_order([int(number) for number in numbers], path)]
    lens = next((name for name in _INTRINSICS_ARRAYS if name in names), None)
    hfov, vfov = fields_of_view(*first_intrinsics(read_array(path, lens), path)) if lens else (None, None)
    return Track(matrices, direction=_POSE_ARRAYS.get(name), hfov=hfov, vfov=vfov)


def first_intrinsics(stored: NDArray[np.float64], where: object) -> list[float]:
    """The first frame's fx, fy, cx and cy."""
    if stored.size and stored.shape[-2:] == (3, 3):
        return list(stored.reshape(-1, 9)[0, (0, 4, 2, 5)])
    if stored.size and stored.ndim in (1, 2) and stored.shape[-1] == 4:
        return list(stored.reshape(-1, 4)[0])
    raise InputError(f"{where}: the intrinsics have shape {stored.shape}. Give 3×3 matrices or rows of fx fy cx cy.")


def read_array(path: Path, member: str) -> NDArray[np.float64]:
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
