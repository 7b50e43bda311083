"""I3DM's memory and time. docs/baselines.md says how each figure was found."""

from __future__ import annotations

import math

from memtax.models.i3dm.plan import CLIP
from memtax.models.needs import Needs, Options
from memtax.models.placement import RESIDENT, TEXT_ON_HOST, UMT5_GIB, Placement

_LOADING_GIB, _GENERATING_GIB, _HOST_GIB = 18.8, 16.0, 20.4
_PASS_S, _CLIP_S = 0.31, 6.3


def placements(options: Options, gpus: int, frames: int) -> list[Placement]:
    return [
        Placement(RESIDENT, _GENERATING_GIB + UMT5_GIB, _HOST_GIB, "computed", "measured"),
        Placement(TEXT_ON_HOST, _LOADING_GIB, _HOST_GIB, "measured", "measured"),
    ]


def seconds(options: Options, frames: int) -> float:
    passes = options["steps"] * (1 if options["guidance"] == 1 else 2)
    return math.ceil((frames - 1) / (CLIP - 1)) * (passes * _PASS_S + _CLIP_S)


NEEDS = Needs(placements, seconds, timed_on="an H200")
