import getpass
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from tests.support.project import Project, clean_environment, wait_until

PATH = f"{os.environ['PATH']}:/usr/sbin"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def cluster(request):
    """Runs a command of a private Slurm on loopback. Its one node has two device files that pass for GPUs.

    With the parameter "shard" or "mps" it has one, which jobs can share in that way.
    """
    share = getattr(request, "param", None)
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
KillWait=1
ReturnToService=2
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
GresTypes={f"gpu,{share}" if share else "gpu"}
NodeName={host} NodeAddr=127.0.0.1 CPUs=3 RealMemory=100 Gres={f"gpu:1,{share}:100" if share else "gpu:2"}
PartitionName=main Nodes=ALL Default=YES State=UP
PartitionName=short Nodes=ALL MaxTime=10 State=UP
"""
        )
        second = f"Name={share} Count=100" if share else "Name=gpu File=/dev/zero"
        (folder / "gres.conf").write_text(f"Name=gpu File=/dev/null\n{second}\n")
        environment = clean_environment(SLURM_CONF=str(folder / "slurm.conf"), PATH=PATH)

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


@pytest.fixture
def slurm(cluster, monkeypatch):
    """The cluster, with this process pointed at it. A test's jobs end with it."""
    for name in [name for name in os.environ if name.startswith(("SLURM_", "SBATCH_", "SQUEUE_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("SLURM_CONF", cluster.conf)
    yield cluster
    cluster("scancel", f"--user={getpass.getuser()}")
    wait_until(lambda: not cluster("squeue", "-h"), 60)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "my project")
