"""The memtax command. Each subcommand imports its libraries only when it runs."""

from __future__ import annotations

import importlib.util
import sys
from typing import Annotated

import typer

from memtax import __version__
from memtax.core.errors import MemtaxError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
_COMMANDS = "init download subset doctor plan export submit score verify summarize compare report figure clean"
_PASSING_ON = {"ignore_unknown_options": True, "allow_extra_args": True}
for _name in _COMMANDS.split():
    if importlib.util.find_spec(f"memtax.cli.{_name}"):
        _command = getattr(importlib.import_module(f"memtax.cli.{_name}"), _name)
        app.command(context_settings=_PASSING_ON if _name in ("plan", "export", "submit") else None)(_command)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"memtax {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """A benchmark for the memory of video world models. Run the suite itself with `pytest benchmarks`."""


def main() -> None:
    try:
        app(prog_name="memtax")
    except MemtaxError as error:
        sys.exit(f"memtax: {error}")
