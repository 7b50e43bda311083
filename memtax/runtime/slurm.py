"""Running commands as a Slurm array that survives pre-emption."""

from __future__ import annotations

import shutil
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from memtax.core.errors import ConfigError, MemtaxError

_MOST_REQUEUES = 1000
_LONGEST_GRACE_S = 600
_LONGEST_POLL_S = 30
_MOST_FAILED_POLLS = 120


class Task:
    """One element of the array. submitit requeues it on pre-emption or at its time limit, and it starts again."""

    def __call__(self, command: list[str], cwd: str) -> int:
        status = subprocess.run(command, cwd=cwd, check=False).returncode
        if -status in (signal.SIGTERM, signal.SIGUSR2):
            # Slurm signals every process of a task that it is about to end. To return now would look like finishing.
            time.sleep(_LONGEST_GRACE_S)
        return status

    def checkpoint(self, *arguments: Any) -> Any:
        import submitit

        return submitit.helpers.DelayedSubmission(self, *arguments)


def submit_array(commands: Sequence[list[str]], logs: Path, minutes: int, sbatch: Mapping[str, str | bool]) -> str:
    """Queue the commands with these sbatch options, and return the array's job id."""
    try:
        import submitit
    except ImportError:
        raise ConfigError("`memtax submit` needs submitit. Run `pip install submitit`.") from None
    if not shutil.which("sbatch"):
        raise ConfigError("`sbatch` is not on PATH. Submit from a Slurm node, or run shards with --memtax-shard=I/N.")

    executor = submitit.SlurmExecutor(logs, max_num_timeout=_MOST_REQUEUES)
    executor.update_parameters(
        job_name="memtax",
        time=minutes,
        array_parallelism=len(commands),
        # Some versions of srun would bind the task to one of its CPUs.
        srun_args=["--cpu-bind=none"],
        additional_parameters={"requeue": True, **sbatch},
    )
    try:
        jobs = executor.map_array(Task(), commands, [str(Path.cwd())] * len(commands))
    except submitit.core.utils.FailedJobError as error:
        raise MemtaxError(f"Slurm refused the job: {str(error).strip()} Check the partition and resources.") from None
    return jobs[0].job_id.partition("_")[0]


def wait_for(job: str, say: Callable[[str], None]) -> None:
    """Return when no task of the array is queued or running.

    submitit's own wait needs the accounting database, and takes a requeued task for a finished one.
    """
    command = ["squeue", "--noheader", "--array", "--format=%T", f"--jobs={job}"]
    pause, failures, shown = 1.0, 0, ""
    while True:
        answer = subprocess.run(command, capture_output=True, text=True, check=False)
        states = Counter(answer.stdout.lower().split())
        if "Invalid job id" in answer.stderr or (answer.returncode == 0 and not states):
            return
        failures = failures + 1 if answer.returncode else 0
        if failures > _MOST_FAILED_POLLS:
            raise MemtaxError(f"squeue keeps failing ({answer.stderr.strip()}). Job {job} may still be running.")
        status = ", ".join(f"{count} {state}" for state, count in sorted(states.items()))
        if status and status != shown:
            say(f"job {job}: {status}")
            shown = status
        time.sleep(pause)
        pause = min(pause * 1.05, _LONGEST_POLL_S)
