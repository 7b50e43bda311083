"""The camera check of one video: its measured motion against the commanded one."""

from __future__ import annotations

from functools import cached_property
from typing import Literal

import numpy as np

from memtax.core.camera import Poses
from memtax.core.protocol import Frame
from memtax.media.images import resize
from memtax.media.read import Source, count_frames, read_frames
from memtax.metrics.camera import Commanded
from memtax.metrics.camera.judging import CommandedTurn, judge
from memtax.metrics.camera.rotations import Array, path_errors
from memtax.metrics.camera.tracking import Motion, Tracker
from memtax.metrics.kernels.libraries import single_threaded_opencv
from memtax.metrics.metric import Watcher
from memtax.metrics.profiles import MEMTAX, STRETCHED_SIZE
from memtax.metrics.psnr import decibels, mean_squared_error
from memtax.metrics.scores import CameraCheck


class MotionWatcher(Watcher):
    """Tracks the frames that it is shown."""

    def __init__(self, frames: range, commanded: Commanded, *, flow: bool = False) -> None:
        self.frames, self._commanded = frames, commanded
        self._flow_frames = len(frames) if flow else 0
        self._tracker: Tracker | None = None

    def see(self, index: int, frame: Frame) -> None:
        if not self._tracker:
            lens = self._commanded.lens_for(frame)
            self._tracker = Tracker(lens, walks=self._commanded.may_walk, flow_frames=self._flow_frames)
        self._tracker.add(frame)

    @cached_property
    def motion(self) -> Motion:
        """Read it after the last frame."""
        assert self._tracker
        return self._tracker.motion()


class CameraWatcher(MotionWatcher):
    """Tracks a whole video, and judges its motion."""

    def __init__(self, frames: int, commanded: Commanded, *, closure: bool, flow: bool = False) -> None:
        super().__init__(range(frames), commanded, flow=flow)
        self._closure = closure
        self._command = None if commanded.poses is None else CommandedTurn.from_poses(commanded.poses, frames)
        self._turnaround: int | None = None
        if self._command:
            self._turnaround = self._command.peak_frame
        elif closure:
            # A closure video without poses is taken to turn round half way, as the protocol's do.
            self._turnaround = (frames - 1) // 2
        self._first_and_turnaround: list[Frame] = []

    def see(self, index: int, frame: Frame) -> None:
        super().see(index, frame)
        if self._closure and index in (0, self._turnaround):
            self._first_and_turnaround.append(frame)

    def check(self, truth_poses: Poses | None = None) -> CameraCheck:
        """`truth_poses` is the ground truth's measured motion, which stands in for poses that the sample lacks."""
        motion, command = self.motion, self._command
        source: Literal["poses", "truth"] | None = "poses" if command else None
        if truth_poses is not None and not command:
            command, source = CommandedTurn.from_poses(truth_poses, len(self.frames)), "truth"
        tracked = not motion.obstacle
        errors = path_errors(motion.rotations, command.rotations) if command and tracked else None
        judgement = judge(motion, command, errors, allows_travel=self._commanded.may_walk)
        psnr = ssim = None
        if len(self._first_and_turnaround) == 2:
            psnr, ssim = _psnr_and_ssim(*self._first_and_turnaround)
        return CameraCheck(
            flag=judgement.flag,
            reason=judgement.reason,
            peak_turn_deg=judgement.peak,
            commanded_turn_deg=command.peak if command else None,
            axis="pitch" if judgement.axis else "yaw",
            hfov=self._commanded.hfov_or_assumed,
            hfov_assumed=self._commanded.hfov is None,
            turnaround_frame=judgement.peak_frame if self._turnaround is None else self._turnaround,
            turnaround_psnr=psnr,
            turnaround_ssim=ssim,
            command=source,
            measured_turns=_rounded(motion.turns[:, judgement.axis]) if tracked else [],
            commanded_turns=_rounded(command.turns[:, judgement.axis]) if command else [],
            errors=[] if errors is None else _rounded(errors),
        )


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
    asked = Commanded(commanded, hfov, vfov)
    watcher = CameraWatcher(count_frames(video), asked, closure=closure)
    with single_threaded_opencv():
        for index, frame in enumerate(read_frames(video)):
            watcher.see(index, frame)
        return watcher.check()


def _rounded(degrees: Array) -> list[float]:
    return (np.round(degrees, 2) + 0.0).tolist()  # The sum turns -0.0 into 0.0.


def _psnr_and_ssim(first: Frame, turnaround: Frame) -> tuple[float, float]:
    """As the `memtax` profile defines them."""
    from memtax.metrics.ssim.fast import ssim

    a, b = (resize(frame, *STRETCHED_SIZE) for frame in (first, turnaround))
    return decibels(mean_squared_error(a, b), MEMTAX), ssim(a, b)
