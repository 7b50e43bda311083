"""The model process: load one adapter, then answer one request on each connection.

Any failure ends the process, since a model that has raised may hold half of a sample's state.
"""

from __future__ import annotations

import os
import sys
import time
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection, Listener
from pathlib import Path
from typing import Any

from memtax.core.protocol import Request
from memtax.models.process import ranks, tracer
from memtax.models.process.frames import checked
from memtax.models.process.loading import constructor, describe
from memtax.models.process.wire import Launch, die_with_parent, post, receive_request, send, socket_of
from memtax.models.upstream import seed_everything


def main(folder: Path) -> None:
    die_with_parent()
    launch = Launch.read(folder)
    rank = int(os.environ["RANK"]) if launch.ranks else 0
    if launch.ranks:
        ranks.fork_with_reporter(folder, rank)
    try:
        # `python` may be a wrapper that drops PYTHONPATH.
        tracer.start(str(folder))
        started = time.perf_counter()
        build = constructor(launch)
        if launch.ranks > 1:
            paused = time.perf_counter()
            ranks.require_all_reduce(folder)
            started += time.perf_counter() - paused
        model = build()
        load_s = time.perf_counter() - started
        tracer.end_step()
        listener = Listener(socket_of(folder, rank), "AF_UNIX")
        post(folder / f"ready.{rank}", {"load_s": load_s})
        while True:
            connection: Any = listener.accept()
            _answer(model, launch, receive_request(connection), connection, sends_frames=rank == 0)
            connection.close()
    except BaseException as error:
        # The log may be on the disk that has just filled.
        with suppress(OSError):
            traceback.print_exc()
            sys.stdout.flush()
        post(folder / f"error.{rank}", {"error": describe(error), "type": type(error).__name__})
    finally:
        # A normal exit would wait for the model's threads and for other ranks.
        os._exit(1)


def _answer(model: Any, launch: Launch, request: Request, connection: Connection, *, sends_frames: bool) -> None:
    """Each message has all that has been measured so far, so that a run that ends on the last frame lacks nothing."""
    seed_everything(request.seed)
    for gpu in _gpus():
        sys.modules["torch"].cuda.reset_peak_memory_stats(gpu)
    started = time.perf_counter()
    pieces = model.rollout(request)
    frames = checked(pieces, request.num_frames, output_range=launch.output_range, trim_tail=launch.trim_tail)

    def measured() -> dict[str, Any]:
        return {
            "generate_s": time.perf_counter() - started,
            "peak_gpu_bytes": max((sys.modules["torch"].cuda.max_memory_allocated(gpu) for gpu in _gpus()), default=0),
            "trimmed": frames.trimmed,
            "environment": _environment(model),
        }

    if sends_frames:
        for run in frames:
            paused = time.perf_counter()
            send(connection, measured(), run)
            started += time.perf_counter() - paused  # Sending is not the model's time.
    elif pieces is not None:
        # The other ranks must do their part of the rollout too.
        for _ in pieces:
            pass
    tracer.end_step()
    send(connection, measured())


def _gpus() -> range:
    """The GPUs that the model's torch has started. Asking torch about any other would start CUDA."""
    torch = sys.modules.get("torch")
    return range(torch.cuda.device_count() if torch and torch.cuda.is_initialized() else 0)


def _environment(model: Any) -> dict[str, str]:
    environment = tracer.versions()
    if _gpus():
        environment["gpu"] = sys.modules["torch"].cuda.get_device_name()
    own = getattr(model, "environment", None)
    if isinstance(own, dict):
        environment |= {str(key): str(value) for key, value in own.items()}
    return environment
