"""The camera check of one video, fed a frame at a time."""

from __future__ import annotations

from memtax.core.camera import Lens
from memtax.core.protocol import Frame
from memtax.metrics.camera.check import ASSUMED_HFOV, Commanded, check_fov
from memtax.metrics.camera.judging import Command, judge
from memtax.metrics.camera.tracking import Tracker
from memtax.metrics.metric import Watcher
from memtax.metrics.profiles import MEMTAX, STRETCHED_SIZE
from memtax.metrics.scores import CameraCheck


class CameraWatcher(Watcher):
    def __init__(self, frames: int, commanded: Commanded, *, closure: bool) -> None:
        check_fov(hfov=commanded.hfov, vfov=commanded.vfov)
        self.frames = range(frames)
        self._commanded, self._closure = commanded, closure
        self._hfov = ASSUMED_HFOV if commanded.hfov is None else float(commanded.hfov)
        self._command = None if commanded.poses is None else Command.from_poses(commanded.poses, frames)
        # A closure video without poses is taken to turn round half way, as the protocol's do.
        self._turnaround = self._command.peak_frame if self._command else (frames - 1) // 2 if closure else None
        self._kept: list[Frame] = []

    def see(self, index: int, frame: Frame) -> None:
        if not index:
            vfov, (height, width, _) = self._commanded.vfov, frame.shape
            lens = Lens.square_pixels(self._hfov, width, height) if vfov is None else Lens(self._hfov, vfov)
            self._tracker = Tracker(lens)
        self._tracker.add(frame)
        if self._closure and index in (0, self._turnaround):
            self._kept.append(frame)

    def check(self) -> CameraCheck:
        judgement = judge(self._tracker.motion(), self._command)
        psnr, ssim = _likeness(*self._kept) if len(self._kept) == 2 else (None, None)
        return CameraCheck(
            flag=judgement.flag,
            reason=judgement.reason,
            peak_turn_deg=judgement.peak,
            commanded_turn_deg=self._command.peak if self._command else None,
            axis="pitch" if judgement.axis else "yaw",
            hfov=self._hfov,
            hfov_assumed=self._commanded.hfov is None,
            turnaround_frame=judgement.peak_frame if self._turnaround is None else self._turnaround,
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
