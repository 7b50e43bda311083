"""MagicWorld's memory. docs/baselines.md says how each figure was found. Its speed is not known."""

from __future__ import annotations

from memtax.models.needs import Needs, Options
from memtax.models.placement import OFFLOADED, RESIDENT, Placement

DEPTH_ON_HOST = "Depth Pro on the host"
_OFFLOADED_GIB = 14.3
_IDLE_GIB = 15.8
"""The most that offloading can have kept off the card at that peak: every network but the VAE."""
_DEPTH_GIB = 3.6
_HOST_GIB = 19.6


def placements(options: Options, gpus: int, frames: int) -> list[Placement]:
    card = _OFFLOADED_GIB + _IDLE_GIB
    on_card = [Placement(RESIDENT, card + _DEPTH_GIB, _HOST_GIB), Placement(DEPTH_ON_HOST, card, _HOST_GIB)]
    offloaded = [Placement(OFFLOADED, _OFFLOADED_GIB, _HOST_GIB, "measured")]
    return {None: on_card + offloaded, False: on_card, True: offloaded}[options["offload"]]


NEEDS = Needs(placements, savings=({"offload": True},))
