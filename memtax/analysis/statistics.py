"""Means with 95% intervals, resampled by scene because the samples of one scene rise and fall together."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from memtax.store.schema import Result

MIN_SCENES = 5
SAME_IN_EVERY_SCENE = "it is the same in every scene"
RESAMPLES = 3999
_TAIL = 0.025

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Estimate:
    """A mean and its 95% interval. Where there is no interval, `low` and `high` are None and `no_interval` says why."""

    value: float
    low: float | None = None
    high: float | None = None
    no_interval: str | None = None

    def within(self, most: float) -> Estimate:
        """For a difference of two scores, which cannot be larger than `most` either way."""
        if self.low is None or self.high is None:
            return self
        return Estimate(self.value, max(self.low, -most), min(self.high, most))


def scene_of(result: Result) -> str:
    """The unit that is resampled: the scene, or the clip where it has none.

    CASM's `Warehouse_0` and `Warehouse_3` are two paths through one environment, so they count as one scene.
    """
    if not result.scene:
        return f"clip {result.sample}"
    is_a_task_on_casm = result.comparison == "closure" and result.start_frame is not None
    from_casm = result.suite == "casm" or is_a_task_on_casm
    return f"scene {re.sub('_[0-9]+$', '', result.scene) if from_casm else result.scene}"


def estimate(
    values: Sequence[float] | Floats,
    scenes: Sequence[str],
    *,
    seed: int,
    floor: float = -math.inf,
    ceiling: float = math.inf,
) -> Estimate:
    """The unweighted mean of `values`. `floor` and `ceiling` are the ends of the score's own range.

    The interval is a studentized bootstrap over scenes, widened where the jackknife's t interval reaches further.
    Plain percentiles cover about 86% at five scenes, and the bootstrap alone about 91% where scenes differ in size.
    """
    mean = math.fsum(values) / len(values)
    _, scene_index, sizes = np.unique(np.asarray(scenes), return_inverse=True, return_counts=True)
    if len(sizes) < MIN_SCENES:
        there = "there is 1" if len(sizes) == 1 else f"there are {len(sizes)}"
        return Estimate(mean, no_interval=f"too few scenes: {there}, and an interval needs {MIN_SCENES}")
    effective = sizes.sum() ** 2 / (sizes**2).sum()
    if round(effective) < MIN_SCENES:
        reason = f"too few scenes: a few large ones make the {len(sizes)} count as {round(effective)}"
        return Estimate(mean, no_interval=f"{reason}, and an interval needs {MIN_SCENES}")

    residuals = np.bincount(scene_index, weights=np.asarray(values) - mean).astype(np.float64)
    if math.sqrt((residuals**2).sum()) < 1e-12:
        return Estimate(mean, no_interval=SAME_IN_EVERY_SCENE)
    below, above = _bootstrap_reach(residuals, sizes.astype(np.float64), seed)
    reach = _jackknife_reach(residuals, sizes.astype(np.float64), effective)
    low, high = mean - reach, mean + reach
    if math.isfinite(floor) and mean > floor:
        # A mean near its floor is skewed upwards, and its square root is nearer to normal.
        root = math.sqrt(mean - floor)
        low, high = (floor + max(root + side * reach / (2 * root), 0) ** 2 for side in (-1, 1))
    return Estimate(mean, max(min(mean - below, low), floor), min(max(mean + above, high), ceiling))


def benefit_tax_net(
    improvements: Sequence[float] | Floats, scenes: Sequence[str], *, seed: int
) -> tuple[Estimate, Estimate, Estimate]:
    """The means of max(d, 0), max(−d, 0) and d, from each sample's improvement d on the reference."""
    gains = np.asarray(improvements, dtype=np.float64)
    return (
        _one_side(gains, scenes, seed, "win"),
        _one_side(-gains, scenes, seed, "loss"),
        estimate(gains, scenes, seed=seed),
    )


def _one_side(gains: Floats, scenes: Sequence[str], seed: int, event: str) -> Estimate:
    found = estimate(np.where(gains > 0, gains, 0.0), scenes, seed=seed, floor=0.0)
    active = len(np.unique(np.asarray(scenes)[gains > 0]))
    # Resampling cannot invent the losses that were not seen, so it would claim that a rare tax is exactly known.
    if active < MIN_SCENES <= len(set(scenes)):
        reason = f"too few scenes with a {event}: {active}, and an interval needs {MIN_SCENES}"
        return Estimate(found.value, no_interval=reason)
    return found


def _bootstrap_reach(residuals: Floats, sizes: Floats, seed: int) -> tuple[float, float]:
    """How far the interval reaches below and above the mean. `residuals` holds each scene's sum of (value − mean)."""
    spread = math.sqrt((residuals**2).sum())
    columns = np.stack([sizes, residuals, residuals**2, residuals * sizes, sizes**2], axis=1)
    count, total, squares, cross, size_squares = (_draws(len(sizes), seed) @ columns).T
    shift = total / count
    scatter = squares - 2 * shift * cross + shift**2 * size_squares
    # A resample of equal scenes has no scatter but for rounding, and its t is infinite.
    flat = scatter <= 1e-12 * spread**2
    t = np.sort(np.where(flat, np.copysign(np.inf, total), total / np.sqrt(np.where(flat, 1.0, scatter))))
    tail = round((RESAMPLES + 1) * _TAIL)
    error = spread / sizes.sum()
    # Resamples that miss the one unusual scene have a huge t, which would reach far past every scene that was seen.
    offsets = residuals / sizes
    return float(min(t[-tail] * error, -offsets.min())), float(min(-t[tail - 1] * error, offsets.max()))


def _jackknife_reach(residuals: Floats, sizes: Floats, effective_scenes: float) -> float:
    from scipy.special import stdtrit

    shifts = residuals / (sizes.sum() - sizes)
    error = math.sqrt((len(sizes) - 1) / len(sizes) * (shifts**2).sum())
    return float(stdtrit(effective_scenes - 1, 1 - _TAIL) * error)


@lru_cache(maxsize=8)
def _draws(scenes: int, seed: int) -> Floats:
    """How often each resample draws each scene, shaped (resamples, scenes)."""
    return np.random.default_rng(seed).multinomial(scenes, np.full(scenes, 1 / scenes), RESAMPLES).astype(np.float64)
