"""FramePack's memory and time. docs/baselines.md says how each figure was found."""

from __future__ import annotations

import math
from dataclasses import replace

from memtax.models.framepack.plan import SECTION
from memtax.models.needs import Needs, Options
from memtax.models.placement import OFFLOADED, RESIDENT, TEXT_ON_HOST, Placement

_WITHOUT_LLAMA_GIB = 30.3
_LLAMA_GIB = 13.0
"""Without its embeddings, which stay on the card."""
_STEP_S, _SECTION_S = 1.65, 9.1
_HOST_GIB = 39.5
"""All five networks are loaded on the host first."""
_UNTILED_FROM_GIB = 60.0
"""Upstream's demo decodes without tiles only where this much is free."""


def placements(options: Options, gpus: int, frames: int) -> list[Placement]:
    resident = Placement(RESIDENT, _WITHOUT_LLAMA_GIB + _LLAMA_GIB, _HOST_GIB)
    offloaded = Placement(OFFLOADED, 5.5, _HOST_GIB, "upstream's")
    if options["offload_below_gb"] is not None:
        return [replace(resident, from_gib=options["offload_below_gb"]), offloaded]
    if not options["vae_tiling"]:
        return [replace(resident, from_gib=_UNTILED_FROM_GIB), offloaded]
    return [resident, Placement(TEXT_ON_HOST, _WITHOUT_LLAMA_GIB, _HOST_GIB, "measured"), offloaded]


def seconds(options: Options, frames: int) -> float:
    return math.ceil((frames - 1) / SECTION) * (options["steps"] * _STEP_S + _SECTION_S)


NEEDS = Needs(placements, seconds, timed_on="an H200", savings=({"offload_below_gb": 60},))
