"""A COLMAP model, as text or binary. Only its images' poses and cameras are read."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from memtax.core.errors import InputError
from memtax.core.text import read_bytes, read_text
from memtax.datasets.pose_files.track import (
    MAX_POSE_TEXT_BYTES,
    MAX_POSES,
    Numbers,
    Track,
    field_of_view,
    name_order,
    quaternion_poses,
)

IMAGES_FILES = ("images.bin", "images.txt")
MAX_IMAGES_BYTES = 256 * 2**20
"""Most of such a file is each image's key points."""

_MODELS = {
    "SIMPLE_PINHOLE": 3,
    "PINHOLE": 4,
    "SIMPLE_RADIAL": 4,
    "RADIAL": 5,
    "OPENCV": 8,
    "OPENCV_FISHEYE": 8,
    "FULL_OPENCV": 12,
    "FOV": 5,
    "SIMPLE_RADIAL_FISHEYE": 4,
    "RADIAL_FISHEYE": 5,
    "THIN_PRISM_FISHEYE": 12,
    "RAD_TAN_THIN_PRISM_FISHEYE": 16,
    "SIMPLE_DIVISION": 4,
    "DIVISION": 5,
    "SIMPLE_FISHEYE": 3,
    "FISHEYE": 4,
    "EUCM": 6,
    "EQUIRECTANGULAR": 2,
}
"""In the order of their ids, with how many parameters each has."""
_ONE_FOCAL_LENGTH = ("SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL", "SIMPLE_DIVISION")
_TWO_FOCAL_LENGTHS = ("PINHOLE", "OPENCV", "FULL_OPENCV", "DIVISION")
_UNKNOWN = "unknown"
_POINT_BYTES = 24


@dataclass(frozen=True)
class _Image:
    name: str
    camera: int
    pose: list[float]
    """World to camera: a quaternion, w first, and a translation."""
    place: str


@dataclass(frozen=True)
class _ColmapCamera:
    id: int
    model: str
    width: int
    height: int
    parameters: list[float]


def images_file(folder: Path) -> Path | None:
    """None if the folder holds no model."""
    paths = (folder / inner / name for inner in ("", "0", "sparse", "sparse/0") for name in IMAGES_FILES)
    return next((path for path in paths if path.is_file()), None)


def read_colmap(path: Path) -> Track:
    binary = path.suffix.lower() == ".bin"
    images = list(islice(_binary_images(path) if binary else _text_images(path), MAX_POSES + 1))
    if not 2 <= len(images) <= MAX_POSES:
        raise InputError(f"{path}: needs from 2 to the limit of {MAX_POSES:,} images. Check that it is the right file.")
    # Ids follow the order in which the images were imported, which need not be that of the frames.
    order, names = name_order([image.name for image in images], path)
    images = [images[place] for place in order]
    # From qw qx qy qz tx ty tz to tx ty tz qx qy qz qw.
    w_last = np.array([image.pose for image in images])[:, (4, 5, 6, 1, 2, 3, 0)]
    matrices = quaternion_poses(w_last, path, [image.place for image in images])
    return Track(matrices, "opencv", "w2c", _lenses(path.with_stem("cameras"), images, binary=binary), names=names)


def _lenses(path: Path, images: list[_Image], *, binary: bool) -> Numbers | None:
    if not path.exists():
        return None
    cameras = {camera.id: camera for camera in (_binary_cameras if binary else _text_cameras)(path)}
    if any(camera.model == _UNKNOWN for camera in cameras.values()):
        return None
    for image in images:
        if image.camera not in cameras:
            raise InputError(f"{path}: has no camera {image.camera}, which {image.name} has. Export the model again.")
    return np.array([_lens(cameras[image.camera]) for image in images])


