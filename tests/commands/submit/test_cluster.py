"""Jobs on a real one-node Slurm."""

import json
import os
import re
import sys
import time
import uuid

import pytest

from memtax.core.errors import MemtaxError
from memtax.machine.slurm import sbatch_options, submit_array, wait_for, with_defaults
from tests.support import nvidia_smi
from tests.support.project import wait_until

pytestmark = pytest.mark.slow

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
PSNR_GATE = {"metrics": ["psnr"], "threshold": {"min_psnr": 20}}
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
    command = [sys.executable, "-m", "memtax", "submit", "--junitxml=junit.xml", "--cpus=1", *arguments]
    return project.spawn(command, SLURM_CONF=slurm.conf, CI="true")


def test_an_array_survives_a_requeue_and_a_preemption(project, slurm):
    project.samples(4)
    model = project.folder / "toy_model.py"
    # The first try at s2 and at s3, each a shard's second case, waits to be interrupted.
    model.write_text(model.read_text() + STALLS)
    toy = {"adapter": "toy_model.py:Stalls", "gpus": 1, "options": {"fault": "killed", "when": "s4"}}
    project.configure(toy, **PSNR_GATE)
    project.run("--memtax-out=whole", CUDA_VISIBLE_DEVICES="0")
    (project.folder / "events.jsonl").unlink()

    # The config's baseline does not exist until this job saves it.
    project.configure(toy, **PSNR_GATE, baseline="saved.json")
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
    assert early.startswith("sbatch options: ") and "--mem=0" in early
    assert "4 of 4 cases finished; shards: all ended" in ran
    assert "0 generated, 0 scored from existing videos, 4 reused" in ran
    assert len(ran.cases()) == 5
    assert project.csvs() == project.csvs("whole")
    assert sorted(event["prompt"] for event in project.events("start")) == ["s0", "s1", "s2", "s3"]
    assert len(project.events("load")) == 4
    assert {event["gpus"] for event in project.events("stall")} == {"0", "1"}
    assert "OV_s3" in (project.folder / "saved.json").read_text()


def test_a_regeneration_that_was_cancelled_is_resumed_by_the_same_command(project, slurm):
    project.samples(3)
    model = project.folder / "toy_model.py"
    model.write_text(
        model.read_text() + STALLS.replace('"SLURM_RESTART_COUNT" not in os.environ', 'os.path.exists("stall")')
    )
    toy = {"adapter": "toy_model.py:Stalls", "options": {"fault": "killed", "when": "s4"}, "ignore": ["stall"]}
    project.configure(toy, **PSNR_GATE)
    project.run()
    (project.folder / "events.jsonl").unlink()

    # One shard finishes s1. The other finishes s0, and is cancelled in s2.
    (project.folder / "stall").touch()
    process = submit(project, slurm, "--shards=2", "--", "--memtax-regenerate")
    wait_until(lambda: project.events("stall") and len(slurm("squeue", "-h", "-r").splitlines()) == 1, 200)
    slurm("scancel", project.events("stall")[0]["job"])
    ran = project.finish(process, 1)
    assert "2 of 3 cases finished; shards: all ended" in ran and "test_case[toy-OV_s2]" in ran.failures()

    # The list has grown meanwhile, and s4 kills the model.
    (project.folder / "stall").unlink()
    project.samples(5)
    ran = project.finish(submit(project, slurm, "--shards=1", "--", "--memtax-regenerate"), 1)
    assert sorted(event["prompt"] for event in project.events("start")) == ["s0", "s1", "s2", "s3", "s4"]
    assert "5 of 5 cases finished (1 failed); shards: all ended" in ran
    assert set(ran.failures()) == {"test_case[toy-OV_s4]", "mean[casm-toy-all]"}
    assert "killed by signal 9" in ran.failures()["test_case[toy-OV_s4]"]


def test_default_cpus_and_memory_are_granted_by_a_node_that_has_less(slurm, tmp_path):
    options = with_defaults(sbatch_options(1, 5, 1, {}), 4, 56)
    job = submit_array([["sh", "-c", "echo CPUs $SLURM_CPUS_ON_NODE"]], tmp_path, options)
    wait_for(job, print)
    assert "CPUs 3" in next(tmp_path.glob("*.out")).read_text()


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
        "SLURM_JOB_ID": job.id,
        "SLURM_ARRAY_JOB_ID": None,
        "SLURM_JOB_NAME": "my run",
        "SLURM_JOB_PARTITION": "main",
        "CUDA_VISIBLE_DEVICES": "0,1",
        "SLURM_JOB_ACCOUNT": "lab",
    }
    assert {name: json.loads(told).get(name) for name in expected} == expected
    assert len(list(tmp_path.glob("*.out"))) == 1


@pytest.mark.parametrize(
    ("chosen", "reason", "fix"),
    [
        ({"partition": "short"}, "PartitionTimeLimit", "Lower --time"),
        ({"cpus-per-task": "64"}, "PartitionConfig", "what one node of the partition has"),
    ],
)
def test_a_job_that_can_never_start_is_named_and_left_queued(slurm, tmp_path, monkeypatch, chosen, reason, fix):
    monkeypatch.setattr("memtax.machine.slurm._SETTLED_AFTER_S", 0)
    job = submit_array([["true"]] * 2, tmp_path, sbatch_options(2, 240, 0, chosen))
    wait_until(lambda: slurm("squeue", "-h", "-o", "%r", "-j", job.id) == reason, 60)
    shown = []
    with pytest.raises(MemtaxError, match=f"job {job} can never start.* {reason}.*{fix}.*`scancel {job}`"):
        wait_for(job, shown.append)
    assert shown == [f"2 pending ({reason})"]
    assert slurm("squeue", "-h", "-r", "-o", "%T", "-j", job.id).split() == ["PENDING"] * 2


def test_slurms_refusal_is_shown(slurm, tmp_path):
    with pytest.raises(MemtaxError, match=r"(?s)Slurm refused the job: .*invalid partition specified: none"):
        submit_array([["true"]], tmp_path, sbatch_options(1, 5, 0, {"partition": "none"}))


HOLDS_THE_GPU = """
import os, pathlib, sys, time
from memtax.machine.devices import allotted_gpus
from memtax.machine.gpu_lock import GpuLock

lock, folder, deadline = GpuLock(allotted_gpus()), pathlib.Path(sys.argv[1]), time.monotonic() + 60
(folder / f"{os.getpid()}.took").write_text(f"{lock.take()} {len(lock.descriptors())}")
while len(list(folder.glob("*.took"))) < 2 and time.monotonic() < deadline:
    time.sleep(0.05)
print("beside", len(list(folder.glob("*.took"))) - 1)
"""


@pytest.mark.parametrize("cluster", ["shard", "mps"], indirect=True)
def test_jobs_with_a_share_of_one_gpu_do_not_wait_for_each_other(slurm, tmp_path, monkeypatch, request):
    nvidia_smi.install(tmp_path / "bin", nvidia_smi.FakeGpu(f"GPU-{uuid.uuid4()}"))
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    options = sbatch_options(2, 5, 1, {"gres": f"{request.node.callspec.params['cluster']}:50"})
    wait_for(submit_array([[sys.executable, "-c", HOLDS_THE_GPU, str(tmp_path)]] * 2, tmp_path, options), print)
    assert [file.read_text() for file in tmp_path.glob("*.took")] == ["True 1"] * 2
    assert ["beside 1" in log.read_text() for log in tmp_path.glob("*.out")] == [True] * 2
