"""HyDRA's memory and time. docs/baselines.md says how each figure was found."""

from __future__ import annotations

from memtax.models.hydra.plan import windows
from memtax.models.needs import Needs, Options
from memtax.models.placement import RESIDENT, TEXT_ON_HOST, UMT5_GIB, Placement

_CARD_GIB = 15.6
_PASS_S, _CALL_S = 1.31, 34.5
_HOST_GIB = 19.0
"""The three base files and the checkpoint."""


def placements(options: Options, gpus: int, frames: int) -> list[Placement]:
    return [
        Placement(RESIDENT, _CARD_GIB + UMT5_GIB, _HOST_GIB),
        Placement(TEXT_ON_HOST, _CARD_GIB, _HOST_GIB, "measured"),
    ]


def seconds(options: Options, frames: int) -> float:
    passes = options["steps"] * (1 if options["guidance"] == 1 else 2)
    return len(windows(frames)) * (passes * _PASS_S + _CALL_S)


NEEDS = Needs(placements, seconds, timed_on="an H200")
