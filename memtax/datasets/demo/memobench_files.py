"""The demo in the layout of MemoBench: a synthetic clip that walks and pans, and a real one that tilts."""

from __future__ import annotations

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from openpyxl import Workbook
from PIL import Image

from memtax.datasets.demo import subjects
from memtax.datasets.demo.render import HEIGHT, WIDTH, Camera, Vector, World, outline, render
from memtax.datasets.demo.town import build_town, with_subject
from memtax.media.write import write_video

_FRAMES = 61
_PROGRESS = np.linspace(0, 1, _FRAMES)
_AWAY_AND_BACK = np.sin(np.pi * _PROGRESS) ** 2


def write_memobench(root: Path) -> None:
    _synthetic(root)
    _real(root)


def _synthetic(root: Path) -> None:
    prompt = "A person walks towards a toy robot in a town square, looks away to the left, and sees the robot again."
    world = with_subject(build_town("autumn"), subjects.robot(), -5.5, 0.0, 180)
    cameras = [
        Camera(1.5 - 1.5 * walked, 0.0, 1.6, 180 - 75 * away, 0.0, 70.0)
        for walked, away in zip(_PROGRESS, _AWAY_AND_BACK, strict=True)
    ]
    split = root / "Synthetic_processed"
    clip = split / "TownSquare" / "TownSquare_001"
    images = [clip / "RGB1" / f"NewLevelSequence1.{index:04d}.jpg" for index in range(_FRAMES)]
    for folder in ("RGB1", "1"):
        (clip / folder).mkdir(parents=True)
    for path, camera in zip(images, cameras, strict=True):
        Image.fromarray(render(world, camera)).save(path, quality=95)
    np.save(clip / "1" / "poses.npy", _camera_to_world(cameras))
    (fx, _, cx), (_, fy, cy), _ = cameras[0].matrix()
    np.save(clip / "1" / "intrinsics.npy", np.tile([fx, fy, cx, cy], (_FRAMES, 1)))
    exits, reenters = _out_of_view(world, cameras)
    _sheet(
        split / "Synthetic_ExitReenter.xlsx",
        {"video_folder": clip.name, "exits": exits, "re-enter": reenters, "prompt": prompt},
    )
    first = f"data/{images[0].relative_to(root)}"
    _table(
        root / "sam3_metadata" / "synthetic_metadata.csv",
        {"scene": "TownSquare", "video_id": 1, "subject": "toy robot", "exr_path": first, "prompt": prompt},
    )


def _real(root: Path) -> None:
    prompt = "A first-person view of a snowman. The camera tilts up to the sky, then back down to the snowman."
    world = with_subject(build_town("winter"), subjects.snowman(), 0.0, 6.0, 90)
    cameras = [Camera(0.0, 0.0, 1.5, 90.0, 36 * away, 64.0) for away in _AWAY_AND_BACK]
    frames = np.stack([render(world, camera) for camera in cameras])
    clip = root / "Real" / "001"
    for folder in ("FRAMES", "raw"):
        (clip / folder).mkdir(parents=True)
    write_video(clip / "001.mp4", [frames], fps=30, lossless=False)
    Image.fromarray(frames[0]).save(clip / "FRAMES" / "frame_0001.jpg", quality=95)
    np.savez(clip / "raw" / "001_mapanything.npz", cam_c2w=_camera_to_world(cameras), intrinsic=cameras[0].matrix())
    exits, reenters = _out_of_view(world, cameras)
    _sheet(root / "Real" / "Real_ExitReenter.xlsx", {"id": 1, "exit": exits, "reenter": reenters})
    first = "data/Real_Raw/001/FRAMES/frame_0001.jpg"
    _table(
        root / "sam3_metadata" / "real_metadata.csv",
        {"video_id": 1, "subject": "a snowman", "full_image_path": first, "prompt": prompt},
    )


def _camera_to_world(cameras: Sequence[Camera]) -> Vector:
    """OpenCV camera axes, in a right-handed world: east, north, up."""
    poses = np.tile(np.eye(4), (len(cameras), 1, 1))
    for pose, camera in zip(poses, cameras, strict=True):
        pose[:3] = np.column_stack([*camera.axes, camera.position])[[1, 0, 2]]
    return poses


def _out_of_view(world: World, cameras: Sequence[Camera]) -> tuple[int, int]:
    """The first frame without the subject, and the first that has it again."""
    hidden = []
    for index, camera in enumerate(cameras):
        corners = outline(world.solids[-1][-1].project(camera.matrix() @ camera.axes, camera.position))
        if corners is None or (corners.max(axis=1) < 0).any() or (corners.min(axis=1) > (WIDTH, HEIGHT)).any():
            hidden.append(index)
    return hidden[0], hidden[-1] + 1


def _sheet(path: Path, row: dict[str, object]) -> None:
    book = Workbook()
    for cells in (row.keys(), row.values()):
        book.worksheets[0].append(list(cells))
    book.save(path)


def _table(path: Path, row: dict[str, object]) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([row.keys(), row.values()])
