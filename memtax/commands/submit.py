"""A run as a Slurm array: each shard's command and resources, their progress, and one verdict."""

from __future__ import annotations

import math
import shlex
import subprocess
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from memtax.commands.pytest_selection import PytestSelection
from memtax.core.errors import ConfigError
from memtax.machine import slurm
from memtax.models import needs
from memtax.models.catalog import built_in_class
from memtax.run.context import Context, unmeasurable
from memtax.run.regenerate import begin_regeneration, resuming, unfinished_requests
from memtax.run.spec.case_spec import CaseSpec, series_names
from memtax.run.status import status
from memtax.run.steps.generate import last_problem
from memtax.store.layout import METRICS_FILE, PROBLEM, work_folder

# Only the verdict reads the baseline, and writes the files that stand for the whole run.
_ALONE = ["--junitxml=", "--memtax-baseline=", "--memtax-save-baseline=", "--memtax-summary=", "--memtax-list="]
# A plain line in the log for each case. srun gives pytest a terminal.
_PLAIN_LOG = ["--color=no", "--override-ini=verbosity_test_cases=1"]

_CPUS_A_GPU = 4
_HOST_GIB_A_GPU = 48
"""For a model whose needs memtax does not know. Its weights pass through the host's memory as it loads."""
_HOST_HEADROOM = 1.25
_SCORING_GIB = 8
"""For the two workers of one slot."""


@dataclass(frozen=True)
class Resources:
    """What each shard asks Slurm for. None is what the selected methods need."""

    minutes: int
    gpus: int | None = None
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
            if name == "cluster":  # sbatch takes both spellings.
                name = "clusters"
            options[name.replace("_", "-")] = value or True
        return options


@dataclass(frozen=True)
class ArrayJob:
    options: slurm.Options
    shards: list[list[str]]
    verdict: list[str]
    context: Context
    cases: list[CaseSpec]
    regenerate_since: float | None
    starts_over: bool

    @property
    def logs(self) -> Path:
        return work_folder(self.context.config.out) / "slurm"

    def describe(self) -> str:
        return "\n".join(
            [
                f"Would submit {len(self.cases)} cases in {len(self.shards)} shards, with their logs in {self.logs}",
                self._options_line(),
                *(f"shard {index}: {shlex.join(command)}" for index, command in enumerate(self.shards, 1)),
                f"verdict: {shlex.join(self.verdict)}",
            ]
        )

    def run(self, say: Callable[[str], None]) -> int:
        """Queue the shards, wait for them, and return the verdict's exit status."""
        say(self._options_line())
        if self.regenerate_since and not self.starts_over and (resumes := resuming(self.cases, time.time())):
            say(resumes)
        progress = CaseCounter(self.cases, self.context)
        job = slurm.submit_array(self.shards, self.logs, self.options)
        if self.regenerate_since:
            # For all shards at once, so that the decision also stands for one that never starts.
            begin_regeneration(self.cases, self.regenerate_since, again=self.starts_over)
            say(f"Videos made before {time.ctime(self.regenerate_since)} are generated again.")
        say(f"Submitted job {job} with {len(self.shards)} shards. Its logs are in {self.logs}")
        say(f"If you stop waiting, it goes on. Get its verdict later with:\n  {shlex.join(self.verdict)}")
        say("If it is cancelled, or pre-empted on a cluster that does not requeue, submit it again to resume it.")
        shown = ""

        def show(states: str) -> None:
            nonlocal shown
            line = f"job {job}: {progress.count()}; shards: {states}"
            if line != shown:
                say(line)
            shown = line

        slurm.wait_for(job, show)
        show("all ended")
        return subprocess.run(self.verdict, check=False).returncode

    def _options_line(self) -> str:
        options = (f"--{name}" if value is True else f"--{name}={value}" for name, value in self.options.items())
        return f"sbatch options: {shlex.join(options)}"


