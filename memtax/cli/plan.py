"""memtax plan"""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from memtax.core.errors import some

if TYPE_CHECKING:
    from memtax.run.forecast import Forecast

_MOST_REASONS = 30


def plan(
    context: typer.Context,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object, with every case.")] = False,
) -> None:
    """Say what a run would generate, score and reuse, and why, with its disk and GPU-hours. No model loads.

    Other arguments go to pytest: memtax plan -- -k "casm and worldkv"
    """
    from memtax.run import forecast

    found = forecast.plan(context.args)
    typer.echo(json.dumps(asdict(found)) if as_json else "\n".join([*_table(found), "", *_reasons(found)]).rstrip())


def _table(found: Forecast) -> list[str]:
    def hours(value: float | None) -> str:
        return "unknown" if value is None else f"{value:.1f}" if value >= 0.1 or not value else "under 0.1"

    rows = [["method", "generate", "score", "reuse", "fail", "disk", "GPU-hours", ""]]
    for cost in found.costs:
        counts = map(str, (cost.generate, cost.score, cost.reuse, cost.fail))
        rows.append([cost.method, *counts, _bytes(cost.disk_bytes), hours(cost.gpu_hours), cost.basis])
    known = [cost.gpu_hours for cost in found.costs if cost.gpu_hours is not None]
    totals = [str(sum(int(row[column]) for row in rows[1:])) for column in range(1, 5)]
    total = (
        hours(sum(known)) if len(known) == len(found.costs) else f"over {sum(known):.1f}" if any(known) else "unknown"
    )
    rows.append(["in all", *totals, _bytes(sum(cost.disk_bytes for cost in found.costs)), total, ""])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), basis]).rstrip()
        for name, *cells, basis in rows
    ]


def _bytes(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


def _reasons(found: Forecast) -> list[str]:
    groups = defaultdict(list)
    for step in found.steps:
        if step.why:
            suite, method, place = step.case.split("/", 2)
            groups[f"{suite}/{method}", step.action, step.why.partition("\n")[0]].append(place)
    lines = [
        f"{name}: {action} {len(places)}: {why} [{some(places, 3)}]" for (name, action, why), places in groups.items()
    ]
    more = [f"{len(lines) - _MOST_REASONS} more reasons are in --json."] * (len(lines) > _MOST_REASONS)
    return [*lines[:_MOST_REASONS], *more, *(f"WARNING: {warning}" for warning in found.warnings)]
