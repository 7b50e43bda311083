"""memtax report"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from memtax.core.errors import ConfigError

Results = Annotated[
    list[Path] | None,
    typer.Argument(help="Results folders, or releases. Only the first is written to.", show_default="the config's out"),
]
Reference = Annotated[
    str | None,
    typer.Option(help="The method that the others are compared against.", show_default="i3dm, or else one of yours"),
]
Methods = Annotated[str, typer.Option(metavar="A,B", help="Only these methods, in this order.", show_default="all")]
Names = Annotated[
    list[str] | None, typer.Option("--name", metavar="METHOD=NAME", help="A display name. May be repeated.")
]


def report(
    results: Results = None,
    reference: Reference = None,
    published: Annotated[bool, typer.Option("--published", help="Put the paper's figures beside yours.")] = False,
    seed: Annotated[int, typer.Option(min=0, help="The bootstrap's seed.")] = 0,
    max_previews: Annotated[
        int | None,
        typer.Option(min=0, help="Convert at most this many videos that browsers cannot play.", show_default="all"),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The report's folder.", show_default="report/ in the results")
    ] = None,
    standalone: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a report that can be sent, with a copy of each video.")
    ] = None,
    methods: Methods = "",
    names: Names = None,
    metrics: Annotated[str, typer.Option(metavar="A,B", help="The table's columns, such as psnr,reappear_ssim.")] = "",
    tasks: Annotated[str, typer.Option(metavar="A,B", help="The table's suites or tasks, such as casm,A,OV.")] = "",
    intervals: Annotated[bool, typer.Option("--intervals", help="Put 95% intervals in the table.")] = False,
    shared: Annotated[bool, typer.Option("--shared", help="Fill the table from the samples that all have.")] = False,
    caption: Annotated[str | None, typer.Option(help="The table's caption.")] = None,
    label: Annotated[str | None, typer.Option(help="The table's LaTeX label.", show_default="tab:memtax")] = None,
    all_charts: Annotated[
        bool, typer.Option("--all-charts", help="Write the charts of every task and metric as files.")
    ] = False,
) -> None:
    """Write a page with the videos, and the table and charts for a paper."""
    from rich.filesize import decimal

    from memtax.config import default_out
    from memtax.reporting.build import report as write_report
    from memtax.reporting.table import CAPTION, LABEL

    page = write_report(
        results or default_out(),
        reference=reference,
        published=published,
        seed=seed,
        max_previews=max_previews,
        out=out,
        standalone=standalone,
        methods=split_commas(methods),
        names=display_names(names),
        metrics=split_commas(metrics),
        tasks=split_commas(tasks),
        intervals=intervals,
        shared=shared,
        caption=caption or CAPTION,
        label=label or LABEL,
        all_charts=all_charts,
    )
    typer.echo(f"Report: {page}\nBeside it, for a paper: table.tex, table.md, table.csv, methods.md and charts/")
    if standalone:
        sizes = [path.stat().st_size for path in page.parent.rglob("*") if path.is_file()]
        typer.echo(f"The folder to send is {page.parent}: {decimal(sum(sizes))} in {len(sizes):,} files.")


def split_commas(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def display_names(pairs: list[str] | None) -> dict[str, str]:
    names = {}
    for pair in pairs or ():
        method, _, name = pair.partition("=")
        if not name.strip():
            raise ConfigError(f"--name {pair}: give the method and its display name, as in --name mine=Ours.")
        names[method] = name
    return names
