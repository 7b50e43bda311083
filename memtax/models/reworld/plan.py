"""ReWorld's latent count and its two camera inputs, built as its training loader builds them."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from memtax.core.camera import Poses, hold_last
from memtax.models.upstream import without_position_noise

BLOCK = 4
"""Latents generated at a time."""
HELD = 6
"""The first block and the five latest, which are always in view. Older ones go to the bank."""
FIRST_LATENTS = {"block": BLOCK, "single": 1}
"""How many latents hold the first frame, for each value of the `first_frame` option."""


def generated_latents(frames: int) -> int:
    """Whole blocks that cover every frame after the first, at four frames a latent."""
    return BLOCK * math.ceil((frames - 1) / (4 * BLOCK))


def bank_slots(frames: int, budget_blocks: int, bank_blocks: int) -> int:
    """As many as this rollout can fill, since upstream pins host memory for all of them at once."""
    banked = 1 + generated_latents(frames) // BLOCK - HELD
    return max(min(banked, bank_blocks), budget_blocks - HELD)


def image_copies(first_latents: int) -> int:
    """How many frames encode to this many latents. The last of them is the rollout's frame 0."""
    return 4 * first_latents - 3


def latent_poses(poses: Poses) -> Poses:
    """The pose of each generated latent. Latent k holds frames 4k − 3 to 4k, and takes the middle of them."""
    padded = without_position_noise(hold_last(poses, 1 + 4 * generated_latents(len(poses))))
    return _halfway(padded[2::4], padded[3::4])


def _halfway(start: Poses, end: Poses) -> Poses:
    """The middle of the screw motion from each start to its end: half of the step, done twice, is the step."""
    step = np.linalg.inv(start) @ end
    # The rotation nearest to I + R turns half as far as R.
    left, _, right = np.linalg.svd(np.eye(3) + step[:, :3, :3])
    half = np.tile(np.eye(4), (len(step), 1, 1))
    half[:, :3, :3] = left @ right
    half[:, :3, 3:] = np.linalg.solve(np.eye(3) + half[:, :3, :3], step[:, :3, 3:])
    return start @ half


def ray_maps(poses: Poses, rows: int, columns: int) -> NDArray[np.float64]:
    """[direction, origin × direction] for each token, shaped (poses, rows, columns, 6), in metres.

    The model was trained with focal lengths of one image width and one image height, whatever the clip's lens.
    """
    x, y = np.meshgrid((np.arange(columns) + 0.5) / columns - 0.5, (np.arange(rows) + 0.5) / rows - 0.5)
    rays = np.stack([x, y, np.ones_like(x)], axis=-1)
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    directions = np.einsum("nij,hwj->nhwi", poses[:, :3, :3], rays)
    return np.concatenate([directions, np.cross(poses[:, None, None, :3, 3], directions)], axis=-1)


def pose_context(poses: Poses, first_latents: int) -> Poses:
    """What attention is told: the origin for the first frame's latents, then the poses scaled into the unit cube."""
    context = np.concatenate([np.tile(np.eye(4), (first_latents, 1, 1)), poses])
    context[:, :3, 3] /= max(np.abs(context[:, :3, 3]).max(), 1e-6)
    return context
