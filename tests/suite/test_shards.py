"""Splitting a run, by hand and on a real one-node Slurm."""

import getpass
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from memtax.config import read_config
from memtax.run.plan import Plan
from memtax.run.shards import shard
from memtax.run.spec import Subject
from tests.suite.project import TOY, wait_until

PATH = f"{os.environ['PATH']}:/usr/sbin"


def test_shards_partition_the_cases_evenly_by_cost(project):
    ids = [("A", index) for index in range(11)] + [("OV", index) for index in range(30)]
    (project.folder / "samples.jsonl").write_text("\n".join(f'{{"mode": "{m}", "id": "{i}"}}' for m, i in ids))
    project.configure(methods={"a": TOY, "b": TOY, "x": {"videos": "x"}, "y": {"videos": "y"}})
    file = project.folder / "memtax.toml"
    tracks = Plan(file, read_config(file), print).tracks
    subjects = [Subject(track, sample) for track in tracks for sample in track.listing.samples]
    for count in (1, 3, 7, 200):
        parts = [shard(subjects, index, count) for index in range(1, count + 1)]
        assert Counter(subject for part in parts for subject in part) == Counter(subjects)
        for method in "abxy":
            costs = [sum(s.sample.task.frames for s in part if s.track.method.name == method) for part in parts]
            assert max(costs) - min(costs) <= (324 if count > 41 else 162)
        for part in parts:
            x, y = ({s.sample.id for s in part if s.track.method.name == method} for method in "xy")
            assert x == y
        assert shard(subjects[::-1], 1, count) == parts[0][::-1]


def test_three_shards_give_the_csvs_of_one_run(project):
    project.samples(7)
    project.configure(threshold={"min_ssim": 0.5})
    project.run("--memtax-out=whole")
    for process in [project.start(f"--memtax-shard={index}/3", CI="true") for index in (1, 3)]:
        project.finish(process)
    failures = project.run("--memtax-stored-only", status=1).failures()
    assert set(failures) == {"test_case[toy-OV_s1]", "test_case[toy-OV_s4]", "mean[casm-toy-all]"}
    assert "has no current result: not run" in failures["test_case[toy-OV_s1]"]

    project.run("--memtax-shard=2/3", CI="true")
    assert project.csvs() == project.csvs("whole")
    assert len(project.events("start")) == 14


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def slurm():
    """The environment of a private Slurm on loopback."""
    pytest.importorskip("submitit")
    if not all(shutil.which(name, path=PATH) for name in ("slurmctld", "slurmd", "sbatch", "munged")):
        pytest.skip("needs Slurm and munge: install slurmctld, slurmd, slurm-client and munge")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm", dir="/tmp")))
        folder.chmod(0o755)
        (folder / "key").write_bytes(os.urandom(128))
        (folder / "key").chmod(0o400)
        user, host = getpass.getuser(), socket.gethostname().partition(".")[0]
        (folder / "slurm.conf").write_text(
            f"""ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={free_port()}
SlurmdPort={free_port()}
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
KillWait=2
ReturnToService=2
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
NodeName={host} NodeAddr=127.0.0.1 CPUs=3
PartitionName=main Nodes=ALL Default=YES State=UP
"""
        )
        environment = os.environ | {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": PATH}

        def daemon(*command):
            process = psutil.Popen(command, env=environment, stdin=subprocess.DEVNULL)

            @stack.callback
            def stop():
                for each in [*process.children(recursive=True), process]:
                    each.kill()
                process.wait()

        def slurm(*command):
            return subprocess.run(command, env=environment, capture_output=True, text=True).stdout.strip()

        files = {"socket": "munge", "key-file": "key", "pid-file": "munged.pid", "seed-file": "seed"}
        daemon("munged", "--foreground", "--force", *(f"--{name}={folder / file}" for name, file in files.items()))
        wait_until((folder / "munge").exists, 30)
        daemon("slurmctld", "-D")
        daemon("slurmd", "-D", "-N", host)
        wait_until(lambda: slurm("sinfo", "-h", "-o", "%T") == "idle", 60)
        slurm.conf = environment["SLURM_CONF"]
        yield slurm
        slurm("scancel", f"--user={user}")
        wait_until(lambda: not slurm("squeue", "-h"), 60)


def test_a_slurm_array_survives_a_requeue_and_a_preemption(project, slurm):
    project.samples(9)
    model = project.folder / "toy_model.py"
    # The first try at s3 and at s4, each a shard's second case, waits to be interrupted.
    model.write_text(
        model.read_text() + "\n\nclass Stalls(Toy):\n"
        "    def rollout(self, request):\n"
        "        job = os.environ.get('SLURM_JOB_ID')\n"
        "        if job and request.prompt in ('s3', 's4') and 'SLURM_RESTART_COUNT' not in os.environ:\n"
        "            self.tell('stall', job='{SLURM_ARRAY_JOB_ID}_{SLURM_ARRAY_TASK_ID}'.format(**os.environ))\n"
        "            time.sleep(600)\n"
        "        yield from super().rollout(request)\n"
    )
    project.configure({"adapter": "toy_model.py:Stalls"}, threshold={"min_ssim": 0.5})
    project.run("--memtax-out=whole")
    (project.folder / "events.jsonl").unlink()

    command = [sys.executable, "-m", "memtax", "submit", "--shards", "3", "--junitxml=junit.xml", "--", "-k", "casm"]
    process = project.spawn(command, SLURM_CONF=slurm.conf, CI="true")
    wait_until(lambda: len(project.events("stall")) == 2 or process.poll() is not None, 200)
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
    assert "0 generated, 0 scored from existing videos, 9 reused" in ran
    assert len(ran.cases()) == 10
    assert project.csvs() == project.csvs("whole")
    assert sorted(event["prompt"] for event in project.events("start")) == [f"s{index}" for index in range(9)]
    assert len(project.events("load")) == 5

    project.configure({"options": {"fault": "killed", "when": "s1"}}, threshold={"min_ssim": 0.5})
    project.samples(2)
    failures = project.finish(project.spawn(command, SLURM_CONF=slurm.conf), 1).failures()
    assert set(failures) == {"test_case[toy-OV_s1]", "mean[casm-toy-all]"}
    assert "killed by signal 9" in failures["test_case[toy-OV_s1]"]


def test_submit_checks_the_selection_before_it_queues_anything(project):
    ran = project.memtax("submit", "--shards=2", "-k", "worldkv", status=1)
    assert "nothing was submitted" in ran
    assert "worldkv: not configured" in ran
