"""Fitting a sample's request to a method's `length`, `pose_every`, `keys` and `size`."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from memtax.config.methods import MethodTable
from memtax.core.camera import Poses, hold_last
from memtax.core.errors import ConfigError
from memtax.core.keyboard import press_keys
from memtax.core.protocol import Request
from memtax.core.views import SAME_DEG, SAME_M
from memtax.datasets.sample import Sample
from memtax.media.images import resize
from memtax.run.spec.method import Method

MOST_OFF_DEG, MOST_OFF_M = 5.0, 0.25
"""How far the keys may stray from the sample's path."""
MOST_OPEN_DEG = 1.0
"""How far they may leave a closure task from its last view."""


def commanded_path(method: Method, sample: Sample) -> Poses:
    """The poses that the method is asked to follow, one for each stored frame. It raises if its keys cannot."""
    poses = sample.trajectory()
    return _shaped_path(method, sample, poses)[0][: len(poses)]


def shaped(request: Request, method: Method, sample: Sample) -> Request:
    """The sample's request as this method takes it."""
    poses, keys = _shaped_path(method, sample, request.camera_to_world)
    request = replace(request, camera_to_world=poses, pose_every=method.table.pose_every, keys=keys)
    return _stretched(request, method.table.size) if method.table.size else request


def _stretched(request: Request, size: tuple[int, int]) -> Request:
    """The lens is two fields of view, which stretching leaves as they are."""
    context = request.context_frames
    if context is not None:
        context = np.stack([resize(frame, *size) for frame in context])
    return replace(request, first_frame=resize(request.first_frame, *size), context_frames=context)


def _shaped_path(method: Method, sample: Sample, poses: Poses) -> tuple[Poses, list[list[str]] | None]:
    table = method.table
    padded = hold_last(poses, table.padded_length(len(poses)))
    if not table.keys:
        return padded, None
    targets, closure = padded[:: table.pose_every].copy(), _closure_frame(sample, poses)
    if closure is not None:
        # The closure frame may fall within a step, so the camera aims to be back when that step starts.
        targets[closure // table.pose_every] = poses[closure]
    presses = press_keys(targets, table.keys.turn, table.keys.move)
    pressed = presses.path(len(padded), table.pose_every)
    if fault := _why_not_followed(table, poses, pressed[: len(poses)], closure):
        raise ConfigError(f"{method.where}.keys cannot follow the path of {sample.id}: {fault}")
    return pressed, presses.keys


def _closure_frame(sample: Sample, poses: Poses) -> int | None:
    """The frame that is compared with the first. The path of a sample that has only an image need not come back."""
    frame = sample.task.closure_frame % len(poses)
    [degrees], [metres] = _apart(poses[[0]], poses[[frame]])
    return frame if sample.task.closure and degrees <= SAME_DEG and metres <= SAME_M else None


def _why_not_followed(table: MethodTable, poses: Poses, pressed: Poses, closure: int | None) -> str | None:
    degrees, metres = _apart(poses, pressed)
    if degrees.max() > MOST_OFF_DEG:
        off = f"{degrees.max():.1f}° off at frame {degrees.argmax()}, and {MOST_OFF_DEG:g}° is the limit"
    elif metres.max() > MOST_OFF_M:
        off = f"{metres.max():.2f} m off at frame {metres.argmax()}, and {MOST_OFF_M:g} m is the limit"
    elif closure is not None and degrees[closure] > MOST_OPEN_DEG:
        return f"they end {degrees[closure]:.1f}° from the first view. Use a path whose turns are multiples of `turn`."
    else:
        return None
    step = min(table.pose_every, len(poses) - 1)
    turns, moves = _apart(poses[:-step], poses[step:])
    return (
        f"they are {off}. In one step the path turns up to {turns.max():.2f}° and moves up to {moves.max():.3f} m, "
        "and no key rolls or rises. Check `turn`, `move` and `pose_every`, or leave this sample out."
    )


def _apart(first: Poses, second: Poses) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The angle in degrees, and the distance in metres, between each two poses."""
    trace = np.einsum("nij,nij->n", first[:, :3, :3], second[:, :3, :3])
    degrees = np.degrees(np.arccos(np.clip((trace - 1) / 2, -1, 1)))
    return degrees.round(4), np.linalg.norm(first[:, :3, 3] - second[:, :3, 3], axis=1)
