"""Checking and resampling camera paths."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from memtax.core.camera import Poses, turn_sizes
from memtax.core.errors import InputError, some

FOV_RANGE_DEG = (5.0, 170.0)
RIGID_TOLERANCE = 0.02
"""How far RᵀR may be from the identity. Estimators that work in bfloat16 stay inside it."""
MAX_MEAN_STEP_M = 1.0
"""A walk that was recorded in centimetres and read as metres is well past this."""
MAX_STEP_M = 5.0
MAX_TURN_DEG = 45.0
_VEHICLE_COSINE = 0.995
"""A vehicle's steps, in the camera's own axes, stay within about 6° of their mean direction. This is cos 6°."""


def checked_angle(angle: float) -> float:
    """A field of view as a user gives it. It raises ValueError, as a validator must."""
    narrowest, widest = FOV_RANGE_DEG
    if 0 < angle < math.pi:
        raise ValueError(f"{angle:g} is too narrow. Degrees, not radians: {angle:g} is {math.degrees(angle):.4g}°")
    if not narrowest <= angle <= widest:
        raise ValueError(f"{angle:g} is not a field of view from {narrowest:g}° to {widest:g}°")
    return angle


def rigid_poses(matrices: NDArray[np.float64], where: object, places: Sequence[str] = ()) -> Poses:
    """At least two 4×4 or 3×4 matrices as exactly rigid poses. NaN, scale, shear and mirroring are refused.

    `places` says where each is in its file, such as "line 3".
    """
    if matrices.ndim != 3 or matrices.shape[1:] not in ((4, 4), (3, 4)) or len(matrices) < 2:
        raise InputError(f"{where}: the poses have shape {matrices.shape}. Give (frames, 4, 4), with 2 frames or more.")

    def refuse(bad: ArrayLike, cause: str) -> None:
        if np.any(bad):
            rows = np.flatnonzero(bad).tolist()
            named = some(places[row] for row in rows) if places else f"pose {some(rows)} (counted from 0)"
            raise InputError(f"{where}: {cause} in {named}. Export or download the poses again.")

    refuse(~np.isfinite(matrices).all(axis=(1, 2)), "NaN or infinity")
    refuse((np.abs(matrices) > 1e12).any(axis=(1, 2)), "an impossibly large number")
    last_row = np.abs(matrices[:, 3:] - (0, 0, 0, 1)) > RIGID_TOLERANCE
    refuse(last_row.any(axis=(1, 2)), "the last row is not 0 0 0 1, as in a transposed matrix,")
    rotations = matrices[:, :3, :3]
    skew = np.abs(rotations.transpose(0, 2, 1) @ rotations - np.eye(3)) > RIGID_TOLERANCE
    refuse(skew.any(axis=(1, 2)), "the rotation is not rigid")
    refuse(np.linalg.det(rotations) < 0, "the axes are mirrored")

    left, _, right = np.linalg.svd(rotations)
    poses = np.tile(np.eye(4), (len(matrices), 1, 1))
    poses[:, :3, :3] = left @ right
    poses[:, :3, 3] = matrices[:, :3, 3]
    return poses


def poses_at(poses: Poses, positions: NDArray[np.float64]) -> Poses:
    """The poses at these places among the given ones, counted from 0: on straight lines and shortest arcs."""
    from scipy.spatial.transform import Rotation, Slerp

    rows, positions = np.arange(len(poses)), positions.clip(0, len(poses) - 1)
    result = np.tile(np.eye(4), (len(positions), 1, 1))
    result[:, :3, :3] = Slerp(rows, Rotation.from_matrix(poses[:, :3, :3]))(positions).as_matrix()
    for axis in range(3):
        result[:, axis, 3] = np.interp(positions, rows, poses[:, axis, 3])
    return result


def interpolate(poses: Poses, count: int) -> Poses:
    """`count` poses, the i-th at position i·(L−1)/(count−1) of the L given."""
    return poses_at(poses, np.arange(count) * (len(poses) - 1) / (count - 1))


def step_lengths(poses: Poses) -> NDArray[np.float64]:
    return np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1)


def check_steps(trajectory: Poses, where: object, units_fix: str) -> Poses:
    """The trajectory, if a camera could follow it. `units_fix` says what to do when all of it is too fast."""
    if fault := _speed_fault(trajectory, MAX_MEAN_STEP_M):
        raise InputError(f"{where}: {fault}. {units_fix}")
    _refuse_jumps(trajectory, where)
    return trajectory


def check_rollout(rollout: Poses, recorded: Poses, where: object, units_fix: str, table: str) -> Poses:
    """Like `check_steps`, for a rollout that is spread over a recorded path. A vehicle may go faster than a walker."""
    recorded_steps = step_lengths(recorded)
    limit = MAX_MEAN_STEP_M
    if recorded_steps.mean() > MAX_MEAN_STEP_M and _is_on_a_vehicle(recorded):
        limit = MAX_STEP_M
    fault = _speed_fault(rollout, limit)
    if not fault:
        _refuse_jumps(rollout, where)
        return rollout
    if recorded_steps.mean() > limit:
        raise InputError(f"{where}: {fault}. {units_fix} If that is right, lower `stride`.")
    needed = math.ceil(recorded_steps.sum() / limit) + 1
    raise InputError(
        f"{where}: with {len(recorded)} frames squeezed into {len(rollout)}, {fault}. Set `frames` "
        f"under [{table}] to {needed} or more, or take a part of the path with `end_frame`."
    )


def _speed_fault(trajectory: Poses, limit: float) -> str | None:
    """A few long steps are jumps, and no sign of other units."""
    steps = step_lengths(trajectory)
    if steps.mean() > limit and (steps > limit).sum() > 4:
        return f"the camera moves {steps.mean():.3g} m a frame on average, past the limit of {limit:g}"
    return None


def _is_on_a_vehicle(poses: Poses) -> bool:
    """Whether the camera keeps its angle to the way that it travels. In a hand, it sways and looks round.

    This tells a car in metres from a walk in smaller units, which seems just as fast.
    """
    world_steps = np.diff(poses[:, :3, 3], axis=0)
    camera_steps = np.einsum("ni,nij->nj", world_steps, poses[:-1, :3, :3])
    # A cycle drives the same road backwards, so steps against the longest one are turned round.
    longest = camera_steps[np.linalg.norm(camera_steps, axis=1).argmax()]
    camera_steps *= np.sign(camera_steps @ longest)[:, None]
    # The steps' sum is as long as the path only if they all point one way.
    return bool(np.linalg.norm(camera_steps.sum(axis=0)) > _VEHICLE_COSINE * step_lengths(poses).sum())


def _refuse_jumps(trajectory: Poses, where: object) -> None:
    steps = step_lengths(trajectory)
    turns = turn_sizes(trajectory[:-1], trajectory[1:])
    for sizes, limit, unit in ((steps, MAX_STEP_M, " m"), (turns, MAX_TURN_DEG, "°")):
        if sizes.max() > limit:
            raise InputError(
                f"{where}: the camera jumps {sizes.max():.3g}{unit} at frame {sizes.argmax() + 1} of the rollout, "
                f"past the limit of {limit:g}{unit}. Mend that pose, or leave this sample out."
            )
