"""memtax summarize"""

from __future__ import annotations

from typing import Annotated

import typer

from memtax.cli.report import Results


def summarize(
    results: Results = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the table as Markdown.")] = False,
) -> None:
    """Print every task's scores and all notes, and rebuild the CSVs."""
    from memtax.analysis import summary
    from memtax.analysis.folders import folder_paths, never_run
    from memtax.config import default_out
    from memtax.reporting.cells import escape_markdown
    from memtax.reporting.screen import answer
    from memtax.reporting.terminal import markdown_table, terminal_table

    folders = folder_paths(results or default_out())
    methods = summary.summarize(folders)
    methods += never_run(folders[0], methods)
    if markdown:
        typer.echo(f"{markdown_table(methods)}\n\n{escape_markdown(' '.join(answer(methods)))}")
    else:
        typer.echo("\n".join([terminal_table(methods), "", *answer(methods)]))
