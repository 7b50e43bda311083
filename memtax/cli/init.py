"""memtax init"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer


def init(folder: Annotated[Path, typer.Argument(help="Where to put the suite.")] = Path()) -> None:
    """Write the benchmark suite and the demo into a project. No file is overwritten."""
    from memtax.config import scaffold

    written = scaffold.init(folder)
    typer.echo("\n".join(f"wrote {path}" for path in written) or f"{folder.absolute()} is already set up.")
    typer.echo(
        "`pytest benchmarks` runs the demo. For your own runs, copy fixtures/memtax.example.toml to memtax.toml."
    )
