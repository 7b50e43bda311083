"""What goes wrong between ranks. A stand-in for torch starts them, since NCCL needs GPUs and the real one is slow."""

import pytest

TORCHRUN = """
import os, subprocess, sys
command = [sys.executable, *sys.argv[-3:]]
ranks = [subprocess.Popen(command, env=os.environ | {"RANK": r, "WORLD_SIZE": "2"}) for r in "01"]
os.wait()
for rank in ranks: rank.terminate()
for rank in ranks: rank.wait()
sys.exit(1)
"""
TORCH = """
import types, numpy
cuda = types.SimpleNamespace(device_count=lambda: 2, set_device=print, is_initialized=bool)
manual_seed = print
def ones(size, device): return numpy.ones(size)
"""
DISTRIBUTED = """
import os, signal, time, types
def FileStore(*_): return types.SimpleNamespace(set=print, wait=print)
def init_process_group(backend, **_): assert backend == "nccl"
def destroy_process_group(): ...
def all_reduce(values):
    if "NCCL_P2P_DISABLE" not in os.environ:
        if signal.alarm(0): signal.setitimer(signal.ITIMER_REAL, 0.1)
        time.sleep(30)
    values *= 2
"""


@pytest.fixture(autouse=True)
def stand_in(bench, monkeypatch, tmp_path):
    files = {"__init__.py": TORCH, "distributed/__init__.py": DISTRIBUTED, "distributed/run.py": TORCHRUN}
    bench.write({f"../site/torch/{name}": text for name, text in files.items()})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    monkeypatch.delenv("NCCL_P2P_DISABLE", raising=False)


def test_ranks_that_cannot_talk_fail_before_the_load_with_the_remedy(bench):
    bench.model(gpus=2, torchrun=True)
    assert "all_reduce between its GPUs hung for 90 s. Set NCCL_P2P_DISABLE=1" in bench.once()
    assert bench.count("loads") == 0


def test_a_rank_that_the_kernel_kills_is_called_that(bench):
    head = "import os, time\nos.environ['NCCL_P2P_DISABLE'] = '1'"
    roll = "if os.environ['RANK'] == '1': os.kill(os.getpid(), 9)\ntime.sleep(30)"
    bench.model(head=head, roll=roll, gpus=2, torchrun=True)
    assert "rank 1 was killed by signal 9 (Killed). The kernel does that when" in bench.once()
