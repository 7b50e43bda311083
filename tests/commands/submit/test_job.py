"""The job that `memtax submit` makes, and its waiting, without a Slurm."""

import os
import shlex
import subprocess
from types import SimpleNamespace

import pytest

from memtax.commands.pytest_selection import PytestSelection
from memtax.commands.submit import CaseCounter, Resources, prepare
from memtax.config import read_config
from memtax.core.errors import ConfigError, MemtaxError
from memtax.machine import slurm
from memtax.models.catalog import built_in_class
from memtax.models.needs import shortfalls
from memtax.run.context import Context
from tests.support.project import TOY


def test_a_dry_run_prints_the_job_without_slurm_or_submitit(project):
    (project.folder / "submitit.py").write_text("raise ImportError")
    project.configure(methods={"toy": TOY | {"gpus": 2}, "large": TOY | {"gpus": 8}})
    options = ["--shards=2", "--time=30", "--mem=4G", "--sbatch", "comment=it's mine", "--dry-run"]
    ran = project.memtax("submit", *options, "--", "-k", "casm and toy", "--memtax-regenerate", PATH="")
    title, *lines = ran.text.splitlines()
    printed = {name: shlex.split(words) for name, words in (line.split(": ", 1) for line in lines)}

    assert title.startswith("Would submit 2 cases in 2 shards")
    assert set(printed.pop("sbatch options")) == {
        *("--job-name=memtax", "--array=0-1", "--requeue", "--nodes=1", "--ntasks=1"),
        *("--time=30", "--mem=4G", "--cpus-per-task=8", "--gres=gpu:2", "--comment=it's mine"),
    }
    assert [printed[f"shard {i}"][-1] for i in (1, 2)] == ["--memtax-shard=1/2", "--memtax-shard=2/2"]
    assert "--memtax-stored-only" in printed["verdict"]
    assert all("casm and toy" in command for command in printed.values())
    starts = [word for command in printed.values() for word in command if word.startswith("--memtax-started=")]
    assert starts == starts[:1] * 3
    assert not project.out.exists()
    assert not project.events()


def test_submit_checks_the_selection_before_it_queues_anything(project):
    ran = project.memtax("submit", "--shards=2", "-k", "worldkv", status=1, PATH="")
    assert "nothing was submitted" in ran
    assert "worldkv: not configured" in ran


@pytest.mark.parametrize(
    ("arguments", "sbatch", "message"),
    [
        (["--memtax-shard=1/2"], [], "makes the shards itself"),
        (["--memtax-started=noon"], [], "--memtax-started: invalid float value: 'noon'"),
        ([], ["--time=10"], "cannot set `time`"),
        ([], ["array=1-3"], "cannot set `array`"),
    ],
)
def test_options_that_submit_cannot_follow_are_refused(arguments, sbatch, message):
    with pytest.raises(ConfigError, match=message):
        prepare(arguments, 2, Resources(240, sbatch=sbatch))


@pytest.mark.parametrize(
    ("sbatch", "gres"),
    [
        ([], "gpu:2"),
        (["gpus-per-node=a100:4"], None),
        (["--gpus_per_node=4"], None),
        (["gpus=4"], None),
        (["gpus-per-task=4"], None),
        (["gpus-per-socket=2"], None),
        (["tres-per-task=gres/gpu:4"], None),
        (["gres=gpu:a100:4"], "gpu:a100:4"),
        (["gres=scratch:100G,gpu:4"], "scratch:100G,gpu:4"),
        (["gres=shard:1"], "shard:1"),
        (["gres=scratch:100G"], "scratch:100G,gpu:2"),
        (["cpus-per-gpu=8", "constraint=gpu"], "gpu:2"),
    ],
)
def test_gpus_are_asked_for_once(sbatch, gres):
    assert slurm.sbatch_options(1, 240, 2, Resources(240, sbatch=sbatch).chosen()).get("gres") == gres


def test_a_job_may_decline_to_be_requeued():
    assert "requeue" not in slurm.sbatch_options(1, 240, 0, {"no-requeue": True})


