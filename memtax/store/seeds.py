"""One sample's results at several seeds, as one result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from memtax.metrics.scores import METRICS, ByMetric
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
