"""The rules that turn a measured motion and a commanded one into a flag. Angles are in degrees."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from memtax.core.camera import Poses
from memtax.metrics.camera.rotations import Array, nearest_rotation, spread, summed_rotation, summed_turns
from memtax.metrics.camera.tracking import STILL_FLOW, Motion
from memtax.metrics.scores import Flag

_FROZEN = 3.0
_SMALLEST_COMMAND = 10.0
# Two thirds of task A's 90° is more than CASM's field of view, so a video that passes has left its first view.
_ENOUGH = 2 / 3
_TOO_MUCH = 3 / 2
_OFF_PATH, _OFF_PATH_SHARE = 20.0, 1 / 8
"""A camera is off its path if its mean error exceeds both these degrees and this share of the mean commanded turn."""
_NEAR_SCENE = 10.0  # Metres. A step to the side looks like a turn, by the angle that it makes at the scene.
_SIDES = (("left", "right"), ("down", "up"))


@dataclass(frozen=True)
class CommandedTurn:
    """The commanded motion at each of the video's frames, in the terms of `Motion`."""

    rotations: Array
    turns: Array
    sidesteps: Array
    """Metres to the right and upwards, summed in the camera's own axes."""
    axis: int
    peak: float
    peak_frame: int

    @classmethod
    def from_poses(cls, poses: Poses, frames: int) -> CommandedTurn:
        rotations = poses[0, :3, :3].T @ poses[:, :3, :3]
        steps = np.einsum("ni,nij->nj", np.diff(poses[:, :3, 3], axis=0), poses[:-1, :3, :3])
        sidesteps = np.vstack([np.zeros(2), steps[:, :2] * [1, -1]]).cumsum(axis=0)
        turns = summed_turns(rotations)
        row, axis = _largest_turn(turns)
        peak_frame = int(np.abs(np.linspace(0, len(poses) - 1, frames) - row).argmin())
        at_frames = nearest_rotation(spread(rotations, frames)), spread(turns, frames), spread(sidesteps, frames)
        return cls(*at_frames, axis, _rounded(turns[row, axis]), peak_frame)


@dataclass(frozen=True)
class Judgement:
    """`axis` is 0 for yaw and 1 for pitch."""

    axis: int
    peak: float | None = None
    peak_frame: int | None = None
    flag: Flag | None = None
    reason: str | None = None


def judge(motion: Motion, command: CommandedTurn | None, errors: Array | None, *, allows_travel: bool) -> Judgement:
    """`errors` are those of each frame, where there is a command and the camera could be tracked."""
    judgement = _judge_turn(motion, command)
    if command is None or errors is None or judgement.flag not in (None, "unknown"):
        return judgement
    asked = summed_rotation(command.rotations)
    miss = errors.mean() - max(_OFF_PATH, _OFF_PATH_SHARE * np.linalg.norm(asked, axis=1).mean())
    if miss <= 0:
        return judgement
    finding = f"The camera points {errors.mean():.1f}° from where it was asked to, on average"
    unseen = np.linalg.norm(np.diff(asked, axis=0), axis=1)[motion.lost[1:]].sum()
    sidestep = 0.0 if allows_travel else np.abs(command.sidesteps).max()
    if excuse := _excuse(motion, miss, unseen, sidestep):
        return replace(judgement, flag="unknown", reason=f"{finding}, but {excuse}.")
    return replace(judgement, flag="off_path", reason=f"{finding}.")


def _judge_turn(motion: Motion, command: CommandedTurn | None) -> Judgement:
    """Judges by the widest turn to the side, or up or down."""
    widest_frame, axis = _largest_turn(motion.turns)
    if obstacle := motion.obstacle:
        return Judgement(command.axis if command else axis, flag="unknown", reason=obstacle)
    if command is None:
        return _judge_without_command(motion)

    widest = abs(motion.turns[widest_frame, axis])
    measured, asked = motion.turns[:, command.axis], command.turns[:, command.axis]
    # A path may swing to both sides, so the whole curve tells the direction, and not its larger peak.
    follows = measured @ asked >= 0
    side = 1 if follows == (command.peak >= 0) else -1
    frame = int((side * measured).argmax())
    peak, wanted = float(measured[frame]), abs(command.peak)
    judgement = Judgement(command.axis, _rounded(peak), frame)
    finding = (
        f"The camera turns {_in_words(peak, command.axis)} where {_in_words(command.peak, command.axis)} was asked for"
    )

    # `miss` is how many degrees the camera is past the limit of this flag.
    flag: Flag
    if wanted < _SMALLEST_COMMAND:
        flag, miss = "wrong_way", widest - wanted - _SMALLEST_COMMAND
        turn = _in_words(_rounded(motion.turns[widest_frame, axis]), axis)
        finding = f"The camera turns {turn} where it was asked to keep its direction"
    elif widest < _FROZEN:
        flag, miss = "frozen", _ENOUGH * wanted - widest
    elif follows and abs(peak) > wanted:
        flag, miss = "over_turn", abs(peak) - max(_TOO_MUCH * wanted, wanted + _SMALLEST_COMMAND)
    elif follows or abs(peak) < _FROZEN:
        flag, miss = "short_turn", _ENOUGH * wanted - abs(peak)
    else:
        flag, miss = "wrong_way", _ENOUGH * wanted + abs(peak)
    if miss <= 0:
        return judgement
    unseen = np.abs(np.diff(asked))[motion.lost[1:]].sum()
    if excuse := _excuse(motion, miss, unseen, np.abs(command.sidesteps[:, command.axis]).max()):
        return replace(judgement, flag="unknown", reason=f"{finding}, but {excuse}.")
    return replace(judgement, flag=flag, reason=f"{finding}.")


def _judge_without_command(motion: Motion) -> Judgement:
    frame, axis = _largest_turn(motion.turns)
    turn = motion.turns[frame, axis]
    judgement = Judgement(axis, _rounded(turn), frame)
    if abs(turn) >= _FROZEN:
        return judgement
    finding = f"The camera turns by {abs(turn):.1f}° at most"
    if motion.lost.any():
        return replace(judgement, flag="unknown", reason=f"{finding}, but {motion.untracked}.")
    return replace(judgement, flag="frozen", reason=f"{finding}.")


def _excuse(motion: Motion, miss: float, unseen: float, sidestep: float) -> str | None:
    """What could make a camera that obeyed appear to miss by this much, if anything.

    `unseen` is the turn that was asked for during the lost frames, and `sidestep` the metres that may read as a turn.
    """
    if unseen >= miss:
        return motion.untracked
    # A picture that stands still shows no translation either.
    if motion.moved > STILL_FLOW and unseen + np.degrees(sidestep / _NEAR_SCENE) >= miss:
        return f"the commanded {sidestep:.1f} m of translation could explain that"
    return None


def _largest_turn(turns: Array) -> tuple[int, int]:
    """The first row, and the axis, of the largest turn. Rounding keeps noise from choosing among repeated poses."""
    return divmod(int(np.abs(turns).round(6).argmax()), 2)


def _rounded(angle: float) -> float:
    return round(float(angle), 3) + 0.0  # The sum turns -0.0 into 0.0.


def _in_words(angle: float, axis: int) -> str:
    negative, positive = _SIDES[axis]
    return f"{abs(angle):.1f}° {positive if angle >= 0 else negative}"
