"""Running commands as a Slurm array that resumes when it is requeued.

A site may have several clusters. sbatch's `clusters` option offers a job to a list of them, and one takes it. That one
is the job's `cluster`, and every later command about the job must name it.
"""

from __future__ import annotations

import os
import re
import shlex
import shutil
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from memtax.core.errors import ConfigError, MemtaxError

Options = Mapping[str, str | bool]
"""sbatch's options by their long names. A flag is True."""

_MOST_REQUEUES = 1000
_LONGEST_GRACE_S = 600
_LONGEST_POLL_S = 30
_MOST_FAILED_POLLS = 120
# A new job's reason is provisional until the scheduler has seen it, which it does once a minute by default.
_SETTLED_AFTER_S = 90

_GPU_COUNTS = ("gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task")
_CPU_OPTIONS = ("cpus-per-task", "cpus-per-gpu", "exclusive")
_MEMORY_OPTIONS = ("mem", "mem-per-cpu", "mem-per-gpu")
_SET_BY_SUBMITIT = ("output", "error", "open-mode", "signal")
_VARIABLE_OF = {"array": "array-inx", "mem": "mem-per-node", "time": "timelimit"}
"""The options whose SBATCH_ variable has another name."""
_CONNECTION_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")

# Reasons that no waiting clears, each with its fix. A limit for a user, an account or a group clears as other jobs
# end, PartitionNodeLimit also stands for drained nodes, and a hold can be released.
_FIX_BY_REASON = {
    r"PartitionTimeLimit|(QOS|Assoc)MaxWallDurationPerJobLimit": "Lower --time: a shard resumes after its limit",
    r"(QOS|Assoc)Max\w+Per(Job|JobLimit|Node)|MaxMemPerLimit": "Ask for fewer GPUs or CPUs, or less memory or time",
    r"QOSMin\w+": "Ask for at least what the QOS demands, such as one GPU",
    r"BadConstraints|PartitionConfig": "Ask for what one node of the partition has, or choose another partition",
    r"AccountNotAllowed|QOSNotAllowed": "Choose an account and a QOS that the partition allows",
    r"DependencyNeverSatisfied": "Remove the dependency",
    r"ReservationDeleted": "Remove the reservation",
}


class Job(NamedTuple):
    id: str
    cluster: str | None = None
    """None for the local one. Each cluster numbers its own jobs."""

    def __str__(self) -> str:
        return f"{self.id} on cluster {self.cluster}" if self.cluster else self.id


class Requeueable:
    """Runs one command of the array. On Slurm's warning signal submitit requeues it, and it starts again."""

    def __call__(self, command: list[str], cwd: str) -> int:
        status = subprocess.run(command, cwd=cwd, check=False).returncode
        if -status in (signal.SIGTERM, signal.SIGUSR2):
            # Slurm signals every process of a job that it is about to end. To return now would look like finishing.
            time.sleep(_LONGEST_GRACE_S)
        return status

    def checkpoint(self, *arguments: Any) -> Any:
        import submitit

        return submitit.helpers.DelayedSubmission(self, *arguments)


def sbatch_options(count: int, minutes: int, gpus: int, chosen: Options) -> Options:
    """The options of an array of `count` commands. GPUs that `chosen` asks for take the place of `gpus`."""
    options: dict[str, str | bool] = {"job-name": "memtax", "time": str(minutes), "nodes": "1", "ntasks": "1"}
    if count > 1:
        options["array"] = f"0-{count - 1}"
    if "no-requeue" not in chosen:
        options["requeue"] = True
    options |= chosen
    if gpus and not _asks_for_gpus(chosen):
        options["gres"] = f"{chosen['gres']},gpu:{gpus}" if "gres" in chosen else f"gpu:{gpus}"
    return options


def gpu_count(options: Options) -> int:
    """How many GPUs the options ask for. A share of one counts as one."""
    listed = _listed_resources(options) + "".join(f",gpu:{options[name]}" for name in _GPU_COUNTS if name in options)
    count = re.search(r"\bgpu(:[^:,]+)?[:=](\d+)(,|$)", listed)
    return int(count[2]) if count else int(_asks_for_gpus(options))


