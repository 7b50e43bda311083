"""Poses in JSON: nerfstudio's transforms.json, and frame numbers that each have an `extrinsic` and a `K`."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memtax.core.camera import Poses
from memtax.core.errors import InputError
from memtax.core.text import read_json
from memtax.datasets.pose_files.arrays import intrinsics_rows
from memtax.datasets.pose_files.track import (
    Track,
    check_count,
    field_of_view,
    fields_of_view,
    frame_order,
    is_a_plain_count,
    name_order,
)
from memtax.datasets.poses import rigid_poses

_NO_PINHOLE = ("is_fisheye", "latlong", "equirectangular", "ftheta_p0")
"""instant-ngp's keys. nerfstudio has `camera_model`."""


def read_json_poses(path: Path) -> Track:
    content = read_json(path)
    if isinstance(content, dict) and isinstance(content.get("frames"), list) and content["frames"]:
        return _transforms(content, path)
    if isinstance(content, dict) and content and all(re.fullmatch("[0-9]{1,18}", key.strip()) for key in content):
        return _numbered(content, path)
    raise InputError(
        f'{path}: neither a transforms.json, with a list of "frames", nor numbered frames, as in '
        '{"0": {"extrinsic": …}, "1": …}. Give one of them, or save the poses with numpy.save.'
    )


def _transforms(content: dict[str, Any], path: Path) -> Track:
    frames = content["frames"]
    matrices = _poses(frames, "transform_matrix", [f"frames[{place}]" for place in range(len(frames))], path)
    files = [frame.get("file_path") for frame in frames]
    order, names = list(range(len(frames))), None
    if all(isinstance(file, str) and file for file in files):
        order, names = name_order(files, path)
    lenses = np.array([_lens(content | frames[place], path) for place in order])
    return Track(matrices[order], "opengl", "c2w", lenses, names=names)


def _lens(camera: dict[str, Any], path: Path) -> tuple[float, float]:
    if re.search("FISHEYE|EQUIRECT", str(camera.get("camera_model"))) or any(map(camera.get, _NO_PINHOLE)):
        return np.nan, np.nan

    def number(key: str) -> float:
        return float(_array(camera, key, str(path), [()], "a number"))

    def angle(axis: str, side: str) -> float:
        if camera.get(f"fl_{axis}") and camera.get(side):
            return field_of_view(number(f"fl_{axis}"), number(side))
        if camera.get(f"camera_angle_{axis}"):
            return math.degrees(number(f"camera_angle_{axis}"))
        if camera.get(f"fl_{axis}") and camera.get(f"c{axis}"):
            return field_of_view(number(f"fl_{axis}"), 2 * number(f"c{axis}"))
        return np.nan

    return angle("x", "w"), angle("y", "h")


def _numbered(content: dict[str, Any], path: Path) -> Track:
    keys, numbers = list(content), np.array(list(map(int, content)), np.float64)
    order = frame_order(numbers, path)
    keys, numbers = [keys[place] for place in order], numbers[order]
    matrices = _poses([content[key] for key in keys], "extrinsic", [f'frame "{key}"' for key in keys], path)
    lenses = np.full((len(keys), 2), np.nan)
    for lens, key in zip(lenses, keys, strict=True):
        if content[key].get("K") is not None:
            matrix = _array(content[key], "K", f'{path}, frame "{key}"', [(3, 3)], "a 3×3 matrix")
            lens[:] = fields_of_view(*intrinsics_rows(matrix, path)[0])
    return Track(matrices, "opencv", "c2w", lenses, frames=None if is_a_plain_count(numbers) else numbers)


def _poses(frames: list[Any], key: str, places: list[str], path: Path) -> Poses:
    check_count(len(frames), path)
    matrices = np.tile(np.eye(4), (len(frames), 1, 1))
    for matrix, frame, place in zip(matrices, frames, places, strict=True):
        rows = _array(frame, key, f"{path}, {place}", [(4, 4), (3, 4), (16,), (12,)], "a 4×4 matrix").reshape(-1, 4)
        matrix[: len(rows)] = rows
    return rigid_poses(matrices, path, places)


def _array(holder: Any, key: str, where: str, shapes: list[tuple[int, ...]], what: str) -> NDArray[np.float64]:
    if not isinstance(holder, dict) or holder.get(key) is None:
        raise InputError(f'{where}: has no "{key}". Add it, as {what}.')
    fault = InputError(f'{where}: "{key}" is not {what}. Mend it.')
    try:
        array = np.array(holder[key], dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        raise fault from None
    if array.shape not in shapes:
        raise fault
    return array
