"""Revisit gain: how much more alike a video's revisits are than their controls. It needs no ground truth."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

from memtax.metrics.columns import gain_name
from memtax.metrics.metric import Metric
from memtax.metrics.scores import Revisit, Revisits

if TYPE_CHECKING:
    from memtax.metrics.memory.closure import FoundRevisit

GAIN_VERSION = 2
"""Raise it with any change to which pairs are chosen, or to their alignment. Stored videos are then scored again."""

Scored = tuple["FoundRevisit", dict[str, Any], dict[str, Any]]
"""A revisit, with each metric's value or error for it and for its control."""


def gains(scored: Sequence[Scored], metrics: Sequence[Metric], reason: str | None) -> dict[str, Any]:
    """The fields of `Scores` that hold the gain. A metric that fails on these pairs alone loses only its gain."""
    faults: dict[str, str] = {}
    for found, *readings in scored:
        for (a, b), reading in zip((found.revisit.frames, found.control.frames), readings, strict=True):
            for name, value in reading.items():
                if isinstance(value, Exception) or not math.isfinite(value):
                    faults.setdefault(name, f"{name} gave no number for frames {a} and {b} ({value})")
    sound = [metric for metric in metrics if metric.name not in faults]
    pairs = [
        Revisit(
            frames=found.revisit.frames,
            alignment=found.revisit.alignment,
            control_frames=found.control.frames,
            control_alignment=found.control.alignment,
            away=found.away,
            kind=found.kind,
            missed_deg=found.missed_deg,
            scores={metric.name: own[metric.name] for metric in sound},
            control_scores={metric.name: control[metric.name] for metric in sound},
            gains={gain_name(metric.name): _gain(metric, own[metric.name], control[metric.name]) for metric in sound},
        )
        for found, own, control in scored
    ]
    fields: dict[str, Any] = {gain_name(metric.name): None for metric in metrics}
    if pairs:
        fields |= {name: fmean(pair.gains[name] for pair in pairs) for name in pairs[0].gains}
    reason = "; ".join(filter(None, [reason, *faults.values()])) or None
    return fields | {"revisits": Revisits(version=GAIN_VERSION, pairs=pairs, reason=reason)}


def _gain(metric: Metric, revisit: float, control: float) -> float:
    revisit, control = min(revisit, metric.gain_ceiling), min(control, metric.gain_ceiling)
    return revisit - control if metric.better == "higher" else control - revisit
