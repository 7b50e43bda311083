"""The numbers that a result holds, by the names that CSVs, gates, comparisons and tables share."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from memtax.core.protocol import PHASES
from memtax.metrics.catalog import BUILT_IN
from memtax.metrics.metric import Better, Scope
from memtax.metrics.scores import METRICS

GAIN = "revisit_gain"
CYCLE_PHASES = ("out", "back")
_HEADLINES = (GAIN, "reappear_ssim", "back_ssim", "aligned_ssim", "rot_err")
_TOLERANCES = {"camera": (1.0, 0.2), "gain": (0.05, 0.01)}
"""For a case and for a mean, as in `Metric.tolerance`."""
_TOLERATED_SHARES = (0.02, 0.004)
"""For a metric of unknown scale, as shares of the saved score. SSIM's tolerances are about that of a usual SSIM."""


@dataclass(frozen=True)
class Column:
    name: str
    metric: str
    better: Better
    title: str
    """It names the value that `shown` gives, such as 1−LPIPS."""
    kind: Literal["metric", "phase", "gain", "aligned", "camera", "cost", "suite"] = "metric"
    digits: int = 4
    complemented: bool = False
    limits: tuple[float | None, float | None] = (None, None)
    partial: bool = False
    """Whether a sample may rightly lack it. Its mean is then over those that have it, and comes with their count."""

    @property
    def sign(self) -> int:
        """The factor, 1 or −1, that makes a higher value a better one."""
        return 1 if self.better == "higher" else -1

    @property
    def shown_sign(self) -> int:
        return -self.sign if self.complemented else self.sign

    @property
    def headline(self) -> bool:
        """Whether short tables show it: the metrics, those that measure memory, and the camera's error."""
        return self.kind in ("metric", "suite") or self.name in _HEADLINES

    @property
    def saved(self) -> bool:
        """Whether a saved run holds it. Time and memory depend on the machine, and the camera check can be off."""
        return self.kind in ("metric", "gain", "aligned")

    @property
    def count_name(self) -> str:
        """The column of summary.csv that says how many samples have a partial column."""
        shared = {"phase": "phase_samples", "gain": "revisit_samples", "aligned": "aligned_samples"}
        return shared.get(self.kind, f"{self.name}_samples")

    def shown(self, value: Any) -> Any:
        """A score, or an array of scores, as tables show it: LPIPS as 1−LPIPS."""
        return 1 - value if self.complemented and value is not None else value

    def tolerance(self, scope: Literal["case", "mean"], saved: float) -> float:
        """How far a case or a mean may fall behind the `saved` score."""
        metric = BUILT_IN.get(self.metric)
        if self.kind in _TOLERANCES:
            of_case, of_mean = _TOLERANCES[self.kind]
        elif metric and metric.tolerance:
            of_case, of_mean = metric.tolerance
        else:
            of_case, of_mean = (share * abs(saved) for share in _TOLERATED_SHARES)
        return of_mean if scope == "mean" else of_case


def _error_or_cost(name: str, title: str, kind: Literal["camera", "cost"]) -> Column:
    return Column(name, name, "lower", title, kind, digits=1, limits=(0.0, None), partial=True)


GAIN_COLUMN = Column(GAIN, GAIN, "higher", "Revisit gain", "gain", digits=3, limits=(0.0, 1.0), partial=True)
CAMERA_COLUMNS = (
    _error_or_cost("rot_err", "Rotation error (°)", "camera"),
    _error_or_cost("return_err", "Return error (°)", "camera"),
)
COST_COLUMNS = (
    _error_or_cost("generate_s", "Generation time (s)", "cost"),
    _error_or_cost("peak_gpu_gib", "Peak GPU memory (GiB)", "cost"),
)


def aligned_name(metric: str) -> str:
    return f"aligned_{metric}"


def columns_of(
    metrics: Mapping[str, Better],
    *,
    phases: bool | Sequence[str],
    gains: bool,
    camera: bool = False,
    costs: bool = False,
    scopes: Mapping[str, Scope] | None = None,
) -> dict[str, Column]:
    """The metrics' own columns, then those that are made from them. `phases` is their names, or True for MemoBench's.

    The aligned scores come with the gain. `scopes` names the custom metrics that score a video or a suite.
    """
    scopes = scopes or {}
    columns = [_plain(name, better, scopes.get(name, "frame")) for name, better in metrics.items()]
    pairwise = [column for column in columns if not column.partial]
    if gains:
        columns.append(GAIN_COLUMN)
    if isinstance(phases, bool):
        phases = PHASES if phases else ()
    columns += [_variant(column, phase, "phase") for phase in phases for column in pairwise]
    if gains:
        columns += [_variant(column, "aligned", "aligned") for column in pairwise if column.name in METRICS]
    if camera:
        columns += CAMERA_COLUMNS
    if costs:
        columns += COST_COLUMNS
    return {column.name: column for column in columns}


def column_named(name: str) -> Column:
    """How to show a column that is known only by its name. A custom metric's direction is not known from that."""
    phases = (*PHASES, *CYCLE_PHASES)
    metric = re.sub(rf"^({'|'.join(('aligned', *phases))})_", "", name)
    better = BUILT_IN[metric].better if metric in BUILT_IN else "higher"
    known = columns_of({metric: better}, phases=phases, gains=True, camera=True, costs=True)
    return known.get(name) or _plain(name, better)


def _plain(name: str, better: Better, scope: Scope = "frame") -> Column:
    if not (metric := BUILT_IN.get(name)):
        return Column(name, name, better, name, "suite" if scope == "suite" else "metric", partial=scope != "frame")
    title = f"1−{metric.title}" if metric.complemented else metric.title
    return Column(
        name, name, better, title, "metric", metric.digits, metric.complemented, metric.limits, metric.scope != "frame"
    )


def _variant(column: Column, prefix: str, kind: Literal["phase", "aligned"]) -> Column:
    return replace(column, name=f"{prefix}_{column.name}", title=f"{column.title}, {prefix}", kind=kind, partial=True)
