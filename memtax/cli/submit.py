"""memtax submit"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer


def submit(
    context: typer.Context,
    shards: Annotated[int, typer.Option(min=1, help="How many jobs share the cases.")],
    time_limit: Annotated[int, typer.Option("--time", min=5, help="Minutes a shard runs before it is requeued.")] = 240,
    gpus: Annotated[int | None, typer.Option(min=0, help="GPUs a shard.", show_default="the methods' most")] = None,
    cpus: Annotated[int | None, typer.Option(min=1, help="CPUs a shard.", show_default="4 a GPU")] = None,
    mem: Annotated[str | None, typer.Option(help="Memory a shard, such as 200G.", show_default="by the model")] = None,
    partition: Annotated[str | None, typer.Option(help="The Slurm partition.")] = None,
    sbatch: Annotated[list[str] | None, typer.Option(help="Any other sbatch option, as NAME=VALUE.")] = None,
    junitxml: Annotated[Path | None, typer.Option(help="The JUnit file.", show_default="junit.xml in out")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the job and queue nothing.")] = False,
) -> None:
    """Run the suite as a Slurm array, wait for it, and give one verdict.

    Other arguments go to pytest: memtax submit --shards 8 -- -k "casm and worldkv" -n auto
    """
    from memtax.commands.submit import Resources, prepare

    job = prepare(context.args, shards, Resources(time_limit, gpus, cpus, mem, partition, sbatch or ()), junitxml)
    if dry_run:
        typer.echo(job.describe())
    else:
        raise typer.Exit(job.run(typer.echo))
