"""WorldKV's memory, from its shapes, and its time, from a replication."""

from __future__ import annotations

from memtax.models.needs import Needs, Options
from memtax.models.placement import RESIDENT, UMT5_GIB, Placement, choose
from memtax.models.worldkv.plan import BLOCK, RECENT, padded_length

BANK_ON_HOST = "bank on the host"
LONGEST = 4089
"""The most frames whose latents the model has positions for."""
_SINK = 3
_TRANSFORMER_GIB = 34.5
_TOKEN_GIB = 2 * 40 * 5120 * 2 / 2**30
"""One token's keys and values: 40 layers, 5,120 wide, in bfloat16."""
_REST_GIB = 3.0
"""On each GPU: the VAE, the text's cache, one gathered layer and activations."""


def placements(options: Options, gpus: int, frames: int) -> list[Placement]:
    retrieved = options["retrieval_frames"]
    window = _SINK + retrieved + RECENT
    latent = options["max_area"] / 16**2 * _TOKEN_GIB
    block = latent * (1 + (BLOCK - 1) * options["keep_ratio"])
    bank = block * (padded_length(frames, window) + 3) / (4 * BLOCK) if retrieved else 0
    # The blocks retrieved for one step are still held while those for the next are gathered.
    card = (_TRANSFORMER_GIB + UMT5_GIB + window * latent + 2 * retrieved / BLOCK * block) / gpus + _REST_GIB
    # Each rank reads the whole transformer before it keeps its share.
    load = _TRANSFORMER_GIB * gpus
    on_card, on_host = Placement(RESIDENT, card + bank / gpus, load), Placement(BANK_ON_HOST, card, max(load, bank))
    return {None: [on_card, on_host], True: [on_card], False: [on_host]}[options["bank_on_gpu"]]


def longest_on_card(options: Options, gpus: int, free: float) -> int:
    """The most frames for which the bank stays on the cards, or 0."""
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
