"""memtax download"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from memtax.downloads.api import Download


def download(
    what: Annotated[str, typer.Argument(help="paper, memobench, casm, or a baseline such as worldkv.")],
    to: Annotated[
        Path | None, typer.Option(help="The folder to fill.", show_default="the config's, or in data/ or ckpt/")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="State the size, and write nothing there.")] = False,
    method: Annotated[list[str] | None, typer.Option(help="paper: only this method. May be repeated.")] = None,
    scores_only: Annotated[bool, typer.Option("--scores-only", help="paper: the scores without the videos.")] = False,
    samples: Annotated[
        Path | None, typer.Option(help="casm: the sample list to fetch for.", show_default="the config's casm_samples")
    ] = None,
    scenes: Annotated[bool, typer.Option("--scenes", help="casm: only list the scenes, for `memtax subset`.")] = False,
    poses: Annotated[bool, typer.Option("--poses", help="casm: add every scene's poses, for --revisits.")] = False,
) -> None:
    """Fetch the paper's results, a dataset or a baseline's weights from Hugging Face. A rerun adds what is missing."""
    from memtax.downloads import api

    try:
        done = api.download(
            what,
            to,
            dry_run=dry_run,
            methods=method or (),
            scores_only=scores_only,
            samples=samples,
            scenes=scenes,
            poses=poses,
        )
    except api.Incomplete as error:
        _show(error.download)
        raise
    _show(done, dry_run)


def _show(done: Download, dry_run: bool = False) -> None:
    """Only the config goes to stdout."""
    for note in done.notes:
        typer.echo(note, err=True)
    if done.config:
        typer.echo("For memtax.toml:\n", err=True)
        typer.echo(done.config)
    typer.echo("This was a dry run: nothing was written there." if dry_run else f"Next: {done.next_step}", err=True)
