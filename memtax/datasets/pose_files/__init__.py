"""Pose files as people have them. docs/poses.md lists the formats."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from memtax.core.errors import InputError, MissingInput
from memtax.datasets.disk import cached
from memtax.datasets.pose_files.arrays import files_beside, read_numpy
from memtax.datasets.pose_files.colmap import IMAGES_FILES, images_file, read_colmap
from memtax.datasets.pose_files.json_files import read_json_poses
from memtax.datasets.pose_files.text import matrix_files, read_matrix_files, read_rows
from memtax.datasets.pose_files.track import CONVENTIONS, PoseOptions, Track

__all__ = ["CONVENTIONS", "PoseOptions", "Track", "files_of_track", "read_path", "read_track"]


def read_track(path: Path) -> Track:
    """`path` is a file, the folder of a COLMAP model, or a folder with a file for each frame."""
    if not path.exists():
        raise MissingInput(f"{path}: no such file. Check the path of the poses.")
    return _read_cached(path)


def read_path(path: Path) -> Track:
    """For poses without a clip. Each then stands for a frame, so their frame numbers must go up evenly."""
    track = read_track(path)
    if track.frames is None:
        return track
    steps = np.diff(track.frames)
    if len(set(steps)) > 1:
        before, after = track.frames[steps.argmax() :][:2]
        raise InputError(f"{path}: has no pose between frames {before:.0f} and {after:.0f}. Add them.")
    return track


def files_of_track(path: Path) -> list[Path]:
    """What `read_track` reads, if it is there."""
    if path.is_dir():
        images = images_file(path)
        return files_of_track(images) if images else matrix_files(path)
    if path.name.lower() in IMAGES_FILES:
        return [path, path.with_stem("cameras")]
    return [path, *files_beside(path)]


def _read(path: Path) -> Track:
    if path.is_dir():
        images = images_file(path)
        return read_colmap(images) if images else read_matrix_files(matrix_files(path))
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


_read_cached = cached(_read, files_of_track)
