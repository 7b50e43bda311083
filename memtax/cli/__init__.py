"""The memtax command. Each subcommand imports its libraries only when it runs."""

from __future__ import annotations

import atexit
import gc
import sys
from typing import Annotated

import typer

from memtax.cli import (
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

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(init.init)
app.command()(download.download)
app.command()(subset.subset)
app.command()(doctor.doctor)
for with_pytest_arguments in (plan.plan, export.export, submit.submit):
    app.command(context_settings={"ignore_unknown_options": True, "allow_extra_args": True})(with_pytest_arguments)
app.command()(keep.keep)
app.command()(rank.rank)
app.command()(score.score)
app.command()(verify.verify)
app.command()(summarize.summarize)
app.command()(compare.compare)
app.command()(report.report)
app.command()(figure.figure)
app.command()(clean.clean)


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
