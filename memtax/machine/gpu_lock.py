"""Taking turns on a GPU with the other runs of this machine.

A lock is a name among Linux's abstract sockets. Those need no folder and no permission, so they are the same for every
user and TMPDIR, and the kernel frees one when its holder dies. Each GPU has two: one for the run that uses it, and one
for the run that is next. Nobody gets the first without the second, so no run takes a GPU back past one that waits.
"""

from __future__ import annotations

import errno
import os
import socket
import struct
from collections.abc import Iterable
from contextlib import suppress

import psutil

from memtax.machine.devices import gpu_identity

# What Slurm sets in a job that has `--gres=shard` or `--gres=mps`.
_SHARE_VARIABLES = ("SLURM_SHARDS_ON_NODE", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE")


class GpuLock:
    """One try at the GPUs of a slot. It leaves out those without a UUID: two Slurm jobs may each have a GPU 0."""

    def __init__(self, gpus: Iterable[str]) -> None:
        # Every run queues in the same order, so no two wait for each other.
        self._uuids = sorted({uuid for uuid in map(gpu_identity, gpus) if uuid.startswith(("GPU-", "MIG-"))})
        self._in_queue: list[socket.socket] = []
        self._held: list[socket.socket] = []

    def take(self) -> bool:
        """Take all of them. Otherwise take none, and stay in their queues until `release`."""
        if not _bind_rest(self._in_queue, [_name(uuid, "next") for uuid in self._uuids]):
            return False
        taken = _bind_rest(self._held, [_name(uuid, "used") for uuid in self._uuids])
        _close(self._in_queue if taken else self._held)
        return taken

    def descriptors(self) -> list[int]:
        """A process that inherits these holds the GPUs too."""
        return [lock.fileno() for lock in self._held]

    def release(self) -> None:
        _close(self._in_queue)
        _close(self._held)

    def wanted(self) -> bool:
        """Whether a run is waiting for any of them."""
        for uuid in self._uuids:
            with _socket() as probe:
                if probe.connect_ex(_name(uuid, "next")) != errno.ECONNREFUSED:
                    return True
        return False

    def holder(self) -> str | None:
        """The user and the process that took one of them, where that can be told."""
        for uuid in self._uuids:
            with _socket() as probe, suppress(OSError, psutil.Error):
                probe.connect(_name(uuid, "used"))
                pid, _, _ = struct.unpack("3i", probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
                return f"process {pid} of {psutil.Process(pid).username()}"
        return None


def _name(uuid: str, role: str) -> str:
    name = f"\0memtax/{role}/{uuid[:80]}"
    # Slurm has decided that the jobs with a share of a GPU use it at once. Runs within one such job still take turns.
    has_share = any(os.environ.get(variable, "0") != "0" for variable in _SHARE_VARIABLES)
    job = os.environ.get("SLURM_JOB_ID")
    return f"{name}/{job[:12]}" if job and has_share else name


def _socket() -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    connection.setblocking(False)
    return connection


def _bind_rest(locks: list[socket.socket], names: list[str]) -> bool:
    """Add to `locks` the names that it does not hold yet, in order. False at the first that is taken."""
    for name in names[len(locks) :]:
        lock = _socket()
        try:
            lock.bind(name)
        except OSError as error:
            lock.close()
            if error.errno == errno.EADDRINUSE:
                return False
            raise
        # Nothing is ever accepted. Listening only lets others see that the name is taken, and by whom.
        lock.listen()
        locks.append(lock)
    return True


def _close(locks: list[socket.socket]) -> None:
    while locks:
        locks.pop().close()
