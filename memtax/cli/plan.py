"""memtax plan"""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from memtax.core.errors import some

if TYPE_CHECKING:
    from memtax.commands.plan import Cost, Forecast

_ACTIONS = ("generate", "score", "reuse", "fail")
_MOST_REASONS = 30


def plan(
    context: typer.Context,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object, with every case.")] = False,
) -> None:
    """Say what a run would generate, score and reuse, and why, with its disk and GPU-hours. No model loads.

    Other arguments go to pytest: memtax plan -- -k "casm and worldkv"
    """
    from memtax.commands import plan as planning

    forecast = planning.plan(context.args)
    if as_json:
        typer.echo(json.dumps(asdict(forecast)))
    else:
        _print_costs(forecast.costs)
        typer.echo("\n".join(["", *_reasons(forecast)]))


def _print_costs(costs: list[Cost]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    figures = (Column(name, justify="right") for name in (*_ACTIONS, "disk", "GPU-hours"))
    table = Table("method", *figures, "", box=None, pad_edge=False)
    for cost in costs:
        table.add_row(cost.method, *_sums([cost]), cost.basis)
    table.add_row("in all", *_sums(costs))
    # Wide enough that no name is cut, whatever the terminal.
    Console(markup=False, emoji=False, highlight=False, width=1000).print(table)


def _sums(costs: list[Cost]) -> list[str]:
    counts = [str(sum(getattr(cost, action) for cost in costs)) for action in _ACTIONS]
    known = sum(cost.gpu_hours or 0 for cost in costs)
    if any(cost.gpu_hours is None for cost in costs):
        hours = f"over {known:.1f}" if known else "unknown"
    else:
        hours = "under 0.1" if 0 < known < 0.1 else f"{known:.1f}"
    return [*counts, _bytes(sum(cost.disk_bytes for cost in costs)), hours]


def _bytes(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


def _reasons(forecast: Forecast) -> list[str]:
    groups, answers = defaultdict(list), dict[str, None]()
    for step in forecast.steps:
        if step.why:
            suite, method, place = step.case.split("/", 2)
            groups[f"{suite}/{method}", step.action, step.why.partition("\n")[0]].append(place)
            # A question's answers follow it on lines of their own.
            answers |= dict.fromkeys(line for line in step.why.split("\n")[1:] if line.startswith("  If "))
    lines = [
        f"{name}: {action} {len(places)}: {why} [{some(places, 3)}]" for (name, action, why), places in groups.items()
    ]
    if len(lines) > _MOST_REASONS:
        lines[_MOST_REASONS:] = [f"{len(lines) - _MOST_REASONS} more reasons are in --json."]
    return [*lines, *answers, *(f"WARNING: {warning}" for warning in forecast.warnings)]
