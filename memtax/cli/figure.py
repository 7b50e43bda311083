"""memtax figure"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from memtax.cli.report import Methods, Names, Results, display_names, split_commas
from memtax.core.errors import ConfigError


def figure(
    sample: Annotated[str, typer.Option(metavar="ID", help="The sample to show.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="A strip (.pdf, .png or .svg), or a video (.mp4).")],
    results: Results = None,
    methods: Methods = "",
    frames: Annotated[str, typer.Option(metavar="0,80,242", help="The strip's frames.", show_default="five")] = "",
    suite: Annotated[str | None, typer.Option(help="For a sample that several suites have.")] = None,
    metrics: Annotated[
        str, typer.Option(metavar="A,B", help="The scores to print.", show_default="ssim,lpips,revisit_gain")
    ] = "",
    names: Names = None,
) -> None:
    """Draw one sample's frames for each method, with the ground truth, or put its videos side by side."""
    from memtax.config import default_out
    from memtax.reporting.figure import figure as draw

    if not all(word.isdecimal() for word in split_commas(frames)):
        raise ConfigError(f"--frames {frames}: give frame numbers from 0, as in --frames 0,80,242.")
    written = draw(
        results or default_out(),
        sample,
        out,
        methods=split_commas(methods),
        frames=list(map(int, split_commas(frames))),
        suite=suite,
        metrics=split_commas(metrics),
        names=display_names(names),
    )
    typer.echo(f"Figure: {written}")
