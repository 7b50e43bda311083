"""What the page shows of each sample: every method's scores, video and camera check."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence

import numpy as np

from memtax.core.progress import progress
from memtax.core.protocol import CHUNK
from memtax.metrics.scores import METRICS
from memtax.reporting.boards import METRIC_NAMES, Json, shown
from memtax.reporting.media import Media
from memtax.store.layout import MethodResults
from memtax.store.schema import Result


def sample_views(methods: Sequence[MethodResults], media: Media) -> list[Json]:
    """Every listed sample, worst first."""
    modes = {entry.sample: entry.mode for stored in methods for entry in stored.manifest.samples}
    order = sorted(modes, key=lambda sample: _standing(methods, sample))
    views = []
    with progress("Finding videos") as update:
        for rank, sample in enumerate(order):
            runs = [_run(stored, sample, media, rank) for stored in methods]
            views.append({"id": sample, "mode": modes[sample], "chunk": CHUNK, "runs": runs})
            update(rank + 1, len(order))
    return views


def _standing(methods: Sequence[MethodResults], sample: str) -> float:
    results = [stored.results[sample] for stored in methods if sample in stored.results]
    for metric in METRIC_NAMES:
        if values := [value for result in results if (value := getattr(result, metric)) is not None]:
            return shown(metric, statistics.fmean(values))
    return math.inf


def _run(stored: MethodResults, sample: str, media: Media, rank: int) -> Json:
    name = stored.manifest.method
    if not (result := stored.results.get(sample)):
        return {"method": name, "missing": stored.missing.get(sample, "not in this method's sample list")}
    camera = result.camera
    return {
        "method": name,
        "prompt": result.prompt,
        "frames": result.frames,
        "size": result.size,
        "closure": result.comparison == "closure",
        "scores": {metric: shown(metric, getattr(result, metric)) for metric in METRICS},
        "thousandths": {metric: _thousandths(result, metric) for metric in METRICS},
        "phases": {
            phase_name: {"first": phase.first, **{m: shown(m, getattr(phase, m)) for m in METRICS}}
            for phase_name, phase in result.phases.items()
        },
        "camera": camera
        and {
            "flag": camera.flag,
            "reason": camera.reason,
            "turn": camera.peak_turn_deg,
            "commanded": camera.commanded_turn_deg,
        },
        "turnaround": _turnaround(result),
        "notes": result.notes,
        "video": media.video(stored, result, rank),
        "target": media.target(stored, result, rank),
    }


def _thousandths(result: Result, metric: str) -> list[int] | None:
    """The score at each frame. Whole numbers keep the page small."""
    values = getattr(result.per_frame, metric)
    if not values or result.comparison == "closure":
        return None
    return (shown(metric, np.array(values)) * 1000).round().astype(int).tolist()


def _turnaround(result: Result) -> tuple[str, int]:
    if result.camera and result.camera.turnaround_frame is not None:
        return "turnaround", min(result.camera.turnaround_frame, result.frames - 1)
    return "turnaround" if result.comparison == "closure" else "middle", (result.frames - 1) // 2
