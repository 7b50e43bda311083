"""Signs that the synthetic split's units or axes are misread."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import permutations, product

import numpy as np

from memtax.core.camera import Poses
from memtax.datasets.memobench.cameras import PoseSettings
from memtax.datasets.poses import step_lengths

MIN_WALK_M = 0.5
"""The synthetic clips follow a walker. If the usual one covers less than this, the unit is too small."""
GOOD_HEADING, HEADING_GAIN = 0.8, 0.2
"""The share of the distance that the camera covers along its view, and how much of it other axes must add."""


def convention_faults(tracks: list[Poses], settings: PoseSettings) -> Iterator[str]:
    """One clip may do anything, so all are pooled."""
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
