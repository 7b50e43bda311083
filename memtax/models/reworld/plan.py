"""ReWorld's latent count and its two camera inputs, built as its training loader builds them.

The memory that it needs is computed from its shapes at 1280×704. Its speed is not known.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from memtax.core.camera import Poses, hold_last
from memtax.models.needs import RESIDENT, TEXT_ON_HOST, UMT5_GIB, Needs, Options, Placement
from memtax.models.upstream import without_position_noise

BLOCK = 4
"""Latents generated at a time."""
HELD = 6
"""The first block and the five latest, which are always in view. Older ones go to the bank."""
FIRST_LATENTS = {"block": BLOCK, "single": 1}
"""How many latents hold the first frame, for each value of the `first_frame` option."""

_LAYERS = 30
_LAYER_GIB = 2 * BLOCK * 880 * 3072 * 2 / 2**30
"""One block's keys and values in one layer: 880 tokens a latent, 3,072 wide, in bfloat16."""
_WEIGHTS_GIB = 12.4
"""The generator with its LoRA, and the VAE."""
_REST_GIB = 7.8
"""What the weights and caches leave unexplained of the 76 GB that upstream reports."""
_LOAD_GIB = 39.0
"""The base model and the generator, both in float32."""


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


def placements(options: Options, gpus: int, frames: int) -> list[Placement]:
    landmarks, budget = options["memory"] == "landmarks", options["budget_blocks"]
    # The attention cache has room for one more block, the held blocks are kept twice, and so is the newest.
    blocks = budget + 1 + (HELD if landmarks else budget) + 1
    peak = _WEIGHTS_GIB + blocks * _LAYERS * _LAYER_GIB + _REST_GIB
    slots = bank_slots(frames, budget, options["bank_blocks"])
    # torch rounds each layer's pinned memory up to a power of two.
    bank = _LAYERS * 2 ** math.ceil(math.log2(slots * _LAYER_GIB)) if landmarks else 0
    return [
        Placement(RESIDENT, peak + UMT5_GIB, max(_LOAD_GIB, bank)),
        Placement(TEXT_ON_HOST, peak, max(_LOAD_GIB, bank + UMT5_GIB)),
    ]


NEEDS = Needs(placements, cuts=({"bank_blocks": 24}, {"bank_blocks": 12}, {"budget_blocks": 7}))
