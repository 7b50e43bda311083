"""The numbers that a result holds, by the names that CSVs, gates, comparisons and tables share."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from memtax.core.protocol import PHASES
from memtax.metrics.catalog import BUILT_IN
from memtax.metrics.metric import Better

GAIN = "revisit_gain"
# For a metric of unknown scale: about what SSIM's tolerances are of a usual SSIM.
_SHARES = (0.02, 0.004)


@dataclass(frozen=True)
class Column:
    name: str
    metric: str
    better: Better
    title: str
    """For the value that `shown` gives."""
    kind: Literal["metric", "phase", "gain"] = "metric"
    digits: int = 4
    complemented: bool = False
    limits: tuple[float | None, float | None] = (None, None)
    partial: bool = False
    """Whether a sample may rightly lack it. Its mean is then over those that have it, and comes with their count."""

    @property
    def sign(self) -> int:
        """What makes a higher value a better one."""
        return 1 if self.better == "higher" else -1

    @property
    def shown_sign(self) -> int:
        return -self.sign if self.complemented else self.sign

    @property
    def headline(self) -> bool:
        """Whether short tables show it: the metrics, and the two that measure memory."""
        return self.kind == "metric" or self.name in (GAIN, f"{PHASES[-1]}_ssim")

    @property
    def count_name(self) -> str:
        """The column of summary.csv that says how many samples have a partial column."""
        return {"phase": "phase_samples", "gain": "revisit_samples"}.get(self.kind, f"{self.name}_samples")

    def shown(self, value: Any) -> Any:
        """A score, or an array of scores, as tables show it: LPIPS as 1−LPIPS."""
        return 1 - value if self.complemented and value is not None else value

    def tolerance(self, scope: Literal["case", "mean"], saved: float) -> float:
        metric, index = BUILT_IN.get(self.metric), scope == "mean"
        return metric.tolerance[index] if metric and metric.tolerance else _SHARES[index] * abs(saved)


def gain_name(metric: str) -> str:
    return GAIN if metric == "ssim" else f"{GAIN}_{metric}"


def columns_of(metrics: Mapping[str, Better], *, phases: bool, gains: bool) -> dict[str, Column]:
    """The metrics' own columns, then those that are made from them."""
    plain = [_plain(name, better) for name, better in metrics.items()]
    found, pairwise = list(plain), [column for column in plain if not column.partial]
    for column in pairwise if gains else ():
        title = "Revisit gain" if column.metric == "ssim" else f"Revisit gain, {column.title.removeprefix('1−')}"
        found.append(Column(gain_name(column.name), column.name, "higher", title, "gain", column.digits, partial=True))
    found += [
        replace(column, name=f"{phase}_{column.name}", title=f"{column.title}, {phase}", kind="phase", partial=True)
        for phase in (PHASES if phases else ())
        for column in pairwise
    ]
    return {column.name: column for column in found}


def column_named(name: str) -> Column:
    """How to show a column that is known only by its name. A custom metric's direction is not known from that."""
    metric = re.sub(rf"^({'|'.join((GAIN, *PHASES))})_", "", "ssim" if name == GAIN else name)
    better = BUILT_IN[metric].better if metric in BUILT_IN else "higher"
    return columns_of({metric: better}, phases=True, gains=True)[name]


def _plain(name: str, better: Better) -> Column:
    if not (metric := BUILT_IN.get(name)):
        return Column(name, name, better, name)
    title = f"1−{metric.title}" if metric.complemented else metric.title
    return Column(
        name, name, better, title, "metric", metric.digits, metric.complemented, metric.limits, metric.whole_video
    )
