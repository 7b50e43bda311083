"""memtax bundle"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer


def bundle(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder.")],
    config: Annotated[Path | None, typer.Option(help="The config.", show_default="memtax.toml, or the demo")] = None,
    out: Annotated[Path | None, typer.Option(help="The results folder.", show_default="the config's")] = None,
) -> None:
    """Pack the videos, inputs and a config, so that anyone can score them again without your model."""
    from memtax.commands.bundle import bundle as write_bundle

    typer.echo("\n".join(write_bundle(folder, config, out)))