class CaseCounter:
    """How far a job has come, by the results folder. A case is looked at again only when its files change."""

    def __init__(self, cases: Sequence[CaseSpec], context: Context) -> None:
        self._context = context
        self._old_problems = {case: _written(case.folder / PROBLEM) for case in cases}
        self._seen: dict[CaseSpec, tuple[int | None, int | None]] = {}
        self._outcomes: dict[CaseSpec, str] = {}

    def count(self) -> str:
        for case in self._old_problems:
            result, problem = times = _written(case.folder / METRICS_FILE), _written(case.folder / PROBLEM)
            if times == self._seen.get(case):
                continue
            self._seen[case], self._outcomes[case] = times, "waiting"
            if problem and problem != self._old_problems[case] and not last_problem(case).startswith("stale:"):
                self._outcomes[case] = "failed"
            elif result and not problem and status(case, self._context).action == "reuse":
                self._outcomes[case] = "done"
        counts = Counter(self._outcomes.values())
        finished = f"{counts['done'] + counts['failed']} of {len(self._outcomes)} cases finished"
        return f"{finished} ({counts['failed']} failed)" if counts["failed"] else finished


def prepare(arguments: Sequence[str], shards: int, resources: Resources, junitxml: Path | None = None) -> ArrayJob:
    """The job that runs pytest with these arguments. It needs neither Slurm nor submitit."""
    selection, chosen = PytestSelection(arguments, "nothing was submitted"), resources.chosen()
    own, config, pytest = selection.options, selection.config, list(selection.command)
    if own.memtax_shard:
        raise ConfigError("`memtax submit` makes the shards itself. Remove --memtax-shard, and give --shards.")

    # Collecting here first means that a mistake costs no time in the queue.
    names = list(dict.fromkeys(selection.cases()))
    context = Context(selection.file, config, unmeasured=unmeasurable(config), expected=series_names(names))
    cases = [context.cases[name] for name in names if name in context.cases]
    since = None
    if own.memtax_regenerate:
        since = _requested_at(cases, own)
        pytest.append(f"--memtax-started={since}")

    gpus = max((case.method.gpus for case in cases), default=0) if resources.gpus is None else resources.gpus
    options = slurm.sbatch_options(shards, resources.minutes, gpus, chosen)
    gpus = slurm.gpu_count(options)
    junitxml = junitxml or own.junitxml or config.out / "junit.xml"
    return ArrayJob(
        options=slurm.with_defaults(options, _CPUS_A_GPU * max(gpus, 1), _host_gib(cases, gpus)),
        shards=[[*pytest, *_ALONE, *_PLAIN_LOG, f"--memtax-shard={i}/{shards}"] for i in range(1, shards + 1)],
        verdict=[*pytest, "-n0", "--memtax-stored-only", f"--junitxml={junitxml}"],
        context=context,
        cases=cases,
        regenerate_since=since,
        starts_over=own.memtax_regenerate == "again",
    )


def _host_gib(cases: Sequence[CaseSpec], gpus: int) -> int:
    """For a copy of the largest model on each slot of a shard, with its scoring."""
    longest: dict[str, CaseSpec] = {}
    for case in sorted(cases, key=lambda case: case.sample.frames):
        longest[case.method.name] = case
    most = 2.0 * _SCORING_GIB
    for case in longest.values():
        method, known = case.method, []
        if not method.gpus:
            continue
        if method.built_in:
            model, frames = built_in_class(method.built_in), case.sample.frames
            known = needs.placements(model, method.options, gpus=method.gpus, frames=frames)
        # The placement follows the GPU, which is not known yet.
        copy = max((_HOST_HEADROOM * placement.host_gib for placement in known), default=_HOST_GIB_A_GPU * method.gpus)
        most = max(most, max(gpus // method.gpus, 1) * (copy + _SCORING_GIB))
    return math.ceil(most)


def _requested_at(cases: Sequence[CaseSpec], options: Namespace) -> float:
    """All shards are given one time. By itself, one that had finished would start over."""
    unfinished = () if options.memtax_regenerate == "again" else unfinished_requests(cases)
    return options.memtax_started or min(unfinished, default=time.time())


def _written(path: Path) -> int | None:
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return None
