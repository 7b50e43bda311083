"""A room that can be filmed along any path, and that path as the field's tools write it."""

import json
import struct
from functools import cache

import cv2
import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from memtax.config import read_config
from memtax.media.write import write_video
from memtax.run.context import Context
from tests.support.datasets import put, sample_list
from tests.support.project import Project, to_toml

SIZE = (160, 90)
HFOV = 60
FOCAL = 80 / np.tan(np.radians(HFOV / 2))
VFOV = np.degrees(2 * np.arctan(45 / FOCAL))
K = [[FOCAL, 0, 80], [0, FOCAL, 45], [0, 0, 1]]
TO_OPENGL = np.diag([1.0, -1, -1, 1])


def path_of(frames, yaw=30, pitch=5, to=(0.8, 0, 0.8)):
    """An even turn and an even walk from the origin."""
    share = np.linspace(0, 1, frames)[:, None]
    poses = np.tile(np.eye(4), (frames, 1, 1))
    poses[:, :3, :3] = Rotation.from_euler("YX", share * (yaw, pitch), degrees=True).as_matrix()
    poses[:, :3, 3] = share * to
    return poses


def elsewhere(poses):
    """The same path in a world whose origin and axes are not the first camera's."""
    world = np.eye(4)
    world[:3, :3], world[:3, 3] = Rotation.from_rotvec([0.2, 0.7, -0.1]).as_matrix(), (2, -1, 3)
    return world @ poses


def stored_as(poses, convention):
    matrices = poses @ TO_OPENGL if convention.startswith("opengl") else poses
    return np.linalg.inv(matrices) if convention.endswith("w2c") else matrices


@cache
def wallpaper():
    coarse = np.random.default_rng(0).integers(0, 256, (90, 180, 3), dtype=np.uint8)
    return np.array(Image.fromarray(coarse).resize((1440, 720), Image.Resampling.BICUBIC))


def film(poses, size=SIZE):
    """The wall is a sphere of 4 m round the origin. Another size stretches the same view."""
    x, y = np.meshgrid(*((np.arange(side) + 0.5) / side - 0.5 for side in size))
    rays = np.stack([x * SIZE[0] / FOCAL, y * SIZE[1] / FOCAL, np.ones_like(x)], -1)
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    frames = []
    for pose in poses:
        directions, origin = rays @ pose[:3, :3].T, pose[:3, 3]
        along = directions @ origin
        points = origin + directions * (np.sqrt(along**2 + 16 - origin @ origin) - along)[..., None]
        across, down = np.arctan2(points[..., 0], points[..., 2]), np.arcsin(points[..., 1] / 4)
        frames.append(wallpaper()[(down / np.pi * 720 + 360).astype(int), (across / np.pi * 720 + 719).astype(int)])
    return np.stack(frames)


def film_indoors(poses, lens, size=SIZE, walls=(1.2, 1.0, 1.5)):
    """A box round the origin, with its walls at these distances. Near walls make a step look like a turn."""
    x, y = np.meshgrid(*(np.arange(side) + 0.5 for side in size))
    rays = np.stack([x, y, np.ones_like(x)], -1) @ np.linalg.inv(lens.matrix(*size)).T
    frames = []
    for pose in poses:
        directions, origin = rays @ pose[:3, :3].T, pose[:3, 3]
        with np.errstate(divide="ignore"):
            reach = ((np.copysign(walls, directions) - origin) / directions).min(axis=-1, keepdims=True)
        points = origin + directions * reach
        across = np.arctan2(points[..., 0], points[..., 2])
        down = np.arctan2(points[..., 1], np.hypot(points[..., 0], points[..., 2]))
        maps = (np.float32(angle / np.pi * 720 + middle) for angle, middle in ((across, 720), (down, 360)))
        frames.append(cv2.remap(wallpaper(), *maps, cv2.INTER_LINEAR))
    return np.stack(frames)


def numbered(count):
    """Each frame is filled with its number."""
    return np.arange(count, dtype=np.uint8)[:, None, None, None] * np.ones((18, 32, 3), np.uint8)


def video(path, frames):
    write_video(put(path), [frames], fps=16, lossless=True)
    return path


def _rows(path, rows, header=""):
    np.savetxt(path, rows, fmt="%.12f", header=header, comments="")


def _realestate10k(path, poses):
    lens = np.tile([FOCAL / 160, FOCAL / 90, 0.5, 0.5, 0, 0], (len(poses), 1))
    rows = np.c_[np.arange(len(poses)) * 33366, lens, np.linalg.inv(poses)[:, :3].reshape(-1, 12)]
    _rows(path, rows, "https://www.youtube.com/watch?v=0")


def _transforms(path, poses):
    frames = [
        {"file_path": f"images/frame_{index + 1}.png", "transform_matrix": (pose @ TO_OPENGL).tolist()}
        for index, pose in enumerate(poses)
    ]
    frames.sort(key=lambda frame: frame["file_path"])
    put(path, json.dumps({"fl_x": FOCAL * 4, "fl_y": FOCAL * 4, "w": 640, "h": 360, "frames": frames}, indent=1))


