"""One sample's results at several seeds, as one result."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import fmean
from typing import Any, TypeVar

import numpy as np

from memtax.metrics.scores import DEFECTS, FLAGS, METRICS, ByMetric, Revisits
from memtax.store.schema import Result, Timings

T = TypeVar("T", bound=ByMetric[Any])


def mean_over_seeds(results: Sequence[Result]) -> Result:
    """Every score is the mean over the seeds that have it. What is neither a score nor named here is the first seed's.

    A camera flag or a warning of any seed stays, and so does a defect that at least half of the seeds have.
    """
    first = results[0]
    if len(results) == 1:
        return first
    flagged = [result.camera for result in results if result.camera and result.camera.flag]
    mean = _mean(results)
    return mean.model_copy(
        update={
            "per_frame": _mean([result.per_frame for result in results]),
            "phases": {name: _mean([result.phases[name] for result in results]) for name in first.phases},
            "revisits": _all_revisits([result.revisits for result in results]),
            "frame_0_psnr": _mean_of_known([result.frame_0_psnr for result in results]),
            "timings": _mean_timings([result.timings for result in results]),
            "capped_frames": sum(result.capped_frames for result in results),
            "warnings": list(dict.fromkeys(warning for result in results for warning in result.warnings)),
            "defects": [name for name in DEFECTS if fmean(name in result.defects for result in results) >= 0.5],
            "cropped": any(result.cropped for result in results),
            "nulls": {name: why for name, why in first.nulls.items() if mean.get(name) is None},
            "camera": min(flagged, key=lambda camera: (camera.flag == "unknown", camera.flag), default=first.camera),
            "seed_flags": [flag for flag in FLAGS if any(camera.flag == flag for camera in flagged)],
        }
    )


def _mean(records: Sequence[T]) -> T:
    means = {}
    for name in dict.fromkeys([*METRICS, *(name for record in records for name in record.model_extra or ())]):
        values = [value for record in records if (value := record.get(name)) is not None]
        # A null is a seed that could not be measured. A seed without the key has yet to be scored by today's rules.
        if not all(hasattr(record, name) for record in records):
            values = []
        means[name] = np.mean(np.array(values), axis=0).tolist() if values else None
    return records[0].model_copy(update=means)


def _mean_of_known(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _mean_timings(seeds: Sequence[Timings]) -> Timings:
    peaks = [timings.peak_gpu_bytes for timings in seeds if timings.peak_gpu_bytes is not None]
    return seeds[0].model_copy(
        update={
            "generate_s": _mean_of_known([timings.generate_s for timings in seeds]),
            "peak_gpu_bytes": round(fmean(peaks)) if peaks else None,
        }
    )


def _all_revisits(records: Sequence[Revisits | None]) -> Revisits | None:
    """The seeds' pairs stand side by side."""
    measured = [record for record in records if record]
    if len(measured) < len(records) or len({record.version for record in measured}) > 1:
        return None
    pairs = [pair.model_copy(update={"seed_index": index}) for index, own in enumerate(measured) for pair in own.pairs]
    reason = next((record.reason for record in measured if record.reason), None)
    left = _mean_of_known([record.left for record in measured])
    return Revisits(version=measured[0].version, pairs=pairs, left=left, reason=reason)
