"""Revisit gain: how much more alike a video's revisits are than their controls. It needs no ground truth."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from statistics import fmean
from typing import Any

import numpy as np

from memtax.core.camera import Lens
from memtax.core.protocol import pair_frames
from memtax.core.revisits import Pairing, find_revisits
from memtax.core.views import Views
from memtax.metrics.camera.check import Commanded
from memtax.metrics.columns import gain_name
from memtax.metrics.metric import Metric
from memtax.metrics.scores import Revisit, Revisits

GAIN_VERSION = 1
"""Raise it with any change to which pairs are chosen. Stored videos are then scored again."""

Pairings = Sequence[Pairing] | str
"""A video's revisits, or why it has none."""


def pairings_of(commanded: Commanded, frames: int) -> Pairings:
    if commanded.poses is None:
        return "the sample has no poses"
    if commanded.hfov is None or commanded.vfov is None:
        return "the sample's field of view is not known"
    poses = commanded.poses[pair_frames(frames, len(commanded.poses))]
    return _search(poses.astype(np.float64).tobytes(), Lens(commanded.hfov, commanded.vfov))


@lru_cache(maxsize=16)
def _search(poses: bytes, lens: Lens) -> Pairings:
    """A task's samples share their path, and a sample's methods do."""
    return find_revisits(Views(np.frombuffer(poses).reshape(-1, 4, 4), lens))


def pairs_in(pairings: Pairings) -> set[tuple[int, int]]:
    """The pairs of frames to measure."""
    return set() if isinstance(pairings, str) else {pair for one in pairings for pair in (one.revisit, one.control)}


def gains(
    pairings: Pairings, readings: Mapping[tuple[int, int], Mapping[str, Any]], metrics: Sequence[Metric]
) -> dict[str, Any]:
    """The fields of `Scores` that hold the gain. A metric that fails on these pairs alone loses only its gain."""
    fields: dict[str, Any] = {gain_name(metric.name): None for metric in metrics}
    if isinstance(pairings, str):
        return fields | {"revisits": Revisits(version=GAIN_VERSION, reason=pairings)}
    faults = {
        name: f"{name} gave no number for frames {pair[0]} and {pair[1]} ({value})"
        for pair in sorted(pairs_in(pairings), reverse=True)
        for name, value in readings[pair].items()
        if isinstance(value, Exception) or not math.isfinite(value)
    }
    sound = [metric for metric in metrics if metric.name not in faults]

    def record(pairing: Pairing) -> Revisit:
        own, other = ({m.name: readings[pair][m.name] for m in sound} for pair in (pairing.revisit, pairing.control))
        return Revisit(
            frames=pairing.revisit,
            control_frames=pairing.control,
            away=pairing.away,
            kind=pairing.kind,
            scores=own,
            control_scores=other,
            gains={gain_name(metric.name): _gain(metric, own[metric.name], other[metric.name]) for metric in sound},
        )

    pairs = [record(pairing) for pairing in pairings]
    fields |= {name: fmean(pair.gains[name] for pair in pairs) for name in pairs[0].gains}
    return fields | {"revisits": Revisits(version=GAIN_VERSION, pairs=pairs, reason="; ".join(faults.values()) or None)}


def _gain(metric: Metric, revisit: float, control: float) -> float:
    revisit, control = min(revisit, metric.gain_ceiling), min(control, metric.gain_ceiling)
    return revisit - control if metric.better == "higher" else control - revisit
