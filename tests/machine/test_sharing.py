"""Workers and runs that share GPUs. The GPUs are only names."""

import os
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

import pytest

from memtax.machine import devices
from memtax.machine.gpu_lock import GpuLock
from memtax.machine.scoring_gpu import give_up, scoring_gpu
from memtax.machine.session import Session
from memtax.machine.slots import Slots
from tests.machine.test_model_processes import gone
from tests.run.dependencies.test_fingerprint import plan_of
from tests.support import nvidia_smi
from tests.support.project import wait_until


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    """Two GPUs, numbered 0 and 1, that no other test on this machine has."""
    names = [f"GPU-{uuid.uuid4()}" for _ in range(2)]
    nvidia_smi.install(tmp_path / "bin", *map(nvidia_smi.FakeGpu, names))
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    devices._gpus.cache_clear()
    yield names
    devices._gpus.cache_clear()


@pytest.fixture
def model(project):
    project.configure({"gpus": 1})
    return plan_of(project).methods["toy"].launcher()


@pytest.fixture
def runs(project):
    """Each call gives a worker of the numbered run, with what it has said."""
    with ExitStack() as stack:
        sessions = {}

        def worker(run):
            if run not in sessions:
                sessions[run] = Session()
                stack.callback(sessions[run].close)
            said = []
            return Slots(sessions[run].folder, project.out, 1, said.append), said

        yield worker


@pytest.fixture
def pool(runs):
    pool = ThreadPoolExecutor(2)
    yield pool
    pool.shutdown(wait=False)


def use(slots, model):
    with slots.take(model, lambda: None) as process:
        return process


def test_the_next_method_starts_beside_a_slow_sample_but_spares_a_claimed_copy(runs, model, pool, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    (slow, _), (scoring, _), (ahead, _) = runs(1), runs(1), runs(1)
    slow.claim("toy", on_gpus=True)
    with slow.take(model, lambda: None) as busy:
        idle = use(scoring, model)
        later = pool.submit(use, ahead, replace(model, name="zeta"))
        time.sleep(0.3)
        assert idle.ready() and not later.done()
        scoring.claim(None)
        assert later.result(60).ready() and busy.ready() and not idle.alive()


def test_two_runs_take_turns_and_say_so(project, gpus, runs, model, pool, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    (first, _), (second, said) = runs(1), runs(2)
    held = use(first, model)
    waiting = pool.submit(use, second, model)
    wait_until(lambda: said)
    assert f"toy: waiting for GPU 1, which another run is using (process {os.getpid()} of " in said[0]
    assert use(first, model).folder == held.folder and len(project.events("load")) == 1

    # However busy it is, the first run cannot keep the gpu past its turn, or take it straight back.
    monkeypatch.setattr("memtax.machine.slots.SHORTEST_TURN_S", 0)
    monkeypatch.setattr("memtax.machine.slots.LOADS_A_TURN", 0)
    monkeypatch.setattr("memtax.machine.slots.SHORTEST_IDLE_S", 600)
    back = pool.submit(use, first, model)
    assert waiting.result(60).ready() and not back.done()
    assert gone(project.events("load")[0]["pid"])

    # Nor can a run that has no work for its model, as when it waits for a sample that the other has.
    monkeypatch.setattr("memtax.machine.slots.SHORTEST_IDLE_S", 0)
    assert back.result(60).ready() and not waiting.result().alive()


def test_runs_that_want_the_same_gpus_in_another_order_do_not_block_each_other(gpus):
    holder, one, other = GpuLock(["1"]), GpuLock(["0", "1"]), GpuLock(gpus[::-1])
    assert holder.take() and not holder.wanted()
    assert not one.take() and not other.take() and holder.wanted()
    holder.release()
    assert not holder.take() and not other.take() and one.take()
    one.release()
    assert other.take()
    for each in (holder, other):
        each.release()


def test_a_number_that_names_no_known_gpu_is_not_locked(gpus):
    assert all(each.take() for each in [GpuLock(["5"]), GpuLock(["5"])])


def test_another_user_with_another_tmpdir_waits_and_a_killed_run_frees_its_gpu(gpus, tmp_path):
    code = (
        "import os, sys; from memtax.machine.gpu_lock import GpuLock\n"
        "gpus = GpuLock(['0']); os.getuid() or os.setuid(65534); print(gpus.take(), flush=True); sys.stdin.read()"
    )
    command, mine = [sys.executable, "-c", code], GpuLock(gpus[:1])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)}, **pipes) as other:
        assert other.stdout.readline() == b"True\n"
        assert not mine.take() and str(other.pid) in mine.holder()
        other.kill()
    assert mine.take()
    mine.release()


def test_runs_in_one_slurm_job_with_a_share_take_turns_and_those_in_another_do_not_wait(gpus, monkeypatch):
    def take(job, **variables):
        with monkeypatch.context() as patch:
            for name, value in {"SLURM_JOB_ID": job, **variables}.items():
                patch.setenv(name, value)
            locks.append(GpuLock(gpus[:1]))
            return locks[-1].take()

    locks = []
    assert [take(job, SLURM_SHARDS_ON_NODE="1") for job in "112"] == [True, False, True]
    assert [take(job) for job in "34"] == [True, False]
    for lock in locks:
        lock.release()


