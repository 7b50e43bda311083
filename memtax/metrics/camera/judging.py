"""The rules that turn a measured motion and a commanded one into a flag. Angles are in degrees."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from memtax.core.camera import Poses
from memtax.core.errors import InputError
from memtax.metrics.camera.tracking import Array, Motion, right_and_up
from memtax.metrics.scores import Flag

_FROZEN = 3.0
_STILL = 1.5  # Tracks move less than this in a still video that flickers.
_SMALLEST_COMMAND = 10.0
# Two thirds of task A's 90° is more than CASM's field of view, so a video that passes has left its first view.
_ENOUGH = 2 / 3
_MOST_LOST = 0.25
_MOST_UNEXPLAINED = 0.35
_NEAR_SCENE = 10.0  # Metres. A step to the side looks like a turn, by the angle that it makes at the scene.
_SIDES = (("left", "right"), ("down", "up"))


@dataclass(frozen=True)
class Command:
    """The commanded motion at each of the video's frames, in the terms of `Motion.turns`."""

    turns: Array
    sidesteps: Array
    """Metres to the right and upwards, summed in the camera's own axes."""
    axis: int
    peak: float
    peak_frame: int

    @classmethod
    def from_poses(cls, poses: Poses, frames: int) -> Command:
        if poses.ndim != 3 or poses.shape[1:] != (4, 4) or not len(poses) or not np.isfinite(poses).all():
            raise InputError(f"The commanded poses are shaped {poses.shape}. Give one or more finite 4×4 matrices.")
        steps = np.zeros((len(poses), 4))
        for step, before, after in zip(steps[1:], poses, poses[1:], strict=False):
            right, down, _ = (after[:3, 3] - before[:3, 3]) @ before[:3, :3]
            step[:] = *right_and_up(before[:3, :3].T @ after[:3, :3]), right, -down
        path = steps.cumsum(axis=0)
        row, axis = _largest(path[:, :2])
        positions = np.linspace(0, len(poses) - 1, frames)
        spread = np.column_stack([np.interp(positions, np.arange(len(poses)), column) for column in path.T])
        peak_frame = int(np.abs(positions - row).argmin())
        return cls(spread[:, :2], spread[:, 2:], axis, _tidy(path[row, axis]), peak_frame)


@dataclass(frozen=True)
class Judgement:
    """`axis` is 0 for yaw and 1 for pitch."""

    axis: int
    peak: float | None = None
    peak_frame: int | None = None
    flag: Flag | None = None
    reason: str | None = None


def judge(motion: Motion, command: Command | None) -> Judgement:
    frame, axis = _largest(motion.turns)
    if obstacle := _obstacle(motion):
        return Judgement(command.axis if command else axis, flag="unknown", reason=obstacle)
    largest = Judgement(axis, _tidy(motion.turns[frame, axis]), frame)
    size = abs(motion.turns[frame, axis])
    if command is None:
        if size >= _FROZEN:
            return largest
        story = f"The camera turns by {size:.1f}° at most"
        if motion.lost.any():
            return replace(largest, flag="unknown", reason=f"{story}, but {_untracked(motion)}.")
        return replace(largest, flag="frozen", reason=f"{story}.")

    measured, asked = motion.turns[:, command.axis], command.turns[:, command.axis]
    # A path may swing to both sides, so the whole curve tells the direction, and not its larger peak.
    follows = measured @ asked >= 0
    side = 1 if follows == (command.peak >= 0) else -1
    frame = int((side * measured).argmax())
    peak, wanted = float(measured[frame]), abs(command.peak)
    judgement = Judgement(command.axis, _tidy(peak), frame)
    story = f"The camera turns {_words(peak, command.axis)} where {_words(command.peak, command.axis)} was asked for"

    flag: Flag
    if wanted < _SMALLEST_COMMAND:
        flag, miss = "wrong_way", size - wanted - _SMALLEST_COMMAND
        story = f"The camera turns {_words(largest.peak or 0, axis)} where it was asked to keep its direction"
    elif size < _FROZEN:
        flag, miss = "frozen", _ENOUGH * wanted - size
    elif follows or abs(peak) < _FROZEN:
        flag, miss = "short_turn", _ENOUGH * wanted - abs(peak)
    else:
        flag, miss = "wrong_way", _ENOUGH * wanted + abs(peak)
    if miss <= 0:
        return judgement
    if excuse := _excuse(motion, command, miss):
        return replace(judgement, flag="unknown", reason=f"{story}, but {excuse}.")
    return replace(judgement, flag=flag, reason=f"{story}.")


def _obstacle(motion: Motion) -> str | None:
    """Why no turn can be given, if so."""
    steps, lost = len(motion.lost) - 1, int(motion.lost.sum())
    if not steps:
        return "One frame shows no motion."
    if lost > _MOST_LOST * steps:
        return f"Too little texture: {_untracked(motion)}."
    if motion.unexplained > max(_STILL, _MOST_UNEXPLAINED * motion.flow):
        share = motion.unexplained / motion.flow
        return f"Too much translation or change in the scene: a turn leaves {share:.0%} of the motion unexplained."
    return None


def _excuse(motion: Motion, command: Command, miss: float) -> str | None:
    """What could make a camera that obeyed appear to miss by this much, if anything."""
    unseen = np.abs(np.diff(command.turns[:, command.axis]))[motion.lost[1:]].sum()
    if unseen >= miss:
        return _untracked(motion)
    sidestep = np.abs(command.sidesteps[:, command.axis]).max()
    # A picture that stands still shows no translation either.
    if motion.flow > _STILL and unseen + np.degrees(sidestep / _NEAR_SCENE) >= miss:
        return f"the commanded {sidestep:.1f} m of translation could explain that"
    return None


def _untracked(motion: Motion) -> str:
    return f"{motion.lost.sum()} of {len(motion.lost)} frames could not be tracked"


def _largest(turns: Array) -> tuple[int, int]:
    """The first row, and the axis, of the largest turn. Rounding keeps noise from choosing among repeated poses."""
    return divmod(int(np.abs(turns).round(6).argmax()), 2)


def _tidy(angle: float) -> float:
    return round(float(angle), 3) + 0.0  # The sum turns -0.0 into 0.0.


def _words(angle: float, axis: int) -> str:
    return f"{abs(angle):.1f}° {_SIDES[axis][bool(angle >= 0)]}"
