"""Pose files as people have them. docs/datasets.md lists the formats."""

from __future__ import annotations

from pathlib import Path

from memtax.core.errors import InputError, MissingInput
from memtax.datasets.disk import cached
from memtax.datasets.pose_files.arrays import read_numpy
from memtax.datasets.pose_files.colmap import IMAGES_FILES, images_file, read_colmap
from memtax.datasets.pose_files.json_files import read_json_poses
from memtax.datasets.pose_files.text import read_rows
from memtax.datasets.pose_files.track import CONVENTIONS, PoseOptions, Track

__all__ = ["CONVENTIONS", "PoseOptions", "Track", "files_of_track", "read_track"]


def read_track(path: Path) -> Track:
    """`path` is a file, or the folder of a COLMAP model."""
    if not path.exists():
        raise MissingInput(f"{path}: no such file. Check the path of the poses.")
    if path.is_dir():
        path = images_file(path)
    return _read_file(path)


def files_of_track(path: Path) -> list[Path]:
    """What `read_track` reads."""
    if path.is_dir():
        path = images_file(path)
    return [path, path.with_stem("cameras")] if path.name.lower() in IMAGES_FILES else [path]


@cached
def _read_file(path: Path) -> Track:
    suffix = path.suffix.lower()
    if path.name.lower() in IMAGES_FILES:
        return read_colmap(path)
    if suffix in (".npy", ".npz"):
        return read_numpy(path)
    if suffix == ".json":
        return read_json_poses(path)
    if suffix in (".pt", ".pth", ".pkl", ".pickle"):
        raise InputError(f"{path}: a pickle, which could run code. Save its (frames, 4, 4) poses with numpy.save.")
    return read_rows(path)
