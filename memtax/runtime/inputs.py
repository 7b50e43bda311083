"""A request as files, for a program that knows nothing of memtax."""

from __future__ import annotations

import io
from collections.abc import Callable

import numpy as np
from PIL import Image

from memtax.core.protocol import Request
from memtax.media.folders import INPUT_IMAGE

_ROWS_A_SECOND = 30


def _png(request: Request) -> bytes:
    Image.fromarray(request.first_frame).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def _npy(array: np.ndarray) -> bytes:
    np.save(content := io.BytesIO(), array)
    return content.getvalue()


def _realestate10k(request: Request) -> bytes:
    """The first line, where the dataset has a video's address, is skipped by its readers."""
    lens, lines = request.intrinsics(1, 1)[[0, 1, 0, 1], [0, 1, 2, 2]], [request.sample]
    for frame, view in enumerate(np.linalg.inv(request.camera_to_world)):
        numbers = (f"{value:z.9f}" for value in (*lens, 0, 0, *view[:3].ravel()))
        lines.append(" ".join([str(round(frame * 1e6 / _ROWS_A_SECOND)), *numbers]))
    return "".join(f"{line}\n" for line in lines).encode()


INPUTS: dict[str, tuple[str, Callable[[Request], bytes]]] = {
    "image": (INPUT_IMAGE, _png),
    "prompt_file": ("prompt.txt", lambda request: request.prompt.encode(errors="replace")),
    "poses": ("poses.npy", lambda request: _npy(request.camera_to_world)),
    "world_to_camera": ("poses_w2c.npy", lambda request: _npy(np.linalg.inv(request.camera_to_world))),
    "realestate10k": ("poses_re10k.txt", _realestate10k),
    "intrinsics": ("intrinsics.npy", lambda request: _npy(request.intrinsics(*request.first_frame.shape[1::-1]))),
}
"""By placeholder, each file's name and content."""
