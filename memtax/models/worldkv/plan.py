"""The frame count and the camera files that WorldKV needs for a request.

The memory that it needs is computed from its shapes, and its time comes from a replication.
"""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np

from memtax.core.camera import hold_last
from memtax.core.protocol import Request
from memtax.models.needs import RESIDENT, UMT5_GIB, Needs, Options, Placement, choose
from memtax.models.upstream import focal_and_centre, without_position_noise

BLOCK = 3
"""Latents generated at a time."""
RECENT = 6
"""Latents of the recent window, which upstream fixes."""
INTRINSICS_SIZE = (832, 480)
"""Upstream reads intrinsics as pixels of an image this size, whatever size it generates."""

BANK_ON_HOST = "bank on the host"
LONGEST = 4089
"""The most frames whose latents the model has positions for."""
_SINK = 3
_TRANSFORMER_GIB = 34.5
_TOKEN_GIB = 2 * 40 * 5120 * 2 / 2**30
"""One token's keys and values: 40 layers, 5,120 wide, in bfloat16."""
_REST_GIB = 3.0
"""On each GPU: the VAE, the text's cache, one gathered layer and activations."""


def padded_length(frames: int, window: int) -> int:
    """The fewest frames, 12k − 3, that hold `frames` and fill an attention window of `window` latents.

    Upstream shortens any other length and squeezes the whole trajectory into what is left. In a video shorter than
    the window, it takes the shortfall out of the recent latents.
    """
    latents = max(1 + math.ceil((frames - 1) / 4), window)
    return 4 * BLOCK * math.ceil(latents / BLOCK) - 3


def write_camera(folder: Path, request: Request, length: int) -> None:
    """Write `poses.npy` and `intrinsics.npy`, with `length` rows each. Upstream's axes and direction are ours."""
    poses = without_position_noise(hold_last(request.camera_to_world, length))
    np.save(folder / "poses.npy", poses)
    np.save(folder / "intrinsics.npy", np.tile(focal_and_centre(request, *INTRINSICS_SIZE), (length, 1)))


def placements(options: Options, gpus: int, frames: int) -> list[Placement]:
    retrieved = options["retrieval_frames"]
    window = _SINK + retrieved + RECENT
    latent = options["max_area"] / 16**2 * _TOKEN_GIB
    block = latent * (1 + (BLOCK - 1) * options["keep_ratio"])
    bank = block * (padded_length(frames, window) + 3) / (4 * BLOCK) if retrieved else 0
    # The blocks retrieved for one step are still held while those for the next are gathered.
    peak = (_TRANSFORMER_GIB + UMT5_GIB + window * latent + 2 * retrieved / BLOCK * block) / gpus + _REST_GIB
    # Each rank reads the whole transformer before it keeps its share.
    load = _TRANSFORMER_GIB * gpus
    on_gpu, on_host = Placement(RESIDENT, peak + bank / gpus, load), Placement(BANK_ON_HOST, peak, max(load, bank))
    if options["bank_on_gpu"] is None:
        return [on_gpu, on_host]
    return [on_gpu] if options["bank_on_gpu"] else [on_host]


def longest_on_gpu(options: Options, gpus: int, free: float) -> int:
    """The most frames for which the bank stays on the GPUs, or 0."""
    lengths = range(LONGEST, 0, -4 * BLOCK)
    return next((n for n in lengths if choose(placements(options, gpus, n), free).name == RESIDENT), 0)


def seconds(options: Options, frames: int) -> float:
    """The replication reports 12 to 15 minutes for 309 frames."""
    return 13.5 * 60 * padded_length(frames, _SINK + options["retrieval_frames"] + RECENT) / 309


NEEDS = Needs(
    placements,
    seconds,
    seconds_source="upstream's",
    timed_on="four A40s",
    savings=({"bank_on_gpu": False}, *({"gpus": count} for count in (4, 2, 8, 1)), {"gpus": 8, "bank_on_gpu": False}),
    cuts=({"keep_ratio": 0.25}, {"retrieval_frames": 6}),
)
