"""Whether a video's camera made the turn that it was asked for. This module is light until a check runs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from memtax.core.camera import Poses
from memtax.core.errors import ConfigError
from memtax.metrics.scores import CameraCheck

if TYPE_CHECKING:
    from memtax.media.read import Source

CAMERA_CHECK_VERSION = 1
"""Raise it with any change that can alter a measured turn or a flag."""

ASSUMED_HFOV = 60.0


@dataclass(frozen=True, eq=False)
class Commanded:
    """What is known of the camera that a video was asked for."""

    poses: Poses | None = None
    """They are spread evenly over the frames."""
    hfov: float | None = None
    vfov: float | None = None


def check_fov(**angles: float | None) -> None:
    for name, angle in angles.items():
        if angle is not None and not 1 <= angle <= 179:
            raise ConfigError(f"{name} is {angle}. Give the field of view in degrees, from 1 to 179.")


def check_camera(
    video: Source,
    *,
    hfov: float | None,
    vfov: float | None = None,
    commanded: Poses | None = None,
    closure: bool = False,
) -> CameraCheck:
    """Measure the video's turn and judge it against `commanded`, whose poses are spread evenly over the frames.

    Without `hfov` it is assumed, and without `vfov` pixels are square. Without `commanded`, only a camera that is
    frozen or cannot be tracked is flagged.
    """
    from memtax.media.read import count_frames, read_frames
    from memtax.metrics.camera.watcher import CameraWatcher
    from memtax.metrics.libraries import single_threaded_opencv

    check_fov(hfov=hfov, vfov=vfov)
    watcher = CameraWatcher(count_frames(video), Commanded(commanded, hfov, vfov), closure=closure)
    with single_threaded_opencv():
        for index, frame in enumerate(read_frames(video)):
            watcher.see(index, frame)
    return watcher.check()