def _lens(camera: _ColmapCamera) -> tuple[float, float]:
    if camera.model not in (*_ONE_FOCAL_LENGTH, *_TWO_FOCAL_LENGTHS):
        return np.nan, np.nan
    fx, fy = camera.parameters[0], camera.parameters[0 if camera.model in _ONE_FOCAL_LENGTH else 1]
    return field_of_view(fx, camera.width), field_of_view(fy, camera.height)


def _text_lines(path: Path, most_bytes: int) -> Iterator[tuple[int, str]]:
    lines = enumerate(map(str.strip, read_text(path, most_bytes).split("\n")), 1)
    return ((number, line) for number, line in lines if line and not line.startswith("#"))


def _text_images(path: Path) -> Iterator[_Image]:
    """A line of key points follows each image's. Editors drop the empty ones, so they are told by their content."""
    for number, line in _text_lines(path, MAX_IMAGES_BYTES):
        if _is_points(line):
            continue
        try:
            _, qw, qx, qy, qz, tx, ty, tz, camera, name = line.split(maxsplit=9)
            yield _Image(name, int(camera), list(map(float, (qw, qx, qy, qz, tx, ty, tz))), f"line {number}")
        except ValueError:
            raise InputError(
                f"{path}, line {number}: not IMAGE_ID QW QX QY QZ TX TY TZ CAMERA_ID NAME. Export the model again."
            ) from None


def _is_points(line: str) -> bool:
    """Whether it is threes of X, Y and a point's id, judged by its first four."""
    fields = line.split(maxsplit=12)[:12]
    return len(fields) % 3 == 0 and all(field.removeprefix("-").isdigit() for field in fields[2::3])


def _text_cameras(path: Path) -> Iterator[_ColmapCamera]:
    for number, line in _text_lines(path, MAX_POSE_TEXT_BYTES):
        try:
            camera, model, width, height, first, second, *_ = line.split()
            yield _ColmapCamera(int(camera), model.upper(), int(width), int(height), [float(first), float(second)])
        except ValueError:
            raise InputError(
                f"{path}, line {number}: not CAMERA_ID MODEL WIDTH HEIGHT PARAMS. Export the model again."
            ) from None


def _binary_images(path: Path) -> Iterator[_Image]:
    content = _Bytes(path, MAX_IMAGES_BYTES)
    (count,) = content.take("Q")
    for _ in range(count):
        _, *pose, camera = content.take("I7dI")
        name = content.name()
        (points,) = content.take("Q")
        content.skip(points * _POINT_BYTES)
        yield _Image(name, camera, pose, f"image {name[:80]!r}")


def _binary_cameras(path: Path) -> Iterator[_ColmapCamera]:
    content = _Bytes(path, MAX_POSE_TEXT_BYTES)
    (count,) = content.take("Q")
    for _ in range(count):
        camera, model_id, width, height = content.take("IIQQ")
        if model_id >= len(_MODELS):
            # Its length is not known either, so no later camera can be found.
            yield _ColmapCamera(camera, _UNKNOWN, width, height, [])
            return
        model = list(_MODELS)[model_id]
        yield _ColmapCamera(camera, model, width, height, list(content.take(f"{_MODELS[model]}d")))


class _Bytes:
    """A little-endian file, read from its start."""

    def __init__(self, path: Path, most_bytes: int) -> None:
        self._path, self._content, self._offset = path, read_bytes(path, most_bytes), 0

    def skip(self, size: int) -> int:
        """Returns where the skipped bytes start."""
        start, self._offset = self._offset, self._offset + size
        if self._offset > len(self._content):
            raise InputError(f"{self._path}: ends in the middle of a record, from byte {start:,}. Copy it again.")
        return start

    def take(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack_from(f"<{layout}", self._content, self.skip(struct.calcsize(f"<{layout}")))

    def name(self) -> str:
        end = self._content.find(b"\0", self._offset)
        start = self.skip((len(self._content) if end < 0 else end) + 1 - self._offset)
        return self._content[start:end].decode(errors="replace")
