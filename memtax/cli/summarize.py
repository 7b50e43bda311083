"""memtax summarize"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer


def summarize(
    results: Annotated[
        Path | None, typer.Argument(help="Results, or a release.", show_default="the config's out")
    ] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the table as Markdown.")] = False,
) -> None:
    """Rebuild the CSVs from the stored results, and print the table. A release is only read."""
    from memtax.analysis import summary
    from memtax.config import default_out
    from memtax.reporting import overview

    methods = summary.summarize(results or default_out())
    typer.echo(overview.markdown_table(methods) if markdown else overview.terminal_table(methods))
