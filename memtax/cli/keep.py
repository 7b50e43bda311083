"""memtax keep"""

from __future__ import annotations

import sys
from collections import defaultdict
from pathlib import Path
from typing import Annotated

import typer

from memtax.core.errors import MemtaxError, quantity, some


def keep(
    method: Annotated[str | None, typer.Argument(help="A method of the config, or a sweep.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every method, also where a run would not ask.")] = False,
    config: Annotated[Path | None, typer.Option(help="The config.", show_default="memtax.toml")] = None,
    out: Annotated[Path | None, typer.Option(help="The results folder.", show_default="the config's")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
) -> None:
    """Keep stored videos after a change that cannot alter their frames, such as a new print.

    With neither METHOD nor --all, it keeps only the videos that a run asks about.
    """
    from memtax.commands import keep as keeping

    proposal = keeping.propose(method, config, out, only_questions=method is None and not everything)
    groups = defaultdict(list)
    for candidate in proposal.to_keep:
        groups[f"What differs: {', '.join(candidate.differences)}"].append(candidate.case.name)
    for name, reason in proposal.left.items():
        groups[f"Not kept: {reason}"].append(name)
    for title, names in groups.items():
        typer.echo(f"{title} [{some(names, 3)}]")
    if not proposal.to_keep:
        nothing = f"{method or 'The config'} has no video to keep in {proposal.context.config.out}"
        typer.echo("Nothing was kept." if proposal.left else nothing)
        return
    videos = quantity(len(proposal.to_keep), "video")
    if not yes and not sys.stdin.isatty():
        raise MemtaxError(f"Nothing was kept, since there is no terminal to ask on. To keep {videos}, add --yes.")
    if not yes:
        typer.confirm(f"Are the frames the same after these changes? Keep {videos}?", abort=True)
    keeping.keep(proposal)
    typer.echo(f"Kept {videos}.")