def with_defaults(options: Options, cpus: int, memory_gib: int) -> Options:
    """Add CPUs and memory where the user has not chosen them. A cluster's own defaults may be one core and a few GB.

    Neither is more than the partition's largest node has, or the job could never start.
    """
    chosen = {*options, *(name for name in (*_CPU_OPTIONS, *_MEMORY_OPTIONS) if _variable_of(name) in os.environ)}
    nodes = _node_sizes(_value_of("partition", options), _value_of("clusters", options))
    node_mib, node_cpus = max(nodes, default=(1024 * memory_gib, cpus))
    defaults = {}
    if chosen.isdisjoint(_CPU_OPTIONS):
        defaults["cpus-per-task"] = str(min(cpus, node_cpus))
    if chosen.isdisjoint(_MEMORY_OPTIONS):
        # 0 is all that the node has.
        defaults["mem"] = f"{memory_gib}G" if 1024 * memory_gib <= node_mib else "0"
    return {**options, **defaults}


def submit_array(commands: Sequence[list[str]], logs: Path, options: Options) -> Job:
    """Queue the commands with the options from `sbatch_options`."""
    try:
        import submitit
    except ImportError:
        raise ConfigError("`memtax submit` needs submitit. Run `pip install submitit`.") from None
    if not shutil.which("sbatch"):
        raise ConfigError("`sbatch` is not on PATH. Submit from a Slurm node, or run shards with --memtax-shard=I/N.")

    executor = submitit.SlurmExecutor(logs, max_num_timeout=_MOST_REQUEUES)
    executor.update_parameters(
        time=int(options["time"]),
        # One process, whatever the allocation holds. Some versions of srun would bind it to one of its CPUs, and
        # after `sbatch --export=NONE` it would lack submitit's variables.
        srun_args=["--nodes=1", "--ntasks=1", "--cpu-bind=none", "--export=ALL"],
        # Only in submitit's spelling does an option replace its default.
        additional_parameters={name.replace("-", "_"): value for name, value in options.items()},
    )
    try:
        with _hidden([*_of_this_allocation(), *_overriding(options)]), _sbatch_replies() as replies:
            jobs = executor.map_array(Requeueable(), commands, [str(Path.cwd())] * len(commands))
    except submitit.core.utils.FailedJobError as error:
        raise MemtaxError(f"Slurm refused the job: {str(error).strip()} Check the partition and resources.") from None
    cluster = re.search(r"job \d+ on cluster (\S+)", replies[0])
    return Job(jobs[0].job_id.partition("_")[0], cluster[1] if cluster else None)


def wait_for(job: Job, show: Callable[[str], None]) -> None:
    """Return when nothing of the array is queued or running, and raise if the rest of it can never start.

    At each look, `show` gets a text such as `1 running, 2 pending (Resources)`. submitit's own wait needs the
    accounting database, and takes a requeued job for a finished one.
    """
    command = [*_command("squeue", job.cluster), "--noheader", "--array", "--format=%T|%P|%q|%r", f"--jobs={job.id}"]
    # These are a user's standing filters, and a job that they hide would look finished.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    pause, failures, shown, since = 1.0, 0, "", 0.0
    while True:
        answer = subprocess.run(command, env=environment, capture_output=True, errors="replace", check=False)
        queue = [_Queued(*line.split("|", 3)) for line in answer.stdout.splitlines() if line.count("|") >= 3]
        if "Invalid job id" in answer.stderr or (answer.returncode == 0 and not queue):
            return
        failures = failures + 1 if answer.returncode else 0
        if failures > _MOST_FAILED_POLLS:
            raise MemtaxError(f"squeue keeps failing ({answer.stderr.strip()}). Job {job} may still be running.")
        if queue:
            states = ", ".join(f"{count} {state}" for state, count in sorted(Counter(map(str, queue)).items()))
            show(states)
            if states != shown:
                shown, since = states, time.monotonic()
            if all(queued.fix for queued in queue) and time.monotonic() - since >= _SETTLED_AFTER_S:
                update = shlex.join([*_command("scontrol", job.cluster), "update"])
                cancel = shlex.join([*_command("scancel", job.cluster), job.id])
                raise MemtaxError(
                    f"job {job} can never start as it is: Slurm's reason is {queue[0].reason}. {queue[0].fix}. "
                    f"It is still queued: change it with `{update}`, or run `{cancel}` and submit again."
                )
        time.sleep(pause)
        pause = min(pause * 1.05, _LONGEST_POLL_S)


