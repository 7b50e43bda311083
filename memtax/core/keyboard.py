"""A camera path as key presses, and the path that those presses ask for.

In one step a key turns the camera by `turn` degrees, or moves it by `move` metres. `left` and `right` turn about the
first frame's vertical, and `up` and `down` tilt. After the turn, `w a s d` move level with the first frame.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from memtax.core.camera import Poses, yaw_poses

_KEYS = (("w", "s"), ("d", "a"), ("right", "left"), ("up", "down"))
"""For each axis, the key that increases it and the one that decreases it."""


@dataclass(frozen=True)
class Presses:
    keys: list[list[str]]
    """The keys that are held in each step."""
    states: NDArray[np.float64]
    """The camera before the first step and after each: x and z in metres, then yaw and pitch in degrees."""

    def path(self, frames: int, frames_a_step: int) -> Poses:
        """A pose for each frame. The camera moves evenly within a step, and rests after the last."""
        times, steps = np.arange(frames) / frames_a_step, np.arange(len(self.states))
        x, z, yaw, pitch = (np.interp(times, steps, column) for column in self.states.T)
        tilts = np.tile(np.eye(4), (frames, 1, 1))
        tilts[:, 1, 1] = tilts[:, 2, 2] = np.cos(np.radians(pitch))
        tilts[:, 2, 1] = np.sin(np.radians(pitch))
        tilts[:, 1, 2] = -tilts[:, 2, 1]
        poses = yaw_poses(yaw) @ tilts
        poses[:, 0, 3], poses[:, 2, 3] = x, z
        return poses


def press_keys(targets: Poses, turn: float, move: float | None) -> Presses:
    """One step towards each target after the first. Without `move` the camera only turns.

    Each step starts from where the keys have really brought the camera, so rounding errors do not add up.
    """
    ahead = targets[:, :3, 2]
    yaws = np.degrees(np.unwrap(np.arctan2(ahead[:, 0], ahead[:, 2])))
    pitches = np.degrees(np.arctan2(-ahead[:, 1], np.hypot(ahead[:, 0], ahead[:, 2])))
    turns, tilts, position = 0, 0, np.zeros(2)
    keys, states = [], [np.zeros(4)]
    for target, yaw, pitch in zip(targets[1:], yaws[1:], pitches[1:], strict=True):
        right, up = _press(yaw / turn - turns), _press(pitch / turn - tilts)
        turns, tilts = turns + right, tilts + up
        forward = sideways = 0
        if move:
            sin, cos = np.sin(np.radians(turns * turn)), np.cos(np.radians(turns * turn))
            strides = np.array([[sin, cos], [cos, -sin]])
            forward, sideways = map(_press, strides @ (target[[0, 2], 3] - position) / move)
            position = position + move * np.array([forward, sideways]) @ strides
        signs = (forward, sideways, right, up)
        keys.append([more if sign > 0 else less for (more, less), sign in zip(_KEYS, signs, strict=True) if sign])
        states.append(np.array([*position, turns * turn, tilts * turn]))
    return Presses(keys, np.array(states))


def _press(steps_to_go: float) -> int:
    """1, -1 or 0. Rounding first keeps another machine's last digits from deciding a tie."""
    return int(np.sign(steps_to_go)) if round(abs(steps_to_go), 6) > 0.5 else 0
