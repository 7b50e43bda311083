"""memtax summarize"""

from __future__ import annotations

from typing import Annotated

import typer

from memtax.cli.report import Results


def summarize(
    results: Results = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the table as Markdown.")] = False,
) -> None:
    """Rebuild the CSVs from the stored results, and print the table. A release is only read."""
    from memtax.analysis import summary
    from memtax.analysis.folders import folder_paths, never_run
    from memtax.config import default_out
    from memtax.reporting.terminal import markdown_table, terminal_table

    folders = folder_paths(results or default_out())
    methods = summary.summarize(folders)
    methods += never_run(folders[0], methods)
    typer.echo(markdown_table(methods) if markdown else terminal_table(methods))
