"""The numbers behind the leaderboard and the charts. The page only draws them."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from memtax.analysis.compare import DEFAULT_REFERENCE, compare_pair, scene_of
from memtax.analysis.footing import Footing, dataset_name, footings, ranking_notes
from memtax.analysis.statistics import estimate
from memtax.analysis.summary import flag_count, mean_of
from memtax.core.errors import some
from memtax.core.protocol import CHUNK
from memtax.metrics.columns import column_named
from memtax.metrics.scores import FLAGS, METRICS
from memtax.store.layout import MethodResults
from memtax.store.schema import Result

METRIC_NAMES = {"ssim": "SSIM", "lpips": "1−LPIPS", "psnr": "PSNR"}
Json = dict[str, Any]

_DEMO_REFERENCE = "forget"
_MOST_REASONS = 3


def shown(metric: str, value: Any) -> Any:
    """A score or an array of scores as the page shows it. With LPIPS as 1−LPIPS, higher is always better."""
    return 1 - value if metric == "lpips" and value is not None else value


def dataset_board(methods: Sequence[MethodResults], reference: str | None, seed: int) -> Json:
    manifest = methods[0].manifest
    groups = ["all", *(mode for mode in dict.fromkeys(mode for stored in methods for mode in stored.manifest.modes))]
    base, why = _reference(methods, reference)
    comparisons = [compare_pair(stored, base, seed=seed) for stored in methods if stored is not base]
    return {
        "name": dataset_name(manifest.suite, manifest.demo),
        "demo": manifest.demo,
        "groups": {group: _group_board([_only(stored, group) for stored in methods], seed) for group in groups},
        "reference": base.manifest.method,
        "whyReference": why,
        "comparisons": [asdict(comparison) for comparison in comparisons],
    }


def _reference(methods: Sequence[MethodResults], asked: str | None) -> tuple[MethodResults, str]:
    wanted = asked or DEFAULT_REFERENCE

    def merit(stored: MethodResults) -> tuple[bool, bool, bool, int]:
        name = stored.manifest.method
        return bool(stored.results), name == wanted, name == _DEMO_REFERENCE, len(stored.results)

    base = max(methods, key=merit)
    if base.manifest.method == wanted:
        return base, ""
    return base, f"{wanted} has no results here, so {base.manifest.method} is the reference (--reference chooses)."


def _only(stored: MethodResults, group: str) -> MethodResults:
    samples = {entry.sample for entry in stored.manifest.samples if group in ("all", entry.mode)}
    return replace(
        stored,
        results={sample: result for sample, result in stored.results.items() if sample in samples},
        missing={sample: reason for sample, reason in stored.missing.items() if sample in samples},
    )


def _group_board(methods: Sequence[MethodResults], seed: int) -> Json:
    standing = footings(methods)
    notes = [note for stored in methods for note in ranking_notes(stored, standing[stored.manifest.method])]
    notes += [note for stored in methods for note in _missing(stored)]
    return {
        "rows": [_row(stored, standing[stored.manifest.method], seed) for stored in methods],
        "notes": list(dict.fromkeys(notes)),
        "timeline": _timeline(methods),
    }


def _row(stored: MethodResults, standing: Footing, seed: int) -> Json:
    results = list(stored.results.values())
    seconds = [result.timings.generate_s for result in results if result.timings.generate_s is not None]
    checked = [result for result in results if result.camera]
    return {
        "method": stored.manifest.method,
        "memory": stored.manifest.method_info.labels.memory,
        "ranked": not standing.obstacles,
        "scored": len(results),
        "expected": len(results) + len(stored.missing),
        "scores": {metric: _score(results, metric, seed) for metric in METRICS},
        "checked": len(checked),
        "flags": {flag: count for flag in FLAGS if (count := flag_count(checked, flag))},
        "timed": len(seconds),
        "seconds": statistics.fmean(seconds) if seconds else None,
    }


def _score(results: Sequence[Result], metric: str, seed: int) -> Json | None:
    if mean_of(results, column_named(metric)) is None:
        return None
    values = [shown(metric, getattr(result, metric)) for result in results]
    limits = {"floor": 0.0} if metric == "psnr" else {"ceiling": 1.0}
    return asdict(estimate(values, [scene_of(result) for result in results], seed=seed, **limits))


def _missing(stored: MethodResults) -> list[str]:
    by_reason = stored.missing_by_reason()
    commonest = sorted(by_reason, key=lambda reason: -len(by_reason[reason]))[:_MOST_REASONS]
    return [f"{stored.manifest.method} lacks {some(by_reason[reason], 3)}: {reason}" for reason in commonest]


def _timeline(methods: Sequence[MethodResults]) -> Json | None:
    """Each method's mean score at each frame. Shorter videos are stretched to the longest."""
    replays = {
        stored.manifest.method: found
        for stored in methods
        if (found := [result for result in stored.results.values() if result.comparison == "all"])
    }
    if not replays:
        return None
    everything = [result for results in replays.values() for result in results]
    frames = max(result.frames for result in everything)
    starts = defaultdict(list)
    for result in everything:
        for name, phase in result.phases.items():
            starts[name].append(phase.first * (frames - 1) / max(result.frames - 1, 1))
    return {
        "frames": frames,
        "chunk": CHUNK,
        "phases": {name: statistics.median(found) for name, found in starts.items()},
        "stretched": any(result.frames != frames for result in everything),
        "lines": [
            {"method": name, "samples": len(results), "curves": {m: _curve(results, m, frames) for m in METRICS}}
            for name, results in replays.items()
        ],
    }


def _curve(results: Sequence[Result], metric: str, frames: int) -> list[float] | None:
    total = np.zeros(frames)
    for result in results:
        if not (values := getattr(result.per_frame, metric)):
            return None
        total += np.interp(np.linspace(0, result.frames - 1, frames), result.per_frame.frame, values)
    return shown(metric, total / len(results)).round(4).tolist()
