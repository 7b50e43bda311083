"""A COLMAP model, as text or binary. Only its images' poses and the first image's camera are read."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from memtax.core.errors import InputError, MissingInput
from memtax.core.text import read_bytes, read_text
from memtax.datasets.pose_files.track import MAX_POSE_TEXT_BYTES, MAX_POSES, Track, field_of_view, name_order
from memtax.datasets.poses import rigid_poses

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
}
"""In the order of their ids, with how many parameters each has."""
_ONE_FOCAL_LENGTH = ("SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL")
_TWO_FOCAL_LENGTHS = ("PINHOLE", "OPENCV", "FULL_OPENCV")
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


def images_file(folder: Path) -> Path:
    for path in (folder / inner / name for inner in ("", "0", "sparse", "sparse/0") for name in IMAGES_FILES):
        if path.is_file():
            return path
    raise MissingInput(f"{folder}: a folder with no COLMAP model (images.bin or images.txt). Name a file of poses.")


def read_colmap(path: Path) -> Track:
    from scipy.spatial.transform import Rotation

    binary = path.suffix.lower() == ".bin"
    images = list(islice(_binary_images(path) if binary else _text_images(path), MAX_POSES + 1))
    if not 2 <= len(images) <= MAX_POSES:
        raise InputError(f"{path}: needs from 2 to the limit of {MAX_POSES:,} images. Check that it is the right file.")
    # Ids follow the order in which the images were imported, which need not be that of the frames.
    order, gap = name_order([image.name for image in images], path)
    images = [images[place] for place in order]
    numbers = np.array([image.pose for image in images])
    is_unit = np.isclose(np.linalg.norm(numbers[:, :4].clip(-2, 2), axis=1), 1, atol=0.01)
    if not is_unit.all():
        place = images[int(is_unit.argmin())].place
        raise InputError(f"{path}, {place}: QW QX QY QZ is not a quaternion of length 1. Mend it.")
    rotations = Rotation.from_quat(numbers[:, (1, 2, 3, 0)]).as_matrix()
    matrices = rigid_poses(np.dstack([rotations, numbers[:, 4:]]), path, [image.place for image in images])
    return Track(matrices, "opencv", "w2c", *_lens(path.with_stem("cameras"), images[0].camera, binary=binary), gap)


def _lens(path: Path, camera_id: int, *, binary: bool) -> tuple[float | None, float | None]:
    if not path.exists():
        return None, None
    camera = next((one for one in (_binary_cameras if binary else _text_cameras)(path) if one.id == camera_id), None)
    if camera is None:
        raise InputError(f"{path}: has no camera {camera_id}, which the first image has. Export the model again.")
    if camera.model not in (*_ONE_FOCAL_LENGTH, *_TWO_FOCAL_LENGTHS):
        return None, None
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
            yield _ColmapCamera(camera, "unknown", width, height, [])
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
