"""Means and counts over results. Summaries, gates and the leaderboard all take theirs from here."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import Any

from memtax.metrics.columns import Column
from memtax.store.layout import MethodResults
from memtax.store.schema import Result

ALL = "all"
"""The name of the mean over all of a suite's tasks."""
MIXED_REFERENCES = "closure was scored against the input image for some samples and frame 0 for others: not pooled"
_MOST_LACKING = 0.1


def mixes_references(results: Iterable[Result]) -> bool:
    return len({result.closure_reference for result in results} - {None}) > 1


def may_pool(results: Iterable[Result], column: Column) -> bool:
    """Only a metric's own score and its aligned one are held against the closure reference."""
    return column.kind not in ("metric", "aligned") or not mixes_references(results)


def mean_of(results: Iterable[Result], column: Column) -> float | None:
    """The unweighted mean, or None if there is nothing to average, a value is unmeasured, or they may not be pooled."""
    results = having(results, column) if column.partial else list(results)
    values: list[Any] = [result.get(column.name) for result in results]
    if not values or None in values or not may_pool(results, column):
        return None
    return math.fsum(values) / len(values)


def having(results: Iterable[Result], column: Column) -> list[Result]:
    return [result for result in results if result.get(column.name) is not None]


def why_incomplete(videos: Sequence[Result], column: Column) -> str | None:
    """Why a mean over these videos, one for each sample and seed, may neither be ranked nor pass a gate.

    The videos that a model left without a value are likely its worst, so their absence would flatter it.
    """
    if not column.partial:
        return None
    lacking = [video for video in videos if video.lacks(column.name)]
    allowed = len(lacking) + len(having(videos, column))
    if len(lacking) <= _MOST_LACKING * allowed:
        return None
    cause = lacking[0].nulls.get(column.name, "it could not be measured").rstrip(".")
    if allowed == 1:
        return cause
    return (
        f"it is missing on {len(lacking)} of {allowed} videos, which is over a tenth. On {lacking[0].sample}, {cause}"
    )


def score_range(results: Sequence[Result], column: Column) -> tuple[float, float]:
    """The least and the most that a score of these results can be. No interval reaches past them."""
    low, high = column.limits
    if column.metric == "psnr" and (cap := results[0].provenance.scoring.definition.get("psnr_cap")):
        # Under a cap such as `99 if equal`, frames that differ very little score more.
        high = max(float(cap.split()[0]), *(result.get(column.name) or 0 for result in results))
    return -math.inf if low is None else low, math.inf if high is None else high


def mean_left(results: Iterable[Result]) -> float | None:
    """The share of the view that left the picture, over the samples that have a revisit gain."""
    shares = [result.revisits.left for result in results if result.revisits and result.revisits.left is not None]
    return statistics.fmean(shares) if shares else None


def spread_over_seeds(stored: MethodResults, results: Sequence[Result], column: Column) -> float | None:
    """The sample standard deviation of the seeds' means over these samples."""
    means: list[Any] = [mean_of((own[result.sample] for result in results), column) for own in stored.seeds.values()]
    return statistics.stdev(means) if means and None not in means else None


def flagged(results: Sequence[Result], flag: str) -> list[str] | None:
    """The samples that carry a camera flag at any seed, or None if a camera went unchecked."""
    if not results or not all(result.camera for result in results):
        return None
    return [result.sample for result in results if flag in result.flags]
