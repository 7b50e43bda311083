"""A model with perfect memory of a room that is papered with real frames, and the ways in which its camera errs."""

import cv2
import numpy as np

from memtax.media.read import Picked, read_frames

WIDTH, HEIGHT = 320, 176
WALLS = {
    "worldmark-rollouts/lyra.mp4": (0, 160, 320),
    "realestate10k-walks/0bf152ef84195293.mp4": (0,),
    "realestate10k-walks/0c9b371cc6225682.mp4": (0,),
    "realestate10k-walks/0f68374b76390082.mp4": (0,),
}


def panorama(real_data, walls=WALLS):
    frames = [frame for name, some in walls.items() for frame in read_frames(Picked(real_data / name, some))]
    return np.hstack([cv2.resize(frame, (2304 // len(frames), 256), interpolation=cv2.INTER_AREA) for frame in frames])


def film(walls, yaws, lens, size=(WIDTH, HEIGHT)):
    """The walls stand on a cylinder round the camera."""
    x, y = np.meshgrid(*(np.arange(side) + 0.5 for side in size))
    x, y, _ = np.moveaxis(np.stack([x, y, np.ones_like(x)], -1) @ np.linalg.inv(lens.matrix(*size)).T, -1, 0)
    height, width, _ = walls.shape
    radius = width / (2 * np.pi)
    across, down = (radius * np.arctan(x)).astype("f4"), (height / 2 + radius * y / np.hypot(x, 1)).astype("f4")
    starts = [np.float32((yaw + 30) % 360 / 360 * width) for yaw in yaws]
    return np.stack([cv2.remap(walls, across + at, down, cv2.INTER_CUBIC, None, cv2.BORDER_WRAP) for at in starts])


def yaws_of(poses):
    return np.degrees(np.unwrap(np.arctan2(poses[:, 0, 2], poses[:, 2, 2])))


def ending_off(yaws, degrees, by_frame=323):
    return yaws + np.minimum(np.arange(len(yaws)) / by_frame, 1) * degrees


def late(yaws, frames):
    return yaws[(np.arange(len(yaws)) - frames).clip(0)]