@pytest.mark.parametrize(
    ("sbatch", "count"),
    [(["gres=gpu:a100:4"], 4), (["gpus-per-node=h100:8"], 8), (["tres-per-task=gres/gpu=3"], 3), (["gres=mps:50"], 1)],
)
def test_the_gpus_of_any_option_are_counted(sbatch, count):
    assert slurm.gpu_count(Resources(240, sbatch=sbatch).chosen()) == count


@pytest.fixture
def without_slurm(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("PATH", "")
    for name in [name for name in os.environ if name.startswith("SBATCH_")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("table", "gpus", "expected"),
    [(TOY, None, ("4", "16G")), (TOY | {"gpus": 1}, None, ("4", "56G")), (TOY | {"gpus": 2}, 8, ("32", "416G"))],
)
def test_cpus_and_memory_fit_a_model_on_each_slot(project, without_slurm, monkeypatch, table, gpus, expected):
    project.configure(table)
    monkeypatch.setattr(PytestSelection, "cases", lambda _: ["casm/toy/OV_s0"])
    options = prepare([], 1, Resources(240, gpus)).options
    assert (options["cpus-per-task"], options["mem"]) == expected


def test_a_baseline_gets_the_memory_that_the_doctor_asks_for(project, without_slurm, monkeypatch):
    project.configure(methods={"worldkv": {"repo": "r", "gpus": 1, "options": {"checkpoint": "c"}}})
    monkeypatch.setattr(PytestSelection, "cases", lambda _: ["casm/worldkv/OV_s0"])
    asked = int(prepare([], 1, Resources(240)).options["mem"].removesuffix("G"))
    for gpu_gib in (40, 80, 140):
        short = shortfalls(built_in_class("worldkv"), {}, gpus=1, gpu_gib=gpu_gib, host_gib=asked, frames=162)
        assert "host memory" not in " ".join(short) and asked != 56


def test_the_users_own_cpus_and_memory_stand(without_slurm, monkeypatch):
    for chosen in ({"cpus-per-gpu": "6", "mem-per-cpu": "2G"}, {"exclusive": True, "mem": "0"}):
        assert slurm.with_defaults(chosen, 4, 56) == chosen
    monkeypatch.setenv("SBATCH_MEM_PER_GPU", "30G")
    assert slurm.with_defaults({}, 4, 56) == {"cpus-per-task": "4"}


def test_progress_counts_current_results_and_new_failures(project):
    project.samples(3)
    project.configure({"options": {"fault": "raise", "when": "s2"}})
    project.run(status=1)
    samples = project.folder / "samples.jsonl"
    samples.write_text(samples.read_text().replace('"s1"', '"edited"'))
    context = Context(project.folder / "memtax.toml", read_config(project.folder / "memtax.toml"))
    counter = CaseCounter(list(context.cases.values()), context)
    assert counter.count() == "1 of 3 cases finished"
    project.run(status=1)
    assert counter.count() == "3 of 3 cases finished (1 failed)"


@pytest.fixture
def wait(monkeypatch):
    """Waits for a job while squeue gives these answers, a minute apart, and returns what was shown."""

    def wait(*answers):
        left, shown = [*answers, ""], []

        def squeue(command, **_):
            answer = left.pop(0)
            return subprocess.CompletedProcess(command, int(answer is None), answer or "", "")

        monkeypatch.setattr(slurm, "subprocess", SimpleNamespace(run=squeue))
        monkeypatch.setattr(slurm, "time", SimpleNamespace(sleep=lambda _: None, monotonic=lambda: -60 * len(left)))
        slurm.wait_for(slurm.Job("7"), shown.append)
        return shown

    return wait


def pending(reason, partitions="main", qos="normal"):
    return f"PENDING|{partitions}|{qos}|{reason}\n"


@pytest.mark.parametrize(
    "reason",
    [
        *("BadConstraints", "DependencyNeverSatisfied", "MaxMemPerLimit", "QOSNotAllowed", "ReservationDeleted"),
        *("QOSMaxWallDurationPerJobLimit", "QOSMaxGRESPerJob", "AssocMaxCpuPerJobLimit", "AssocMaxMemPerNode"),
        *("QOSMinGRES", "QOSMinCpuNotSatisfied"),
    ],
)
def test_a_reason_that_cannot_clear_ends_the_wait(wait, reason):
    with pytest.raises(MemtaxError, match=f"job 7 can never start as it is: Slurm's reason is {reason}."):
        wait(*[pending(reason)] * 3)


@pytest.mark.parametrize(
    "reason",
    [
        *("Resources", "Priority", "BeginTime", "Dependency", "JobHeldUser", "JobHeldAdmin", "InvalidAccount"),
        *("PartitionDown", "PartitionNodeLimit", "ReqNodeNotAvail, UnavailableNodes:gpu[1-2]", "AssocGrpGRES"),
        *("QOSMaxGRESPerUser", "QOSMaxJobsPerUserLimit", "QOSMaxNodePerUserLimit", "AssocMaxJobsLimit"),
        *("AssocMaxSubmitJobLimit", "MaxGRESPerAccount", "launch failed requeued held"),
    ],
)
def test_any_other_reason_is_shown_and_waited_for(wait, reason):
    assert wait(*[pending(reason) * 2] * 5) == [f"2 pending ({reason})"] * 5


@pytest.mark.parametrize(
    "answers",
    [
        pytest.param([pending("PartitionTimeLimit", partitions="short,long")] * 5, id="another partition"),
        pytest.param([pending("QOSMaxGRESPerJob", qos="debug,normal")] * 5, id="another QOS"),
        pytest.param([pending("BadConstraints") + "RUNNING|main|normal|None\n"] * 5, id="a shard runs"),
        pytest.param([pending("Priority")] * 3 + [pending("PartitionConfig")] * 2, id="provisional"),
    ],
)
def test_the_wait_goes_on_while_anything_may_still_run(wait, answers):
    assert len(wait(*answers)) == 5


def test_a_failing_squeue_is_not_the_end_of_the_job(wait):
    assert wait(pending("None"), None, None, "RUNNING|main|normal|None\n") == ["1 pending", "1 running"]
    with pytest.raises(MemtaxError, match="Job 7 may still be running"):
        wait(*[None] * 200)


# The local cluster has small nodes and no job 7. Whatever clusters are offered, the job goes to `far` and is stuck.
TWO_CLUSTERS = {
    "sbatch": """
        case "$SLURM_CLUSTERS" in
            near) echo "Submitted batch job 7 on cluster near";;
            *) echo "Submitted batch job 7 on cluster far";;
        esac""",
    "squeue": """
        case " $* " in
            *" --clusters=far "*) printf 'CLUSTER: far\\nPENDING|main|normal|PartitionTimeLimit\\n';;
            *) echo "slurm_load_jobs error: Invalid job id specified" >&2; exit 1;;
        esac""",
    "sinfo": """
        case "$*" in
            *--clusters=*far*) printf 'CLUSTER: far\\nmain* 512000 64\\n';;
            *) echo "main* 1000 1";;
        esac""",
    "srun": "",
}


@pytest.mark.parametrize(
    ("shards", "sbatch", "variables"),
    [
        (1, ["clusters=far"], {}),
        (2, ["clusters=near,far"], {}),
        (2, ["cluster=far"], {"SLURM_CLUSTERS": "near"}),
        (2, [], {"SBATCH_CLUSTERS": "far"}),
    ],
)
def test_a_job_is_sized_for_its_cluster_and_followed_there(
    project, without_slurm, tmp_path, monkeypatch, shards, sbatch, variables
):
    pytest.importorskip("submitit")
    for name, script in TWO_CLUSTERS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    for name, value in {"PATH": str(tmp_path), **variables}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(slurm, "_SETTLED_AFTER_S", 0)
    monkeypatch.setattr(PytestSelection, "cases", lambda _: ["casm/toy/OV_s0"])
    job, said = prepare([], shards, Resources(240, sbatch=sbatch)), []

    with pytest.raises(MemtaxError, match=r"`scontrol --clusters=far update`, or run `scancel --clusters=far 7`"):
        job.run(said.append)
    assert said[-1] == "job 7 on cluster far: 0 of 1 cases finished; shards: 1 pending (PartitionTimeLimit)"
    assert (job.options["cpus-per-task"], job.options["mem"]) == ("4", "16G")
