"""memtax rank"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from memtax.core.commands import shown_path


def rank(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="A folder of videos for each model, matched by name.")
    ],
    truth: Annotated[Path | None, typer.Option(metavar="DIR", help="The true videos, under the same names.")] = None,
    poses: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE_OR_DIR", help="The commanded camera path of all videos, or a folder with each one's."
        ),
    ] = None,
    hfov: Annotated[
        float | None, typer.Option(metavar="DEG", help="The videos' true horizontal field of view. Do not guess it.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the config, results and report go.")] = Path(
        "ranking"
    ),
) -> None:
    """Rank models by memory, from videos that are meant to end where they began."""
    from memtax.commands.rank import rank as run

    ranking = run(folders, truth=truth, poses=poses, hfov=hfov, out=out)
    typer.echo(f"\n{ranking.text}\n")
    typer.echo(f"Next: open {shown_path(ranking.write_report())} for the videos, and tables for a paper.")
    typer.echo(
        f"To run `pytest benchmarks`, `memtax report` or `memtax bundle` on these, go to {shown_path(ranking.project)}"
    )
    if not ranking.is_complete:
        raise typer.Exit(1)
