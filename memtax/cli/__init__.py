"""The memtax command. Each subcommand imports its libraries only when it runs."""

from __future__ import annotations

import atexit
import gc
import sys
from collections.abc import Callable
from itertools import chain
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from memtax.cli import (
    bundle,
    clean,
    compare,
    doctor,
    download,
    export,
    figure,
    init,
    keep,
    plan,
    rank,
    report,
    score,
    submit,
    subset,
    summarize,
    verify,
)
from memtax.core.errors import MemtaxError
from memtax.core.version import __version__

_GROUPS: dict[str, list[Callable[..., None]]] = {
    "Score videos that you have": [rank.rank, score.score],
    "Set a project up": [init.init, download.download, subset.subset, verify.verify],
    "Before and around `pytest benchmarks`": [
        doctor.doctor,
        plan.plan,
        submit.submit,
        export.export,
        keep.keep,
        clean.clean,
    ],
    "Read and publish the results": [report.report, summarize.summarize, compare.compare, figure.figure, bundle.bundle],
}
_WITH_PYTEST_ARGUMENTS = (plan.plan, export.export, submit.submit)


class _GroupedCommands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """Each with the whole first paragraph of its help."""
        for title, commands in _GROUPS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(command.__name__, str(command.__doc__).partition("\n\n")[0]) for command in commands]
                )


app = typer.Typer(
    cls=_GroupedCommands,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _command in chain.from_iterable(_GROUPS.values()):
    _passes_on = _command in _WITH_PYTEST_ARGUMENTS
    app.command(context_settings={"ignore_unknown_options": _passes_on, "allow_extra_args": _passes_on})(_command)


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
    # Searching torch's and Numba's objects for cycles, as they are imported and again at exit, takes over a second.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="memtax")
    except MemtaxError as error:
        sys.exit(f"memtax: {error}")
