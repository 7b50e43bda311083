"""Whether the inputs that `memtax export` wrote beside a video are still the sample's."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from memtax.core.camera import Poses
from memtax.core.errors import InputError, MissingInput
from memtax.core.text import MAX_TEXT_BYTES, read_bytes
from memtax.datasets.pose_files.arrays import read_array
from memtax.datasets.sample import Sample
from memtax.media.folders import INPUT_IMAGE
from memtax.media.read import first_frame

EXPORTED_FILES = ("poses.npy", "prompt.txt", INPUT_IMAGE, "intrinsics.npy", "context_poses.npy")

_POSE_TOLERANCE = 1e-4
_PIXEL_TOLERANCE = 0.5
"""Mean levels of 255. Another decoder may give a video's frame slightly differently."""


def check_export(folder: Path, sample: Sample) -> None:
    """Raise if the sample changed after its export. What either lacks is skipped: scoring can do without it."""
    comparisons: dict[str, Callable[[Path, Sample], bool]] = {
        "camera path": _same_path,
        "prompt": _same_prompt,
        "input image": _same_image,
        "lens": _same_lens,
        "context": _same_context,
    }
    changed = []
    for name, is_same in comparisons.items():
        with suppress(InputError):
            if not is_same(folder, sample):
                changed.append(name)
    if changed:
        raise InputError(
            f"{folder}: the {' and the '.join(changed)} of {sample.id} changed after this folder was exported, so its "
            "video answers another request. Undo the change, or run `memtax export` to a new folder and generate again."
        )


def _same_poses(path: Path, poses: Poses) -> bool:
    exported = read_array(path, "poses")
    return exported.shape == poses.shape and np.allclose(exported, poses, rtol=0, atol=_POSE_TOLERANCE)


def _same_path(folder: Path, sample: Sample) -> bool:
    return _same_poses(folder / "poses.npy", sample.trajectory())


def _same_context(folder: Path, sample: Sample) -> bool:
    path, poses = folder / "context_poses.npy", sample.context_poses()
    if poses is None:
        return not path.exists()
    return path.exists() and _same_poses(path, poses)


def _same_prompt(folder: Path, sample: Sample) -> bool:
    # By words, since a copy by way of Windows may have other line endings.
    exported = read_bytes(folder / "prompt.txt", MAX_TEXT_BYTES)
    return exported.split() == sample.prompt().encode(errors="replace").split()


def _same_image(folder: Path, sample: Sample) -> bool:
    exported, image = first_frame(folder / INPUT_IMAGE), sample.input_frame()
    return exported.shape == image.shape and np.abs(exported.astype(np.int16) - image).mean() <= _PIXEL_TOLERANCE


def _same_lens(folder: Path, sample: Sample) -> bool:
    exported = read_array(folder / "intrinsics.npy", "intrinsics")
    if exported.shape != (3, 3) or not sample.first_frame().exists():
        raise MissingInput(f"{folder}: has no lens to compare.")
    width, height = 2 * exported[:2, 2]
    return np.allclose(exported, sample.lens().matrix(width, height), rtol=1e-4)
