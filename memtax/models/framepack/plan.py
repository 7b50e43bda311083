"""FramePack's sections, the words that stand in for poses, and the memory and time that it needs."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from memtax.core.camera import Poses, hold_last
from memtax.core.protocol import Request
from memtax.models.needs import OFFLOADED, RESIDENT, TEXT_ON_HOST, Needs, Options, Placement
from memtax.models.upstream import window_starts

SECTION = 36
"""Section k adds frames 36k+1 to 36k+36."""
LEAST_DEGREES = 2.0
LEAST_METRES = 0.1
"""Less motion than this gets no words."""

# For each axis, the words for its positive and its negative direction.
TURNS = (("turns right", "turns left"), ("tilts up", "tilts down"))
MOVES = (("moves right", "moves left"), ("moves down", "moves up"), ("moves forward", "moves backward"))

_WITHOUT_LLAMA_GIB = 30.3
_LLAMA_GIB = 13.0
"""Without its embeddings, which stay on the GPU."""
_STEP_S, _SECTION_S = 1.65, 9.1
_HOST_GIB = 39.5
"""All five networks are loaded on the host first."""
_UNTILED_FROM_GIB = 60.0
"""Upstream's demo decodes without tiles only where this much is free."""


def section_prompts(request: Request, camera_phrase: bool) -> list[str]:
    """One prompt for each section of the rollout. The phrase comes first, where truncation cannot reach it."""
    starts = window_starts(request.num_frames, SECTION)
    if not camera_phrase:
        return [request.prompt] * len(starts)
    phrases = (describe(hold_last(request.camera_to_world[start:], SECTION + 1)) for start in starts)
    return [f"{phrase} {request.prompt}".strip() for phrase in phrases]


def describe(poses: Poses) -> str:
    """A sentence on the camera's motion, in two clauses where the motion changes on the way."""
    so_far = np.cumsum(_steps(poses), axis=0)
    whole = so_far[-1]
    # A turn and its way back add up to nothing, so look for the point that leaves the most motion on its two sides.
    lengths = np.linalg.norm(so_far, axis=1) + np.linalg.norm(whole - so_far, axis=1)
    before = so_far[lengths.argmax()]
    legs = (before, whole - before) if lengths.max() > np.linalg.norm(whole) + 1 else (whole,)
    clauses = dict.fromkeys(words for leg in legs if (words := _words(leg)))
    return f"The camera {', then '.join(clauses) or 'holds still'}."


def _steps(poses: Poses) -> NDArray[np.float64]:
    """Yaw, pitch, x, y and z from each pose to the next, in its own axes and in units of the least motion."""
    steps = np.linalg.inv(poses[:-1]) @ poses[1:]
    x, y, z = steps[:, :3, 2].T
    degrees = np.degrees([np.arctan2(x, z), np.arctan2(-y, np.hypot(x, z))]).T
    return np.hstack([degrees / LEAST_DEGREES, steps[:, :3, 3] / LEAST_METRES])


def _words(motion: NDArray[np.float64]) -> str:
    """The largest turn and the largest move."""
    words = []
    for amounts, names in ((motion[:2], TURNS), (motion[2:], MOVES)):
        axis = int(np.abs(amounts).argmax())
        if abs(amounts[axis]) >= 1:
            words.append(names[axis][int(amounts[axis] < 0)])
    return " and ".join(words)


def placements(options: Options, gpus: int, frames: int) -> list[Placement]:
    resident = Placement(RESIDENT, _WITHOUT_LLAMA_GIB + _LLAMA_GIB, _HOST_GIB)
    offloaded = Placement(OFFLOADED, 5.5, _HOST_GIB, "upstream's")
    if options["offload_below_gb"] is not None:
        return [replace(resident, from_gib=options["offload_below_gb"]), offloaded]
    if not options["vae_tiling"]:
        return [replace(resident, from_gib=_UNTILED_FROM_GIB), offloaded]
    return [resident, Placement(TEXT_ON_HOST, _WITHOUT_LLAMA_GIB, _HOST_GIB, "measured"), offloaded]


def seconds(options: Options, frames: int) -> float:
    return len(window_starts(frames, SECTION)) * (options["steps"] * _STEP_S + _SECTION_S)


NEEDS = Needs(placements, seconds, timed_on="an H200", savings=({"offload_below_gb": 60},))
