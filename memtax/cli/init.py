"""memtax init"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

_DEMO = "`pytest benchmarks` runs the demo. For your own runs, copy fixtures/memtax.example.toml to memtax.toml."


def init(
    folder: Annotated[Path, typer.Argument(help="Where to put the suite.")] = Path(),
    from_release: Annotated[
        Path | None, typer.Option(help="Also write a config that ranks your method beside these released results.")
    ] = None,
    casm: Annotated[Path | None, typer.Option(help="With a release: a CASM folder that you have.")] = None,
    memobench: Annotated[Path | None, typer.Option(help="With a release: a MemoBench folder that you have.")] = None,
    ov: Annotated[Path | None, typer.Option(help="With a release: a folder of its OV input images.")] = None,
    ov_prompt: Annotated[
        str | None, typer.Option(help="With a release: the prompt of OV samples that lack one.")
    ] = None,
    stand_in: Annotated[
        str | None, typer.Option(help="With a release: the method whose frame 0 is the input where no image is.")
    ] = None,
) -> None:
    """Write the benchmark suite and the demo into a project. No file is overwritten."""
    from memtax.config import CONFIG_NAME
    from memtax.release.project import set_up

    done = set_up(folder, from_release, casm, memobench, ov, ov_prompt, stand_in)
    typer.echo("\n".join(f"wrote {path}" for path in done.written) or f"{folder.absolute()} is already set up.")
    if from_release:
        steps = (f"{number}. {step}" for number, step in enumerate(done.next_steps, 1))
        typer.echo("\n".join(["", *done.notes, "", f"Next, in {folder.absolute()}:", *steps]))
    elif not (folder / CONFIG_NAME).exists():
        typer.echo(_DEMO)
