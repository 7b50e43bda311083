"""memtax compare"""

from __future__ import annotations

import dataclasses
import json
from typing import Annotated

import typer

from memtax.cli.report import Reference, Results
from memtax.core.errors import InputError, some, suggest


def compare(
    results: Results = None,
    reference: Reference = None,
    method: Annotated[list[str] | None, typer.Option(help="Compare only this method. May be repeated.")] = None,
    suite: Annotated[str | None, typer.Option(help="Compare only on this suite.")] = None,
    metric: Annotated[list[str] | None, typer.Option(help="Show only this column. May be repeated.")] = None,
    by_task: Annotated[bool, typer.Option("--by-task", help="Add rows for each task or split.")] = False,
    seed: Annotated[int, typer.Option(min=0, help="The bootstrap's seed.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object for each suite and method.")] = False,
) -> None:
    """Show what each method wins (benefit) and loses (tax) against a reference method."""
    from memtax.analysis.compare import compare as compare_results
    from memtax.config import default_out
    from memtax.reporting.terminal import comparison_text

    results = results or [default_out()]
    comparisons = compare_results(results, reference=reference, methods=method or (), suite=suite, seed=seed)
    known = [effect.metric for comparison in comparisons for effect in comparison.effects]
    known += [effect.metric for comparison in comparisons for effect in comparison.suite_effects]
    for name in metric or ():
        if name not in known:
            raise InputError(f"{some(results)}: no compared method has '{name}'. {suggest(name, known)}")
    if as_json:
        for comparison in comparisons:
            typer.echo(json.dumps(dataclasses.asdict(comparison), allow_nan=False))
    else:
        typer.echo(comparison_text(comparisons, by_task=by_task, metrics=metric or ()))
    if not known:
        raise InputError(f"{some(results)}: nothing could be compared. Two methods need scores on the same samples.")
