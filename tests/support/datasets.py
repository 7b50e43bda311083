"""Tiny downloads in the real layouts. Files that a test never decodes are empty."""

import json

import numpy as np
from openpyxl import Workbook
from PIL import Image

from memtax.core.camera import yaw_poses

INTRINSICS = [960.0, 960.0, 960.0, 540.0]


def put(path, content=b""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def image(path, size=(32, 18)):
    Image.new("RGB", size, "teal").save(put(path))
    return path


def workbook(path, rows):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    book.save(put(path))
    return path


def sample_list(path, *entries):
    return put(path, "".join(json.dumps(entry) + "\n" for entry in entries))


def unreal_track(frames):
    """Forward at 4 cm a frame, turning right by half a degree."""
    return {
        str(frame): {"position": [4.0 * frame, 0, -200], "rotation": [0, 0, frame / 2], "scale": [1, 1, 1]}
        for frame in range(frames)
    }


def casm_scene(root, scene, frames):
    folder = put(root / "frames" / scene / ".DS_Store").parent
    for frame in frames:
        (folder / f"{frame:04d}.png").touch()


def casm_poses(root, scene, track):
    return put(root / "jsons" / f"{scene}.json", json.dumps({"CineCameraActor": track}))


def walk(rows=12, metres=6.0):
    """A camera that walks the way it looks, through a right turn of 120°."""
    poses = yaw_poses(np.linspace(0, 120, rows))
    poses[1:, :3, 3] = np.cumsum(poses[:-1, :3, 2], axis=0) * metres / (rows - 1)
    return poses


def synthetic_clip(root, clip="Barnyard_001", *, split="Synthetic_processed", poses=None, frames=2):
    scene, _, number = clip.rpartition("_")
    folder = root / split / scene / clip
    for frame in range(frames):
        image(folder / f"RGB{int(number)}" / f"NewLevelSequence.{frame:04d}.jpg")
    if poses is not None:
        np.save(put(folder / str(int(number)) / "poses.npy"), poses)
        np.save(folder / str(int(number)) / "intrinsics.npy", [INTRINSICS] * 2)
    return folder


def real_clip(root, clip="007", *, split="Real", **arrays):
    folder = put(root / split / clip / f"{clip}.mp4").parent
    if arrays:
        np.savez(put(folder / "raw" / f"{clip}_mapanything.npz"), **arrays)
    return folder


def yaw_of(pose):
    return np.degrees(np.arctan2(pose[..., 0, 2], pose[..., 2, 2]))
