"""memtax submit"""

from __future__ import annotations

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer

from memtax.core.errors import ConfigError


def submit(
    context: typer.Context,
    shards: Annotated[int, typer.Option(min=1, help="How many array tasks share the cases.")],
    time_limit: Annotated[int, typer.Option("--time", min=5, help="Minutes a task runs before it is requeued.")] = 240,
    gpus: Annotated[int | None, typer.Option(min=0, help="GPUs a task.", show_default="the methods' most")] = None,
    cpus: Annotated[int | None, typer.Option(min=1, help="CPUs a task.")] = None,
    mem: Annotated[str | None, typer.Option(help="Memory a task, such as 200G.")] = None,
    partition: Annotated[str | None, typer.Option(help="The Slurm partition.")] = None,
    sbatch: Annotated[list[str] | None, typer.Option(help="Any other sbatch option, as NAME=VALUE.")] = None,
    junitxml: Annotated[Path | None, typer.Option(help="The JUnit file.", show_default="junit.xml in out")] = None,
) -> None:
    """Run the suite as a Slurm array, wait for it, and give one verdict.

    Other arguments go to pytest: memtax submit --shards 8 -- -k "casm and worldkv" -n 4
    """
    from memtax.config import find_config, project_root, read_config
    from memtax.config.schema import locate
    from memtax.run.method import resolve_method
    from memtax.runtime.slurm import submit_array, wait_for
    from memtax.store.layout import work_folder

    own = _memtax_options(context.args)
    file = locate(own.memtax_config, Path.cwd()) if own.memtax_config else find_config(project_root())
    config = read_config(file, locate(own.memtax_out, Path.cwd()) if own.memtax_out else None)
    benchmarks = project_root() / "benchmarks"
    named = any(Path(arg.partition("::")[0]).absolute().is_relative_to(benchmarks) for arg in context.args)
    pytest = [sys.executable, "-m", "pytest", *([] if named else [str(benchmarks)]), *context.args]
    if own.memtax_regenerate:
        pytest.append(f"--memtax-started={time.time()}")

    selected = _selected_methods(pytest)
    if gpus is None:
        gpus = max(resolve_method(name, config.methods[name], file).gpus for name in selected)
    resources = {"gres": gpus and f"gpu:{gpus}", "cpus-per-task": cpus, "mem": mem}
    options: dict[str, str | bool] = {
        key: str(value) for key, value in {**resources, "partition": partition}.items() if value
    }
    for option in sbatch or ():
        name, _, value = option.lstrip("-").partition("=")
        if name in ("time", "array"):
            raise ConfigError(f"--sbatch cannot set `{name}`. Give --time and --shards.")
        options[name] = value or True

    logs = work_folder(config.out) / "slurm"
    # Only the verdict writes the files that stand for the whole run.
    alone = ["--junitxml=", "--memtax-save-baseline=", "--memtax-summary="]
    job = submit_array(
        [[*pytest, *alone, f"--memtax-shard={i}/{shards}"] for i in range(1, shards + 1)], logs, time_limit, options
    )
    verdict = [
        *pytest,
        "-n0",
        "--memtax-stored-only",
        f"--junitxml={junitxml or own.junitxml or config.out / 'junit.xml'}",
    ]
    typer.echo(f"Submitted job {job} with {shards} shards. Its logs are in {logs}")
    typer.echo(f"If you stop waiting, it goes on. Get its verdict later with:\n  {shlex.join(verdict)}")
    wait_for(job, typer.echo)
    raise typer.Exit(subprocess.run(verdict, check=False).returncode)


def _memtax_options(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("memtax submit", add_help=False, allow_abbrev=False)
    for option in ("--memtax-config", "--memtax-out", "--memtax-shard"):
        parser.add_argument(option)
    parser.add_argument("--junitxml", "--junit-xml")
    parser.add_argument("--memtax-regenerate", action="store_true")
    options, _ = parser.parse_known_args(arguments)
    if options.memtax_shard:
        raise ConfigError("`memtax submit` makes the shards itself. Remove --memtax-shard, and give --shards.")
    return options


def _selected_methods(pytest: list[str]) -> set[str]:
    """Collect here first, so that a mistake costs no time in the queue."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "cases.json")
        command = [*pytest, "--collect-only", "--junitxml=", f"--memtax-list={file}"]
        collected = subprocess.run(command, capture_output=True, text=True, check=False)
        if collected.returncode or not file.exists():
            raise ConfigError(f"nothing was submitted:\n{(collected.stdout + collected.stderr).strip()}")
        return {name.split("/")[1] for name in json.loads(file.read_bytes())}
