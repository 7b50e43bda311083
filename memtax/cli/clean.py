"""memtax clean"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

import typer


def clean(
    results: Annotated[Path | None, typer.Argument(help="The results folder.", show_default="the config's out")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the files and delete nothing.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
) -> None:
    """Delete superseded and rejected videos, and the half-written files of killed runs. Current results stay."""
    from memtax.commands import clean as cleaning
    from memtax.config import default_out

    results = results or default_out()
    asks = not yes and sys.stdin.isatty()
    files = cleaning.clean(results, dry_run=dry_run or asks)
    total = f"{len(files)} files, {sum(files.values()) / 1e6:.1f} MB"
    for path in files:
        typer.echo(path)
    if asks and files and not dry_run:
        typer.confirm(f"Delete these {total}?", abort=True)
        cleaning.clean(results, only=files)
    typer.echo(f"{'Would delete' if dry_run else 'Deleted'} {total}.")
