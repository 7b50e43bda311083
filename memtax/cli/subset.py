"""memtax subset"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer


def subset(
    casm: Annotated[Path | None, typer.Option(help="The Context-as-Memory dataset, to draw A and D from.")] = None,
    a: Annotated[int | None, typer.Option("--a", help="How many A samples to draw.", show_default="8")] = None,
    d: Annotated[int | None, typer.Option("--d", help="How many D samples to draw.", show_default="6")] = None,
    seed: Annotated[int, typer.Option(help="The same seed and download give the same list.")] = 42,
    revisits: Annotated[
        bool, typer.Option("--revisits", help="Prefer D samples whose path leaves a view and comes back. Needs jsons/.")
    ] = False,
    ov: Annotated[
        Path | None, typer.Option(help="A folder of OV images, with a .txt prompt for each or one prompt.txt.")
    ] = None,
    ov_prompt: Annotated[str | None, typer.Option(help="The prompt for OV images that have none.")] = None,
    from_results: Annotated[
        Path | None, typer.Option(help="Recover the list of a res_casm_test_* folder, in place of a draw.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The list to write.")] = Path("casm_test.jsonl"),
    force: Annotated[bool, typer.Option("--force", help="Replace the list if it exists.")] = False,
) -> None:
    """Write a CASM sample list: drawn from the dataset, or recovered from results."""
    from memtax.datasets.casm.subset import subset as write_subset

    written = write_subset(
        out,
        casm=casm,
        a=a,
        d=d,
        seed=seed,
        revisits=revisits,
        ov=ov,
        ov_prompt=ov_prompt,
        from_results=from_results,
        force=force,
    )
    counts = ", ".join(f"{count} {mode}" for mode, count in written.counts.items())
    typer.echo(f"Wrote {written.path}: {counts}. Name it as casm_samples under [data] in memtax.toml.")
    for note in written.notes:
        typer.echo(note, err=True)
