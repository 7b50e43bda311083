"""ReWorld's memory, from its shapes at 1280×704. Its speed is not known."""

from __future__ import annotations

import math

from memtax.models.needs import Needs, Options
from memtax.models.placement import RESIDENT, TEXT_ON_HOST, UMT5_GIB, Placement
from memtax.models.reworld import plan

_LAYERS = 30
_LAYER_GIB = 2 * plan.BLOCK * 880 * 3072 * 2 / 2**30
"""One block's keys and values in one layer: 880 tokens a latent, 3,072 wide, in bfloat16."""
_WEIGHTS_GIB = 12.4
"""The generator with its LoRA, and the VAE."""
_REST_GIB = 7.8
"""What the weights and caches leave unexplained of the 76 GB that upstream reports."""
_LOAD_GIB = 39.0
"""The base model and the generator, both in float32."""


def placements(options: Options, gpus: int, frames: int) -> list[Placement]:
    landmarks, budget = options["memory"] == "landmarks", options["budget_blocks"]
    # The attention cache has room for one more block, the held blocks are kept twice, and so is the newest.
    blocks = budget + 1 + (plan.HELD if landmarks else budget) + 1
    card = _WEIGHTS_GIB + blocks * _LAYERS * _LAYER_GIB + _REST_GIB
    slots = plan.bank_slots(frames, budget, options["bank_blocks"])
    # torch rounds each layer's pinned memory up to a power of two.
    bank = _LAYERS * 2 ** math.ceil(math.log2(slots * _LAYER_GIB)) if landmarks else 0
    return [
        Placement(RESIDENT, card + UMT5_GIB, max(_LOAD_GIB, bank)),
        Placement(TEXT_ON_HOST, card, max(_LOAD_GIB, bank + UMT5_GIB)),
    ]


NEEDS = Needs(placements, cuts=({"bank_blocks": 24}, {"bank_blocks": 12}, {"budget_blocks": 7}))
