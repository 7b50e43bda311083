"""memtax export"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated

import typer


def export(context: typer.Context, folder: Annotated[Path, typer.Argument(help="Where to write them.")]) -> None:
    """Write the samples' inputs, for a model that runs somewhere else.

    Other arguments go to pytest: memtax export inputs -- -m "A or OV"
    """
    from memtax.commands import export as exporting

    if str(folder).startswith("-"):
        raise typer.BadParameter("give the folder first, as in `memtax export inputs -- -m OV`.")
    written = exporting.export(folder, context.args)
    typer.echo(f"Exported {len(written)} samples. {folder / 'README.md'} says where to put the videos. Then add:")
    typer.echo(f"[methods.mine]\nvideos = {json.dumps(str(folder.absolute()), ensure_ascii=False)}")
