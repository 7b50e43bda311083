"""A run as a Slurm array: each shard's command, their progress, and the command that gives one verdict."""

from __future__ import annotations

import re
import shlex
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from memtax.core.errors import ConfigError
from memtax.run.method import resolve_method
from memtax.run.selection import Selection
from memtax.runtime import slurm
from memtax.store.layout import work_folder

# Only the verdict reads the baseline, and writes the files that stand for the whole run.
_ALONE = ["--junitxml=", "--memtax-baseline=", "--memtax-save-baseline=", "--memtax-summary=", "--memtax-list="]
# A plain line in the log for each case. srun gives pytest a terminal.
_COUNTABLE = ["--color=no", "--override-ini=verbosity_test_cases=1"]


@dataclass(frozen=True)
class Resources:
    """What each shard asks Slurm for."""

    minutes: int
    gpus: int | None = None
    """None is the most that a selected method needs."""
    cpus: int | None = None
    mem: str | None = None
    partition: str | None = None
    sbatch: Sequence[str] = ()
    """Any other options, as NAME=VALUE or NAME."""

    def chosen(self) -> slurm.Options:
        named = {"cpus-per-task": self.cpus, "mem": self.mem, "partition": self.partition}
        options: dict[str, str | bool] = {name: str(value) for name, value in named.items() if value}
        for option in self.sbatch:
            name, _, value = option.lstrip("-").partition("=")
            if name in ("time", "array"):
                raise ConfigError(f"--sbatch cannot set `{name}`. Give --time and --shards.")
            options[name.replace("_", "-")] = value or True
        return options


@dataclass(frozen=True)
class Job:
    options: slurm.Options
    shards: list[list[str]]
    verdict: list[str]
    logs: Path
    cases: int
    started: float | None
    """Where videos are regenerated: the time since which they count as new."""

    def describe(self) -> str:
        options = (f"--{name}" if value is True else f"--{name}={value}" for name, value in self.options.items())
        return "\n".join(
            [
                f"Would submit {self.cases} cases in {len(self.shards)} shards, with their logs in {self.logs}",
                f"sbatch options: {shlex.join(options)}",
                *(f"shard {index}: {shlex.join(command)}" for index, command in enumerate(self.shards, 1)),
                f"verdict: {shlex.join(self.verdict)}",
            ]
        )

    def run(self, say: Callable[[str], None]) -> int:
        """Queue the shards, wait for them, and return the verdict's exit status."""
        job = slurm.submit_array(self.shards, self.logs, self.options)
        resume = f"submit again with --memtax-started={self.started}" if self.started else "submit again"
        say(f"Submitted job {job} with {len(self.shards)} shards. Its logs are in {self.logs}")
        say(f"If you stop waiting, it goes on. Get its verdict later with:\n  {shlex.join(self.verdict)}")
        say(f"If it is cancelled, or pre-empted on a cluster that does not requeue, {resume} to resume it.")
        shown = ""

        def show(states: str) -> None:
            nonlocal shown
            outcomes = list(finished_cases(slurm.outputs(job, self.logs)).values())
            failed = f" ({outcomes.count(False)} failed)" if False in outcomes else ""
            status = f"job {job}: {len(outcomes)} of {self.cases} cases finished{failed}; shards: {states}"
            if status != shown:
                say(status)
            shown = status

        slurm.wait_for(job, show)
        show("all ended")
        return subprocess.run(self.verdict, check=False).returncode


def prepare(arguments: Sequence[str], shards: int, resources: Resources, junitxml: Path | None = None) -> Job:
    """The job that runs pytest with these arguments. It needs neither Slurm nor submitit."""
    selection, chosen = Selection(arguments, "nothing was submitted"), resources.chosen()
    own, file, config, pytest = selection.options, selection.file, selection.config, list(selection.command)
    if own.memtax_shard:
        raise ConfigError("`memtax submit` makes the shards itself. Remove --memtax-shard, and give --shards.")
    started = (own.memtax_started or time.time()) if own.memtax_regenerate else None
    if started and not own.memtax_started:
        pytest.append(f"--memtax-started={started}")

    # Collecting here first means that a mistake costs no time in the queue.
    cases, gpus = selection.cases(), resources.gpus
    if gpus is None:
        methods = {name.split("/")[1] for name in cases}
        gpus = max((resolve_method(name, config.methods[name], file).gpus for name in methods), default=0)
    junitxml = junitxml or own.junitxml or config.out / "junit.xml"
    return Job(
        options=slurm.sbatch_options(shards, resources.minutes, gpus, chosen),
        shards=[[*pytest, *_ALONE, *_COUNTABLE, f"--memtax-shard={i}/{shards}"] for i in range(1, shards + 1)],
        verdict=[*pytest, "-n0", "--memtax-stored-only", f"--junitxml={junitxml}"],
        logs=work_folder(config.out) / "slurm",
        cases=len(cases),
        started=started,
    )


def finished_cases(logs: Iterable[Path]) -> dict[str, bool]:
    """Whether each case in these logs of pytest went well. A requeued shard repeats its cases, and the last counts.

    The results could not tell: one that is reused is not written, and an old one stays until its case starts.
    """
    cases = {}
    for log in logs:
        with suppress(OSError), log.open(encoding="utf-8", errors="replace") as lines:
            for line in lines:
                case = re.search(r"\b\w+\.py::(\w+::)?test\w*\[.*?\](?=\s)", line)
                if case and (outcome := re.search(r"\b(PASSED|SKIPPED|FAILED|ERROR)\b", line.replace(case[0], ""))):
                    cases[case[0]] = outcome[0] in ("PASSED", "SKIPPED")
    return cases