@pytest.fixture
def cuda(gpus, monkeypatch):
    """A stand-in for torch, which numbers the GPUs the other way round where CUDA_VISIBLE_DEVICES is unset."""
    cuda = SimpleNamespace(is_available=lambda: True, device_count=lambda: 2)
    cuda.get_device_properties = lambda index: SimpleNamespace(uuid=gpus[1 - index].removeprefix("GPU-"))
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    monkeypatch.setattr("memtax.machine.scoring_gpu._given_up", set())
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    return cuda


def offered(*arguments):
    with scoring_gpu(*arguments) as device:
        return device


@pytest.mark.parametrize("in_run", [False, True])
def test_scoring_takes_a_free_gpu_with_room_or_none(gpus, cuda, tmp_path, monkeypatch, in_run):
    session = tmp_path if in_run else None
    nvidia_smi.install(tmp_path / "bin", nvidia_smi.FakeGpu(gpus[0], free=3072), nvidia_smi.FakeGpu(gpus[1]))
    assert [offered(gib, session) for gib in (90, 4, 1)] == [None, "cuda:1", "cuda:0"]
    other = GpuLock(["1"])
    wait_until(other.take, 10)
    assert offered(1, session, 1) == "cuda:0" and not other.wanted()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert offered(1, tmp_path / "another run" if in_run else None) is None and not other.wanted()
    other.release()
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    assert offered(4, None) == "cuda:0"
    cuda.is_available = lambda: False
    assert offered(2, session) is None


def test_workers_share_a_scoring_gpu_and_another_run_gets_it_after_the_last(gpus, cuda, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    other = GpuLock(["0"])
    with ExitStack() as first, ExitStack() as second:
        assert first.enter_context(scoring_gpu(1, tmp_path, 0)) == "cuda:0"
        assert second.enter_context(scoring_gpu(1, tmp_path, 1)) == "cuda:0"
        first.close()
        assert offered(1, tmp_path, 0) == "cuda:0" and offered(1, tmp_path / "another run") is None
        assert not other.take() and offered(1, tmp_path, 0) is None
    wait_until(other.take, 10)
    other.release()


def offered_together(workers, session):
    """What each worker is offered for a pass of 3 GiB, while all the others are in theirs."""
    all_arrived = threading.Barrier(workers, timeout=60)

    def score(worker):
        with scoring_gpu(3, session, worker) as device:
            all_arrived.wait()
            return device

    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(score, range(workers)))


def set_free_mib(folder, gpus, *free):
    nvidia_smi.install(
        folder / "bin", *(nvidia_smi.FakeGpu(gpu, free=mib) for gpu, mib in zip(gpus, free, strict=True))
    )


@pytest.mark.parametrize(
    ("free_mib", "places"), [((24000, 0), [7, 0]), ((7000, 10000), [2, 3]), ((81920, "N/A"), [8, 1])]
)
def test_workers_that_arrive_together_get_only_the_places_that_fit_and_help(gpus, cuda, tmp_path, free_mib, places):
    set_free_mib(tmp_path, gpus, *free_mib)
    offers = offered_together(32, tmp_path)
    assert [offers.count("cuda:0"), offers.count("cuda:1")] == places


def test_places_are_counted_once_there_is_room_and_kept_between_passes(gpus, cuda, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    with ExitStack() as passes:
        set_free_mib(tmp_path, gpus, 1000, 0)
        assert offered(3, tmp_path, 0) is None
        set_free_mib(tmp_path, gpus, 7000, 0)
        assert passes.enter_context(scoring_gpu(3, tmp_path, 0)) == "cuda:0"
        set_free_mib(tmp_path, gpus, 4000, 0)
        assert [offered(3, tmp_path, worker) for worker in (1, 2, 1)] == ["cuda:0", None, "cuda:0"]


SCORES_ONCE = """
import pathlib, sys
from memtax.machine import scoring_gpu

scoring_gpu._torch_devices = lambda: {"cuda:0": "0"}
with scoring_gpu.scoring_gpu(3, pathlib.Path(sys.argv[1])) as device:
    print(device, flush=True)
    sys.stdin.read()
"""


def test_a_worker_that_dies_leaves_its_place_to_another(gpus, cuda, tmp_path):
    set_free_mib(tmp_path, gpus, 4000, 0)
    command = [sys.executable, "-c", SCORES_ONCE, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
        assert worker.stdout.readline() == b"cuda:0\n"
        assert offered(3, tmp_path, 1) is None
        worker.kill()
    assert offered(3, tmp_path, 1) == "cuda:0"


@pytest.mark.parametrize("in_run", [False, True])
def test_a_gpu_that_cannot_score_is_given_up_once(cuda, tmp_path, in_run):
    session = tmp_path if in_run else None
    assert [give_up("cuda:0", session) for _ in range(3)] == [True, False, False]
    assert offered(1, session) == "cuda:1"
    assert give_up("cuda:1", session) and offered(1, session) is None
    assert offered(1, tmp_path / "next run") == "cuda:0"
