"""Finding a download's faults before a run does."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import permutations, product
from typing import TypeVar

import numpy as np

from memtax.core.camera import Poses
from memtax.core.errors import InputError, some
from memtax.core.progress import Update
from memtax.core.protocol import CHUNK
from memtax.datasets.memobench.cameras import PoseSettings, read_poses
from memtax.datasets.memobench.suite import MemoBenchSample
from memtax.datasets.poses import step_lengths
from memtax.datasets.sample import Listing, Sample
from memtax.media.read import count_frames, first_frame

MIN_WALK_M = 0.5
"""The synthetic clips follow a walker. If the usual one covers less than this, the unit is too small."""
GOOD_HEADING, HEADING_GAIN = 0.8, 0.2
"""The share of the distance that the camera covers along its view, and how much of it other axes must add."""

T = TypeVar("T")


def data_faults(listing: Listing, *, generating: bool, progress: Update | None = None) -> list[str]:
    """Each fault with its fix. Faults that differ only in their file and their numbers are given once.

    Without `generating`, only what scoring needs is checked. Frames are counted and the first is decoded, so damage
    to a later one shows only when it is scored.
    """
    groups = defaultdict[str, dict[str, str]](dict)
    for done, sample in enumerate(listing.samples, 1):
        for message in _sample_faults(sample, generating):
            groups[_kind(message, sample)].setdefault(sample.id, message)
        if progress:
            progress(done, len(listing.samples))
    faults = []
    for messages in groups.values():
        affected = f"{len(messages)} samples: " if len(messages) > 1 else ""
        faults.append(f"{next(iter(messages.values()))} ({affected}{some(messages)})")
    return faults + (list(_convention_faults(listing)) if generating else [])


def _kind(message: str, sample: Sample) -> str:
    cause = message.partition(": ")[2] or message
    for name in filter(None, (sample.id, sample.scene)):
        cause = cause.replace(name, "")
    return re.sub(r"-?[0-9]+(\.\w+)?(, | and | more)*", "", cause)


def _sample_faults(sample: Sample, generating: bool) -> list[str]:
    faults = []

    def attempt(step: Callable[[], T]) -> T | None:
        try:
            return step()
        except InputError as error:
            faults.append(str(error))
            return None

    frames = None if sample.task.closure else attempt(lambda: _truth_length(sample))
    bounds = attempt(sample.phase_bounds)
    if generating:
        attempt(sample.prompt)
        attempt(sample.lens)
        attempt(lambda: first_frame(sample.first_frame()))
        attempt(sample.trajectory)
    if not (frames and isinstance(sample, MemoBenchSample)):
        return faults
    if bounds and bounds[1] >= frames:
        faults.append(
            f"{sample.sheet}: the subject re-enters at frame {bounds[1]}, but the clip's last is {frames - 1}. "
            "Download the whole clip, or mend its row."
        )
    # Scoring needs no poses, but their number is the only sign of ground truth that stops early.
    with suppress(InputError):
        path = sample.camera_file("poses")
        rows = len(read_poses(path))
        # MemoBench has also shipped poses that were resampled for 81-frame models.
        if abs(rows - frames) > 1 and rows != CHUNK:
            faults.append(
                f"{path}: has {rows} poses for {frames} frames. They are spread over the whole clip, which is "
                "wrong if the poses or the frames were cut short: download the clip again."
            )
    return faults


def _truth_length(sample: Sample) -> int:
    truth = sample.ground_truth()
    first_frame(truth)
    return count_frames(truth)


def _convention_faults(listing: Listing) -> Iterator[str]:
    """Signs that the synthetic split's units or axes are misread. One clip may do anything, so all are pooled."""
    clips = [sample for sample in listing.samples if isinstance(sample, MemoBenchSample) and sample.mode == "synthetic"]
    tracks = []
    for clip in clips:
        # A broken file has its own fault already.
        with suppress(InputError):
            tracks.append(read_poses(clip.camera_file("poses")))
    if not tracks:
        return
    settings = clips[0].settings
    walk = float(np.median([step_lengths(settings.apply(track)).sum() for track in tracks]))
    if settings.units == "cm" and 0 < walk < MIN_WALK_M:
        yield (
            f"In the usual synthetic clip the camera travels only {walk:.2g} m. "
            'If the positions are metres, set memobench_units = "m" under [data].'
        )
    if walk > 0 and (axes := _better_axes(tracks, settings)):
        yield (
            f'With memobench_axes = "{settings.axes}" the synthetic cameras do not travel the way they look, '
            f'and with "{axes}" they do. If they walk forward, set memobench_axes = "{axes}" under [data].'
        )
    turns = np.concatenate([track[:-1, :3, :3].transpose(0, 2, 1) @ track[1:, :3, :3] for track in tracks])
    yaw, roll = np.abs(turns[:, 0, 2] - turns[:, 2, 0]).sum(), np.abs(turns[:, 1, 0] - turns[:, 0, 1]).sum()
    if roll > max(yaw, 0.1 * len(tracks)):
        yield (
            "The synthetic cameras roll more than they turn, so their rotations do not seem to be in OpenCV axes "
            "(x right, y down, z forward). No setting mends that: convert the pose files before generating."
        )


def _better_axes(tracks: list[Poses], settings: PoseSettings) -> str | None:
    """Axes under which the cameras walk forward, if they do not under the current ones."""
    steps = np.concatenate([np.diff(track[:, :3, 3], axis=0) for track in tracks])
    views = np.concatenate([track[:-1, :3, 2] for track in tracks])
    overlap = views.T @ steps / np.linalg.norm(steps, axis=1).sum()

    def heading(axes: str) -> float:
        return float((overlap * PoseSettings(axes=axes).matrix()).sum())

    options = [
        ",".join(sign + axis for sign, axis in zip(signs, order, strict=True))
        for order in permutations("xyz")
        for signs in product(("", "-"), repeat=3)
    ]
    # A level walk says nothing of the vertical sign. Rounding lets the plainest of such ties win.
    best = max(options, key=lambda axes: round(heading(axes), 2))
    return best if heading(best) > max(GOOD_HEADING, heading(settings.axes) + HEADING_GAIN) else None
