"""memtax doctor"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from memtax.core.errors import quantity

_COLOURS = {"ok": "green", "warning": "yellow", "fault": "red"}


def doctor(
    config: Annotated[Path | None, typer.Option(help="The config.", show_default="memtax.toml, or the demo")] = None,
    method: Annotated[list[str] | None, typer.Option(help="Check only this method. May be repeated.")] = None,
) -> None:
    """Check the config, data, weights, disk, GPUs and each method's environment, without generating."""
    from memtax.commands.doctor import findings

    faults = 0
    for finding in findings(config, method or ()):
        faults += finding.level == "fault"
        level = typer.style(f"{finding.level:<8}", fg=_COLOURS[finding.level])
        typer.echo(f"{level}{finding.topic}: {finding.text}".replace("\n", "\n" + " " * 8))
    typer.echo(f"{quantity(faults, 'fault')} found." if faults else "No faults found.")
    raise typer.Exit(1 if faults else 0)
