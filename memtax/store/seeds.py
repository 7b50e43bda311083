"""One sample's results at several seeds, as one result."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import fmean
from typing import Any, TypeVar

import numpy as np

from memtax.metrics.scores import METRICS, ByMetric, Revisit, Revisits
from memtax.store.schema import Result

T = TypeVar("T", bound=ByMetric[Any])


def mean_over_seeds(results: Sequence[Result]) -> Result:
    """Every score is the mean. A camera flag or a warning of any seed stays, and the rest is the first seed's."""
    first = results[0]
    if len(results) == 1:
        return first
    flagged = [result.camera for result in results if result.camera and result.camera.flag]
    return _mean(results).model_copy(
        update={
            "per_frame": _mean([result.per_frame for result in results]),
            "phases": {name: _mean([result.phases[name] for result in results]) for name in first.phases},
            "revisits": _mean_revisits([result.revisits for result in results]),
            "capped_frames": sum(result.capped_frames for result in results),
            "warnings": list(dict.fromkeys(warning for result in results for warning in result.warnings)),
            "camera": min(flagged, key=lambda camera: camera.flag == "unknown", default=first.camera),
        }
    )


def _mean(records: Sequence[T]) -> T:
    values = {name: [record.get(name) for record in records] for name in (*METRICS, *(records[0].model_extra or ()))}
    means = {
        name: None if None in found else np.mean(np.array(found), axis=0).tolist() for name, found in values.items()
    }
    return records[0].model_copy(update=means)


def _mean_revisits(records: Sequence[Revisits | None]) -> Revisits | None:
    """Every seed has the same path, and so the same pairs, once each has its gain by one version."""
    found = [record for record in records if record]
    if len(found) < len(records) or len({(record.version, len(record.pairs)) for record in found}) > 1:
        return None
    pairs = [_mean_pair(seeds) for seeds in zip(*(record.pairs for record in found), strict=True)]
    reason = next((record.reason for record in found if record.reason), None)
    return Revisits(version=found[0].version, pairs=pairs, reason=reason)


def _mean_pair(seeds: Sequence[Revisit]) -> Revisit:
    def mean(tables: list[dict[str, float]]) -> dict[str, float]:
        shared = (name for name in tables[0] if all(name in table for table in tables))
        return {name: fmean(table[name] for table in tables) for name in shared}

    fields = ("scores", "control_scores", "gains")
    return seeds[0].model_copy(update={field: mean([getattr(seed, field) for seed in seeds]) for field in fields})
