"""What the harness and a model process say to each other. The two sides may differ in Python and NumPy."""

from __future__ import annotations

import ctypes
import json
import signal
from dataclasses import asdict, dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memtax.core.camera import Lens
from memtax.core.protocol import Request

_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Launch:
    """How to make a model. It waits in the model process's private folder."""

    adapter: str
    """`/path/file.py:Class` or `module:Class`."""
    search_path: list[str]
    repo: str | None
    options: dict[str, Any]
    gpus: int
    ranks: int
    """How many processes torchrun starts, or 0 for one plain process."""
    imports: list[str]
    output_range: tuple[float, float] | None = None
    trim_tail: bool = False

    def write(self, folder: Path) -> None:
        (folder / "launch.json").write_text(json.dumps(asdict(self)))

    @classmethod
    def read(cls, folder: Path) -> Launch:
        return cls(**json.loads((folder / "launch.json").read_text()))


def socket_of(folder: Path, rank: int) -> str:
    return str(folder / f"{rank}.sock")


def post(path: Path, message: dict[str, Any]) -> None:
    """Leave a message in a file that appears whole."""
    draft = path.with_name(f".{path.name}")
    draft.write_text(json.dumps(message))
    draft.replace(path)


def send(connection: Connection, message: dict[str, Any], array: NDArray[np.uint8] | None = None) -> None:
    connection.send_bytes(json.dumps({**message, "shape": None if array is None else array.shape}).encode())
    if array is not None:
        connection.send_bytes(np.ascontiguousarray(array).reshape(-1).data)


def receive(connection: Connection) -> tuple[dict[str, Any], NDArray[np.uint8] | None]:
    message = json.loads(connection.recv_bytes())
    shape = message.pop("shape")
    return message, None if shape is None else np.frombuffer(connection.recv_bytes(), np.uint8).reshape(shape)


def send_request(connection: Connection, request: Request) -> None:
    fields = {"prompt": request.prompt, "poses": request.camera_to_world.tolist(), "seed": request.seed}
    fields |= {"lens": asdict(request.lens), "sample": request.sample, "task": request.task}
    fields |= {"pose_every": request.pose_every, "keys": request.keys}
    send(connection, fields, request.first_frame)
    context_poses = None if request.context_poses is None else request.context_poses.tolist()
    send(connection, {"poses": context_poses}, request.context_frames)


def receive_request(connection: Connection) -> Request:
    message, frame = receive(connection)
    assert frame is not None
    context, context_frames = receive(connection)
    return Request(
        first_frame=frame.copy(),
        camera_to_world=np.array(message.pop("poses"), dtype=np.float64),
        lens=Lens(**message.pop("lens")),
        context_frames=None if context_frames is None else context_frames.copy(),
        context_poses=None if context["poses"] is None else np.array(context["poses"], dtype=np.float64),
        **message,
    )


def die_with_parent() -> None:
    """Have the kernel kill this process when its parent ends. It works while a model holds the GIL."""
    prctl = getattr(ctypes.CDLL(None), "prctl", None)
    if prctl:
        prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
