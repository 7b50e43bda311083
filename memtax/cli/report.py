"""memtax report"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer


def report(
    results: Annotated[Path | None, typer.Argument(help="The results folder.", show_default="the config's out")] = None,
    reference: Annotated[
        str | None, typer.Option(help="The method that benefit and tax are measured against.", show_default="i3dm")
    ] = None,
    published: Annotated[bool, typer.Option("--published", help="Put the paper's figures beside yours.")] = False,
    seed: Annotated[int, typer.Option(min=0, help="The bootstrap's seed.")] = 0,
    max_previews: Annotated[
        int | None,
        typer.Option(min=0, help="Convert at most this many videos that browsers cannot play.", show_default="all"),
    ] = None,
) -> None:
    """Write a page that opens offline, and the paper's table as Markdown, CSV and LaTeX."""
    from memtax.config import default_out
    from memtax.reporting.build import report as write_report

    page = write_report(
        results or default_out(), reference=reference, published=published, seed=seed, max_previews=max_previews
    )
    typer.echo(f"Report: {page}\nThe paper's table is beside it: table.md, table.csv, table.tex")