def _blender(path, poses):
    frames = [{"transform_matrix": (pose @ TO_OPENGL).tolist()} for pose in poses]
    put(path, json.dumps({"camera_angle_x": np.radians(HFOV), "frames": frames}))


def _numbered(path, poses):
    frames = {str(index): {"extrinsic": pose.tolist(), "K": K} for index, pose in enumerate(poses)}
    put(path, json.dumps(frames, sort_keys=True))


def _colmap_images(poses):
    """With ids that go against the names."""
    for index, view in reversed(list(enumerate(np.linalg.inv(poses)))):
        x, y, z, w = Rotation.from_matrix(view[:3, :3]).as_quat()
        yield len(poses) - index, (w, x, y, z, *view[:3, 3]), f"my clip/{index:03d}.png"


def _colmap_text(path, poses):
    lines = ["# Image list with two lines of data per image:"]
    for image, numbers, name in _colmap_images(poses):
        lines += [f"{image} {' '.join(map(str, numbers))} 7 {name}", "12.5 3.25 -1 " * (image % 6)]
    put(path, "\n".join(lines) + "\n")
    put(
        path.with_name("cameras.txt"), f"# Camera list\n1 PINHOLE 9 9 9 9 4 4\n7 SIMPLE_RADIAL 160 90 {FOCAL} 80 45 0\n"
    )


def _colmap_binary(folder, poses):
    content = struct.pack("<Q", len(poses))
    for image, numbers, name in _colmap_images(poses):
        content += struct.pack("<I7dI", image, *numbers, 7) + name.encode() + b"\0"
        content += struct.pack("<Q", image % 3) + struct.pack("<ddq", 12.5, 3.25, -1) * (image % 3)
    put(folder / "sparse/0/images.bin", content)
    cameras = struct.pack("<QIIQQ3d", 2, 1, 0, 9, 9, 9, 4, 4) + struct.pack(
        "<IIQQ4d", 7, 1, 160, 90, FOCAL, FOCAL, 80, 45
    )
    put(folder / "sparse/0/cameras.bin", cameras)


def quaternions(poses):
    """Rows of a position and a quaternion with w last."""
    return np.c_[poses[:, :3, 3], Rotation.from_matrix(poses[:, :3, :3]).as_quat()]


def _tum(path, poses):
    seconds = 1305031102.1753 + np.arange(len(poses)) / 30
    _rows(path, np.c_[seconds, quaternions(poses)], "# timestamp tx ty tz qx qy qz qw")


def _file_for_each(folder, poses):
    for index, pose in enumerate(poses):
        _rows(put(folder / f"{index}.txt"), pose)


WITH_LENS = {
    "re10k.txt": _realestate10k,
    "transforms.json": _transforms,
    "blender.json": _blender,
    "numbered.json": _numbered,
    "images.txt": _colmap_text,
    "colmap": _colmap_binary,
    "sana.npz": lambda path, poses: np.savez(path, c2w=poses, intrinsics=[K] * len(poses)),
    "views.npz": lambda path, poses: np.savez(path, w2c=np.linalg.inv(poses), intrinsics=[FOCAL, FOCAL, 80, 45]),
}
WITHOUT_LENS = {
    "poses.npy": np.save,
    "batch.npy": lambda path, poses: np.save(path, poses[None, :, :3]),
    "flat.npy": lambda path, poses: np.save(path, poses.reshape(-1, 16)),
    "vipe.npz": lambda path, poses: np.savez(path, data=poses[::-1], inds=np.arange(len(poses))[::-1]),
    "kitti.txt": lambda path, poses: _rows(path, poses[:, :3].reshape(-1, 12)),
    "traj.txt": lambda path, poses: _rows(path, poses.reshape(-1, 16)),
    "brackets.txt": lambda path, poses: put(path, "".join(f"{pose.tolist()}\n" for pose in poses)),
    "tum.txt": _tum,
    "each": _file_for_each,
    "spatialvid.npy": lambda path, poses: np.save(path, quaternions(np.linalg.inv(poses))),
}
FORMATS = WITH_LENS | WITHOUT_LENS


def write_poses(folder, name, poses):
    FORMATS[name](folder / name, poses)
    return folder / name


def dataset(folder, *lines, methods=None, top=None, **keys):
    """Write a config with the dataset `rooms`, and return a run's context. A line has the usual values by default."""
    usual = {"id": "a", "video": "truth.mp4", "prompt": "A room.", "poses": "poses.npy", "hfov": HFOV}
    sample_list(folder / "clips.jsonl", *(usual | line for line in lines or [{}]))
    config = {"metrics": ["psnr", "ssim"], "profile": "own", "profiles": {"own": {"size": "native"}}, **(top or {})}
    config |= {"datasets": {"rooms": {"clips": "clips.jsonl", **keys}}, "methods": methods or {"freeze": {}}}
    file = put(folder / "memtax.toml", to_toml(config))
    return Context(file, read_config(file))


def only_case(context):
    (case,) = context.cases.values()
    return case


class SmallProject(Project):
    """It scores frames at their own size, and measures no revisit gain."""

    def configure(self, toy=None, **keys):
        small = {"profile": "own", "profiles": {"own": {"size": "native"}}, "revisit_gain": False}
        super().configure(toy, **small | keys)
