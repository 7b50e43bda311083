"""Jobs on a real one-node Slurm."""

import json
import os
import re
import sys
import time

import pytest

from memtax.core.errors import MemtaxError
from memtax.runtime.slurm import outputs, sbatch_options, submit_array, wait_for
from tests.suite.project import wait_until

# What a shell has inside one job of an array, with two processes and four GPUs.
ALLOCATION = {
    "SLURM_JOB_ID": "901",
    "SLURM_ARRAY_JOB_ID": "900",
    "SLURM_ARRAY_TASK_ID": "7",
    "SLURM_NTASKS": "2",
    "SLURM_NPROCS": "2",
    "SLURM_GPUS_PER_NODE": "4",
    "SRUN_CPUS_PER_TASK": "16",
}
STALLS = """

class Stalls(Toy):
    def rollout(self, request):
        job = os.environ.get("SLURM_ARRAY_JOB_ID")
        if job and request.prompt in ("s2", "s3") and "SLURM_RESTART_COUNT" not in os.environ:
            self.tell("stall", job=f"{job}_{os.environ['SLURM_ARRAY_TASK_ID']}")
            time.sleep(120)
        yield from super().rollout(request)
"""


def submit(project, slurm, *arguments):
    command = [sys.executable, "-m", "memtax", "submit", "--junitxml=junit.xml", *arguments]
    return project.spawn(command, SLURM_CONF=slurm.conf, CI="true")


def test_an_array_survives_a_requeue_and_a_preemption_and_is_resumed_by_another(project, slurm):
    project.samples(4)
    model = project.folder / "toy_model.py"
    # The first try at s2 and at s3, each a shard's second case, waits to be interrupted.
    model.write_text(model.read_text() + STALLS)
    toy = {"adapter": "toy_model.py:Stalls", "gpus": 1, "options": {"fault": "killed", "when": "s4"}}
    project.configure(toy, threshold={"min_ssim": 0.5})
    project.run("--memtax-out=whole", CUDA_VISIBLE_DEVICES="0")
    (project.folder / "events.jsonl").unlink()

    # The config's baseline does not exist until this job saves it.
    project.configure(toy, threshold={"min_ssim": 0.5}, baseline="saved.json")
    arguments = ["-k", "casm", "--memtax-save-baseline=saved.json", "--memtax-regenerate"]
    process = submit(project, slurm, "--shards", "2", "--", *arguments)
    early = ""
    while "2 of 4 cases finished; shards: 2 running" not in early:
        early += (line := process.stdout.readline())
        assert line, early
    wait_until(lambda: len(project.events("stall")) == 2, 200)
    requeued, preempted = (event["job"] for event in project.events("stall"))
    slurm("scontrol", "requeue", requeued)
    slurm("scancel", "--signal=USR2", preempted)

    def release():
        """Slurm holds a requeued job back for two minutes."""
        time.sleep(0.3)
        for job in slurm("squeue", "-h", "-r", "-t", "PENDING", "-o", "%i").split():
            slurm("scontrol", "update", f"jobid={job}", "StartTime=now")
        return process.poll() is not None

    wait_until(release, 300)
    ran = project.finish(process)
    assert "4 of 4 cases finished; shards: all ended" in ran
    assert "0 generated, 0 scored from existing videos, 4 reused" in ran
    assert len(ran.cases()) == 5
    assert project.csvs() == project.csvs("whole")
    assert sorted(event["prompt"] for event in project.events("start")) == ["s0", "s1", "s2", "s3"]
    assert len(project.events("load")) == 4
    assert {event["gpus"] for event in project.events("stall")} == {"0", "1"}
    assert "OV_s3" in (project.folder / "saved.json").read_text()

    # Resumed as the first job advised, with a sample more that kills the model.
    project.samples(5)
    project.configure(toy, threshold={"min_ssim": 0.5})
    resume = re.search(r"submit again with (\S+) to resume", early)[1]
    ran = project.finish(submit(project, slurm, "--shards=1", "--", "--memtax-regenerate", resume), 1)
    assert [event["prompt"] for event in project.events("start")][4:] == ["s4"]
    assert "5 of 5 cases finished (1 failed); shards: all ended" in ran
    assert set(ran.failures()) == {"test_case[toy-OV_s4]", "mean[casm-toy-all]"}
    assert "killed by signal 9" in ran.failures()["test_case[toy-OV_s4]"]


def test_a_job_from_inside_an_allocation_runs_once_with_what_it_asked_for(slurm, tmp_path, monkeypatch):
    standing = {"SBATCH_PARTITION": "short", "SBATCH_GRES": "gpu:1", "SBATCH_ACCOUNT": "lab"}
    for name, value in (ALLOCATION | standing | {"SQUEUE_PARTITION": "short"}).items():
        monkeypatch.setenv(name, value)
    before = dict(os.environ)
    chosen = {"partition": "main", "gpus-per-node": "2", "job-name": "my run", "ntasks": "2"}
    tell = [sys.executable, "-c", "import json, os; print('told', json.dumps(dict(os.environ)))"]
    job = submit_array([tell], tmp_path, sbatch_options(1, 5, 1, chosen))
    assert dict(os.environ) == before
    wait_for(job, print)

    [told] = re.findall(r"^told (.*)", "".join(log.read_text() for log in tmp_path.glob("*.out")), re.MULTILINE)
    expected = {
        "SLURM_JOB_ID": job,
        "SLURM_ARRAY_JOB_ID": None,
        "SLURM_JOB_NAME": "my run",
        "SLURM_JOB_PARTITION": "main",
        "CUDA_VISIBLE_DEVICES": "0,1",
        "SLURM_JOB_ACCOUNT": "lab",
    }
    assert {name: json.loads(told).get(name) for name in expected} == expected
    assert len(outputs(job, tmp_path)) == 1


@pytest.mark.parametrize(
    ("chosen", "reason", "fix"),
    [
        ({"partition": "short"}, "PartitionTimeLimit", "Lower --time"),
        ({"cpus-per-task": "64"}, "PartitionConfig", "what one node of the partition has"),
    ],
)
def test_a_job_that_can_never_start_is_named_and_left_queued(slurm, tmp_path, monkeypatch, chosen, reason, fix):
    monkeypatch.setattr("memtax.runtime.slurm._SETTLED_AFTER_S", 0)
    job = submit_array([["true"]] * 2, tmp_path, sbatch_options(2, 240, 0, chosen))
    wait_until(lambda: slurm("squeue", "-h", "-o", "%r", "-j", job) == reason, 60)
    shown = []
    with pytest.raises(MemtaxError, match=f"job {job} can never start.* {reason}.*{fix}.*`scancel {job}`"):
        wait_for(job, shown.append)
    assert shown == [f"2 pending ({reason})"]
    assert slurm("squeue", "-h", "-r", "-o", "%T", "-j", job).split() == ["PENDING"] * 2


def test_slurms_refusal_is_shown(slurm, tmp_path):
    with pytest.raises(MemtaxError, match=r"(?s)Slurm refused the job: .*invalid partition specified: none"):
        submit_array([["true"]], tmp_path, sbatch_options(1, 5, 0, {"partition": "none"}))
