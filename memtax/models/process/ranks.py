"""What a model under torchrun needs besides its host: word of a rank's death, and proof that the ranks can talk."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from pathlib import Path

from memtax.core.errors import ModelError
from memtax.models.process import entry
from memtax.models.process.loading import describe
from memtax.models.process.wire import die_with_parent, post

ALL_REDUCE_S = 90


def fork_with_reporter(folder: Path, rank: int) -> None:
    """Return in a child, whose parent reports a fatal signal. torchrun's own exit status is 1 whatever happened."""
    child = os.fork()
    if not child:
        die_with_parent()
        return
    signal.signal(signal.SIGTERM, lambda number, _: os.kill(child, number))
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    # torchrun ends the other ranks with SIGTERM.
    if status < 0 and status != -signal.SIGTERM:
        post(folder / f"killed.{rank}", {"rank": rank, "signal": -status})
    os._exit(1)


def require_all_reduce(folder: Path) -> None:
    """In a process of its own, so that the model finds CUDA unstarted, NCCL's settings unread and no process group."""
    ran = subprocess.run([sys.executable, entry.__file__, "ranks", str(folder)], stdout=subprocess.PIPE, check=False)
    if ran.returncode:
        output = ran.stdout.decode(errors="replace").strip()
        outcome = f"hung for {ALL_REDUCE_S} s" if ran.returncode == -signal.SIGALRM else f"failed ({output[-500:]})"
        raise ModelError(
            f"A trial all_reduce between its GPUs {outcome}. Set NCCL_P2P_DISABLE=1 in the environment, which many "
            "PCIe nodes need. If that does not help, NCCL_DEBUG=INFO shows the cause in the log."
        )


def main(folder: Path) -> None:
    die_with_parent()
    rank, count = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    try:
        import torch
        import torch.distributed as distributed

        on_gpus = torch.cuda.device_count() >= count
        if on_gpus:
            torch.cuda.set_device(rank)
        ones = torch.ones(2**20, device="cuda" if on_gpus else "cpu")
        # Not torchrun's store, in which keys left behind would confuse the model's own group.
        store = distributed.FileStore(str(folder / "trial.store"), count)
        store.set(f"ready {rank}", "")
        store.wait([f"ready {other}" for other in range(count)])
        # Only now, since a slow disk may have held another rank up. No handler is set, so it ends a call into C too.
        signal.alarm(ALL_REDUCE_S)
        distributed.init_process_group("nccl" if on_gpus else "gloo", store=store, rank=rank, world_size=count)
        distributed.all_reduce(ones)
        if not bool((ones == count).all()):
            raise ModelError("the sum is wrong")
        distributed.destroy_process_group()
    except Exception as error:
        print(describe(error), flush=True)
        os._exit(1)
    os._exit(0)
