"""A request as files, for a program that knows nothing of memtax."""

from __future__ import annotations

import io
import json
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from memtax.core.camera import Poses
from memtax.core.protocol import FPS, Request
from memtax.media.folders import INPUT_IMAGE
from memtax.media.write import write_video
from memtax.models.upstream import focal_and_centre

_ROWS_A_SECOND = 30


def _png(request: Request) -> bytes:
    content = io.BytesIO()
    Image.fromarray(request.first_frame).save(content, "PNG")
    return content.getvalue()


def _npy(array: np.ndarray) -> bytes:
    content = io.BytesIO()
    np.save(content, array)
    return content.getvalue()


def _poses(request: Request) -> Poses:
    return request.camera_to_world[:: request.pose_every]


def _intrinsics(request: Request) -> np.ndarray:
    height, width = request.first_frame.shape[:2]
    return request.intrinsics(width, height)


def _realestate10k(request: Request) -> bytes:
    """The first line, where the dataset has a video's address, is skipped by its readers."""
    lens, lines = focal_and_centre(request, 1, 1), [request.sample]
    for row, view in enumerate(np.linalg.inv(_poses(request))):
        numbers = (f"{value:z.9f}" for value in (*lens, 0, 0, *view[:3].ravel()))
        microseconds = round(row * request.pose_every * 1e6 / _ROWS_A_SECOND)
        lines.append(" ".join([str(microseconds), *numbers]))
    return "".join(f"{line}\n" for line in lines).encode()


def _poses_json(request: Request) -> bytes:
    matrix = _intrinsics(request).tolist()
    numbered = {index: {"extrinsic": pose.tolist(), "K": matrix} for index, pose in enumerate(_poses(request))}
    return json.dumps(numbered).encode()


def _keys(request: Request) -> bytes | None:
    return None if request.keys is None else json.dumps(request.keys).encode()


def _context(request: Request) -> bytes | None:
    if request.context_frames is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        video = Path(folder, "context.mp4")
        write_video(video, [request.context_frames], fps=FPS, lossless=True)
        return video.read_bytes()


def _context_poses(request: Request) -> bytes | None:
    """Counted back from the last, which is the pose of the first frame."""
    if request.context_poses is None:
        return None
    return _npy(request.context_poses[:: -request.pose_every][::-1])


INPUTS: dict[str, tuple[str, Callable[[Request], bytes | None]]] = {
    "image": (INPUT_IMAGE, _png),
    "prompt_file": ("prompt.txt", lambda request: request.prompt.encode(errors="replace")),
    "poses": ("poses.npy", lambda request: _npy(_poses(request))),
    "world_to_camera": ("poses_w2c.npy", lambda request: _npy(np.linalg.inv(_poses(request)))),
    "realestate10k": ("poses_re10k.txt", _realestate10k),
    "intrinsics": ("intrinsics.npy", lambda request: _npy(_intrinsics(request))),
    "poses_json": ("poses.json", _poses_json),
    "keys": ("keys.json", _keys),
    "context": ("context.mp4", _context),
    "context_poses": ("context_poses.npy", _context_poses),
}
"""By placeholder, each file's name and content. The content is None where the request has no such part."""


def facts_of(request: Request) -> dict[str, object]:
    """By placeholder, the parts of a request that need no file."""
    height, width = request.first_frame.shape[:2]
    return {
        "sample": request.sample,
        "task": request.task,
        "prompt": request.prompt,
        "seed": request.seed,
        "frames": request.num_frames,
        "width": width,
        "height": height,
        "hfov": request.lens.hfov,
        "vfov": request.lens.vfov,
    }
