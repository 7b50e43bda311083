"""Whether a video's camera made the turn that it was asked for. This module is light until a check runs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from memtax.core.camera import Lens, Poses
from memtax.core.errors import ConfigError
from memtax.core.protocol import Frame
from memtax.metrics.profiles import MEMTAX, STRETCHED_SIZE
from memtax.metrics.scores import CameraCheck

if TYPE_CHECKING:
    from memtax.media.read import Source

CAMERA_CHECK_VERSION = 1
"""Raise it with any change that can alter a measured turn or a flag."""

ASSUMED_HFOV = 60.0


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
    from memtax.media.read import count_frames, frame_size, read_frames
    from memtax.metrics.camera.judging import Command, judge
    from memtax.metrics.camera.tracking import Tracker
    from memtax.metrics.libraries import single_threaded_opencv

    check_fov(hfov=hfov, vfov=vfov)
    width = ASSUMED_HFOV if hfov is None else float(hfov)
    tracker = Tracker(Lens.square_pixels(width, *frame_size(video)) if vfov is None else Lens(width, vfov))
    frames = count_frames(video)
    command = None if commanded is None else Command.from_poses(commanded, frames)
    # A closure video without poses is taken to turn round half way, as the protocol's do.
    turnaround = command.peak_frame if command else (frames - 1) // 2 if closure else None

    kept = []
    with single_threaded_opencv():
        for index, frame in enumerate(read_frames(video)):
            tracker.add(frame)
            if closure and index in (0, turnaround):
                kept.append(frame)
    judgement = judge(tracker.motion(), command)
    psnr, ssim = _likeness(kept[0], kept[1]) if len(kept) == 2 else (None, None)
    return CameraCheck(
        flag=judgement.flag,
        reason=judgement.reason,
        peak_turn_deg=judgement.peak,
        commanded_turn_deg=command.peak if command else None,
        axis="pitch" if judgement.axis else "yaw",
        hfov=width,
        hfov_assumed=hfov is None,
        turnaround_frame=judgement.peak_frame if turnaround is None else turnaround,
        turnaround_psnr=psnr,
        turnaround_ssim=ssim,
    )


def _likeness(first: Frame, other: Frame) -> tuple[float, float]:
    """PSNR and SSIM as the `memtax` profile defines them."""
    from skimage.metrics import mean_squared_error

    from memtax.media.images import resize
    from memtax.metrics.psnr import decibels
    from memtax.metrics.ssim import library_ssim

    a, b = (resize(frame, *STRETCHED_SIZE) for frame in (first, other))
    return decibels(float(mean_squared_error(a, b)), MEMTAX), library_ssim(a, b)