class _Queued(NamedTuple):
    state: str
    partitions: str
    qos: str
    reason: str

    def __str__(self) -> str:
        explained = self.state == "PENDING" and self.reason != "None"
        return f"{self.state.lower()} ({self.reason})" if explained else self.state.lower()

    @property
    def fix(self) -> str | None:
        """What to change, if waiting cannot help. Of several partitions or QOS, the reason speaks of only one."""
        if self.state != "PENDING" or "," in self.partitions + self.qos:
            return None
        return next((fix for pattern, fix in _FIX_BY_REASON.items() if re.fullmatch(pattern, self.reason)), None)


def _command(program: str, clusters: str | None) -> list[str]:
    return [program, f"--clusters={clusters}"] if clusters else [program]


def _node_sizes(partitions: str, clusters: str) -> list[tuple[int, int]]:
    """The MiB and CPUs of each kind of node in these partitions, or in the default one. Empty where Slurm is not."""
    command = [*_command("sinfo", clusters), "--noheader", "--exact", "--format=%P %m %c"]
    try:
        listing = subprocess.run(command, capture_output=True, errors="replace", check=False, timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired):
        return []
    nodes = re.findall(r"^([^\s*]+)(\*?) (\d+) (\d+)$", listing, re.MULTILINE)
    if partitions:
        return [(int(mib), int(cpus)) for name, _, mib, cpus in nodes if name in partitions.split(",")]
    return [(int(mib), int(cpus)) for _, is_default, mib, cpus in nodes if is_default]


def _listed_resources(options: Options) -> str:
    return ",".join(str(options.get(name, "")) for name in ("gres", "tres-per-task"))


def _asks_for_gpus(options: Options) -> bool:
    listed = _listed_resources(options)
    return any(name in options for name in _GPU_COUNTS) or bool(re.search(r"(^|,)(gres.)?(gpu|mps|shard)\b", listed))


def _of_this_allocation() -> list[str]:
    """The variables that the new job would inherit from the one we are in. Its srun would take them for options."""
    if "SLURM_JOB_ID" not in os.environ:
        return []
    return [name for name in os.environ if name.startswith(("SLURM_", "SRUN_")) and name not in _CONNECTION_VARIABLES]


def _overriding(options: Options) -> list[str]:
    """The variables that sbatch would prefer to the script's options, or that would clash with them."""
    names = [*options, *_SET_BY_SUBMITIT, "array"]
    if _asks_for_gpus(options):
        names += ["gres", *_GPU_COUNTS]
    variables = list(map(_variable_of, names))
    if "clusters" in options:
        # sbatch reads this as well as SBATCH_CLUSTERS.
        variables.append("SLURM_CLUSTERS")
    return variables


def _value_of(option: str, options: Options) -> str:
    """As the options set it, or else its SBATCH_ variable. Empty where neither does."""
    return str(options.get(option) or os.environ.get(_variable_of(option), ""))


def _variable_of(option: str) -> str:
    return f"SBATCH_{_VARIABLE_OF.get(option, option)}".upper().replace("-", "_")


@contextmanager
def _hidden(variables: Iterable[str]) -> Iterator[None]:
    """Unset these for the block. submitit's own `clean_env` would also drop SLURM_CONF, and a site's SBATCH_ACCOUNT."""
    hidden = {name: os.environ.pop(name) for name in variables if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(hidden)


@contextmanager
def _sbatch_replies() -> Iterator[list[str]]:
    """Collect what sbatch prints. Only that says which cluster took a job, and submitit keeps just the id.

    This patches submitit's class. A subclass would not do, because submitit makes an executor of its own for an array.
    """
    import submitit

    executor: Any = submitit.SlurmExecutor
    read_id = executor._get_job_id_from_submission_command
    replies: list[str] = []

    def keep_and_read_id(reply: str) -> Any:
        replies.append(reply)
        return read_id(reply)

    executor._get_job_id_from_submission_command = staticmethod(keep_and_read_id)
    try:
        yield replies
    finally:
        executor._get_job_id_from_submission_command = staticmethod(read_id)
