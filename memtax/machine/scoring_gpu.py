"""A GPU for scoring: one that no other run is using and that has room, or none."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from memtax.core.errors import MemtaxError
from memtax.core.files import Lock
from memtax.machine.devices import allotted_gpus, gpu_memory
from memtax.machine.gpu_lock import GpuLock

_MOST_WORKERS = 8
"""On one GPU. Eight were no faster than one process with all the cores, so more would only take memory."""

_given_up: set[str] = set()
"""The devices that have failed outside any run."""
_had_room: dict[str, float] = {}
"""The most GiB that each GPU has had room for. nvidia-smi can take as long as a pass, so it is not asked again."""
_placed: set[tuple[Path, int]] = set()
"""A GPU's folder in a run and the worker, for each place that this process holds."""


@contextmanager
def scoring_gpu(need_gib: float, session: Path | None = None, worker: int = 0) -> Iterator[str | None]:
    """Yield a torch device that no other run takes until the block ends, or None. This never waits for a GPU.

    The workers of the run whose folder is `session` spread over the free GPUs, and share each up to its places.
    """
    devices = list(_torch_devices().items())
    for offset in range(len(devices)):
        device, gpu = devices[(worker + offset) % len(devices)]
        if _is_given_up(device, session):
            continue
        with ExitStack() as held:
            if session:
                folder = session / device
                usable = _take_for_run(gpu, folder, held) and _take_place(gpu, need_gib, folder, worker)
            else:
                usable = _take(gpu, held) and _has_room(gpu, need_gib)
            if usable:
                yield device
                return
    yield None


def give_up(device: str, session: Path | None = None) -> bool:
    """Never offer this device again in this run. True for the first caller only, who tells the user."""
    if session is None:
        first = device not in _given_up
        _given_up.add(device)
        return first
    try:
        (session / f"{device}.given-up").touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def _is_given_up(device: str, session: Path | None) -> bool:
    return (session / f"{device}.given-up").exists() if session else device in _given_up


def _torch_devices() -> dict[str, str]:
    """The allotted entry behind each of torch's devices."""
    gpus = allotted_gpus()
    if not gpus:
        return {}
    import torch

    count = min(torch.cuda.device_count(), len(gpus)) if torch.cuda.is_available() else 0
    devices = {}
    for index in range(count):
        devices[f"cuda:{index}"] = gpus[index]
        if "CUDA_VISIBLE_DEVICES" not in os.environ:
            # CUDA then puts the fastest GPU first, and nvidia-smi goes by the bus.
            uuid = str(torch.cuda.get_device_properties(index).uuid)
            devices[f"cuda:{index}"] = next((gpu for gpu in gpus if gpu.endswith(uuid)), gpus[index])
    return devices


def _has_room(gpu: str, need_gib: float) -> bool:
    """A GPU whose memory cannot be told is worth a try."""
    if need_gib > _had_room.get(gpu, 0):
        memory = gpu_memory(gpu)
        if memory and memory[1] < need_gib:
            return False
        _had_room[gpu] = need_gib
    return True


def _take_place(gpu: str, need_gib: float, folder: Path, worker: int) -> bool:
    """A place is one worker's share of the GPU's memory, held as a locked file.

    A worker keeps it until its process ends, because CUDA keeps memory for as long.
    """
    if (folder, worker) in _placed:
        return True
    with Lock(folder / "counting"):
        # Counted before any worker has a place, so that the free memory does not depend on what they have taken yet.
        if not any(folder.glob("place-*")):
            for number in range(_count_places(gpu, need_gib)):
                (folder / f"place-{number}").touch()
    for place in folder.glob("place-*"):
        if Lock(place).acquire(wait=False):
            _placed.add((folder, worker))
            return True
    return False


def _count_places(gpu: str, need_gib: float) -> int:
    """A GPU whose memory cannot be told is worth a try by one worker."""
    memory = gpu_memory(gpu)
    if memory is None:
        return 1
    _, free_gib = memory
    return min(int(free_gib // need_gib), _MOST_WORKERS)


def _take(gpu: str, held: ExitStack) -> bool:
    lock = GpuLock([gpu])
    held.callback(lock.release)
    return lock.take()


def _take_for_run(gpu: str, folder: Path, held: ExitStack) -> bool:
    """The first worker takes the GPU for its run, and keeps it until the last of those that join it has left.

    That worker holds `keeper`. Every worker on the GPU holds `users` shared, so whoever gets it alone knows that all
    have left. `turn` lets one worker at a time decide whether it is the first.
    """
    lock, keeper, user = GpuLock([gpu]), Lock(folder / "keeper"), Lock(folder / "users")

    def release_when_unused() -> None:
        everyone = Lock(user.path)
        with suppress(MemtaxError):
            everyone.acquire()
        lock.release()
        keeper.release()
        everyone.release()

    user.acquire(shared=True)
    held.callback(user.release)
    with Lock(folder / "turn"):
        if not keeper.acquire(wait=False):
            return not lock.wanted()
        if not lock.take():
            lock.release()
            keeper.release()
            return False
    threading.Thread(target=release_when_unused, daemon=True).start()
    return True
