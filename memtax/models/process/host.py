"""The model process: load one adapter, then answer one request on each connection.

Any failure ends the process, since a model that has raised may hold half of a sample's state.
"""

from __future__ import annotations

import os
import platform
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, Listener
from pathlib import Path
from typing import Any

import numpy as np

from memtax.core.errors import ModelError
from memtax.core.protocol import Frame, Request
from memtax.models.process.loading import constructor, describe
from memtax.models.process.wire import Launch, die_with_parent, post, receive_request, send, socket_of
from memtax.models.upstream import seed_everything


def main(folder: Path) -> None:
    die_with_parent()
    launch = Launch.read(folder)
    rank = int(os.environ["RANK"]) if launch.ranks else 0
    try:
        started = time.perf_counter()
        model = constructor(launch)()
        loaded = {"load_s": time.perf_counter() - started, "environment": _environment(model)}
        listener = Listener(socket_of(folder, rank), "AF_UNIX")
        post(folder / f"ready.{rank}", loaded)
        while True:
            connection: Any = listener.accept()
            _answer(model, receive_request(connection), connection, sends_frames=rank == 0)
            connection.close()
    except BaseException as error:
        # The log may be on the disk that has just filled.
        with suppress(OSError):
            traceback.print_exc()
            sys.stdout.flush()
        post(folder / f"error.{rank}", {"error": describe(error)})
    finally:
        # A normal exit would wait for the model's threads and for other ranks.
        os._exit(1)


def _answer(model: Any, request: Request, connection: Connection, *, sends_frames: bool) -> None:
    seed_everything(request.seed)
    for gpu in _gpus():
        sys.modules["torch"].cuda.reset_peak_memory_stats(gpu)
    expected, started = request.num_frames, time.perf_counter()
    pieces = model.rollout(request)
    if sends_frames:
        for piece in _checked(pieces, expected):
            paused = time.perf_counter()
            send(connection, {}, piece)
            started += time.perf_counter() - paused
    else:
        for _ in pieces or ():
            pass
    peaks = [sys.modules["torch"].cuda.max_memory_allocated(gpu) for gpu in _gpus()]
    send(connection, {"generate_s": time.perf_counter() - started, "peak_gpu_bytes": max(peaks, default=None)})


def _checked(pieces: Any, expected: int) -> Iterator[Frame]:
    """The pieces, as long as they are the frames that were asked for."""
    if pieces is None or hasattr(pieces, "shape"):
        raise ModelError(f"rollout() returned {type(pieces).__name__}. Expected a generator: use `yield frames`.")
    count, size = 0, None
    for piece in pieces:
        if not isinstance(piece, np.ndarray):
            raise ModelError(f"rollout() yielded a {type(piece).__name__}. Expected a NumPy array of dtype uint8.")
        if piece.dtype != np.uint8:
            raise ModelError(f"rollout() yielded dtype {piece.dtype}. Expected uint8, from 0 to 255.")
        if piece.ndim != 4 or piece.shape[3] != 3 or 0 in piece.shape[1:]:
            raise ModelError(f"rollout() yielded shape {piece.shape}. Expected (n, height, width, 3).")
        size = size or piece.shape[1:]
        if piece.shape[1:] != size:
            raise ModelError(f"rollout() yielded frames of shape {piece.shape[1:]}. Expected {size}, like the first.")
        count += len(piece)
        if count > expected:
            raise ModelError(f"rollout() yielded {count} frames so far. Expected {expected} in all: trim the tail.")
        if len(piece):
            yield piece
    if count < expected:
        raise ModelError(f"rollout() yielded {count} frames. Expected {expected}, one for each pose.")


def _gpus() -> range:
    """The GPUs that the model's torch has started. Asking torch about any other would start CUDA."""
    torch = sys.modules.get("torch")
    return range(torch.cuda.device_count() if torch and torch.cuda.is_initialized() else 0)


def _environment(model: Any) -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in ("numpy", "torch", "diffusers", "transformers"):
        if version := getattr(sys.modules.get(name), "__version__", None):
            found[name] = str(version)
    if _gpus():
        found["gpu"] = sys.modules["torch"].cuda.get_device_name()
    own = getattr(model, "environment", None)
    return found | ({str(key): str(value) for key, value in own.items()} if isinstance(own, dict) else {})
