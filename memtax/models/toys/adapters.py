"""Three methods with no weights, which run on the CPU: `freeze`, `forget` and `recall`.

`forget` and `recall` are one generator with two memories. It warps the frames that it remembers to each pose and
fills the rest with scenery that it invents anew in every chunk, so only memory can bring a view back.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from memtax.core.protocol import CHUNK, Frame, Request
from memtax.models.description import Description, Labels
from memtax.models.options import Count, check_options
from memtax.models.toys.scenery import Scenery
from memtax.models.toys.warp import Colours, Floats, Texture, shrink, to_frame, transform

_MAX_SIDE = 384
_KEEP_EVERY = CHUNK // 3  # Divides a chunk, so the last frame is kept before the scenery changes.
_DEPTH = 16.0  # Metres to the scene. One frame cannot tell, so everything is taken to lie on a sphere round the start.


class Freeze:
    """Repeats the first frame. It wins closure without ever turning, which is what the camera check is for."""

    description = Description(Labels("none", "none", honours_fov=False, licence="MIT"), gpus=0)

    def __init__(self, device: str, max_side: Count = _MAX_SIDE) -> None:
        check_options(Freeze, locals())
        self._max_side = max_side

    def rollout(self, request: Request) -> Iterator[Frame]:
        frame = shrink(request.first_frame, self._max_side)
        for chunk in request.chunks():
            yield np.repeat(frame[None], chunk.stop - chunk.start, axis=0)


class Forget:
    """Remembers only the latest `context` of the frames that it keeps."""

    description = Description(Labels("recent frames", "poses", honours_fov=True, licence="MIT"), gpus=0)

    def __init__(self, device: str, max_side: Count = _MAX_SIDE, context: Count = 2) -> None:
        check_options(Forget, locals())
        self._max_side, self._context = max_side, context

    def rollout(self, request: Request) -> Iterator[Frame]:
        return _generate(request, self._max_side, self._context)


class Recall:
    """Remembers every frame that it keeps, and takes each pixel from the earliest one that saw it."""

    description = Description(Labels("retrieved frames", "poses", honours_fov=True, licence="MIT"), gpus=0)

    def __init__(self, device: str, max_side: Count = _MAX_SIDE) -> None:
        check_options(Recall, locals())
        self._max_side = max_side

    def rollout(self, request: Request) -> Iterator[Frame]:
        return _generate(request, self._max_side, None)


@dataclass(frozen=True)
class _View:
    """A remembered frame and the camera that saw it."""

    texture: Texture
    pose: NDArray[np.float64]


def _generate(request: Request, max_side: int, context: int | None) -> Iterator[Frame]:
    first = shrink(request.first_frame, max_side)
    height, width = first.shape[:2]
    intrinsics = request.intrinsics(width, height)
    rays = _pixel_rays(intrinsics, width, height)
    poses = request.camera_to_world
    # A long walk gets a larger sphere, so that the camera stays well inside it.
    radius = max(_DEPTH, 2 * float(np.linalg.norm(poses[:, :3, 3], axis=1).max()))
    memory = deque([_View(Texture(first), poses[0])], maxlen=context)
    for chunk in request.chunks():
        scenery = Scenery(first, np.random.default_rng([request.seed, chunk.start]))
        frames = np.empty((chunk.stop - chunk.start, height, width, 3), np.uint8)
        for index, pose in enumerate(poses[chunk]):
            colours = _paint(_on_sphere(rays, pose, radius), memory, intrinsics, scenery)
            frames[index] = to_frame(colours, width, height)
            if (index + 1) % _KEEP_EVERY == 0:
                memory.append(_View(Texture(frames[index]), pose))
        yield frames


def _pixel_rays(intrinsics: NDArray[np.float64], width: int, height: int) -> Floats:
    """Unit vectors through the pixel centres, shaped (3, height × width)."""
    rows, columns = np.indices((height, width), dtype=np.float32).reshape(2, -1) + 0.5
    rays = transform(np.linalg.inv(intrinsics).astype(np.float64), np.stack([columns, rows, np.ones_like(rows)]))
    return rays / np.linalg.norm(rays, axis=0)


def _on_sphere(rays: Floats, pose: NDArray[np.float64], radius: float) -> Floats:
    """The world points at which a camera's rays meet the sphere."""
    directions = transform(pose[:3, :3], rays)
    origin = pose[:3, 3:].astype(np.float32)
    along = (directions * origin).sum(axis=0)
    directions *= np.sqrt(along * along + (radius**2 - float((origin**2).sum()))) - along
    directions += origin
    return directions


def _paint(points: Floats, memory: deque[_View], intrinsics: NDArray[np.float64], scenery: Scenery) -> Colours:
    """Each point's colour in the earliest view that holds it, or else in the scenery."""
    colours = np.empty(points.shape[1], np.uint64)
    unpainted = np.arange(len(colours))
    for view in memory:
        to_pixels = intrinsics @ view.pose[:3, :3].T
        x, y, depth = transform(to_pixels, points - view.pose[:3, 3:].astype(np.float32))
        seen = (x > 0) & (x < depth * view.texture.width) & (y > 0) & (y < depth * view.texture.height)
        if not seen.any():
            continue
        depth = depth[seen]
        colours[unpainted[seen]] = view.texture.sample(x[seen] / depth, y[seen] / depth)
        unpainted, points = unpainted[~seen], points.compress(~seen, axis=1)
    colours[unpainted] = scenery.sample(points)
    return colours
