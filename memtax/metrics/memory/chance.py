"""What is found of a view while the camera is away from it: in an overlay, a repeating pattern, or by luck."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from memtax.metrics.memory.cells import Cells, Likeness, Mask, Picture, carried_out
from memtax.metrics.memory.steps import Steps

_NEARLY_THE_MOST = 0.9


def found_by_chance(view: Picture, controls: Collection[Picture]) -> Cells:
    """How surely each cell is found in any of the controls."""
    found = [view.found_in(control, alignment) for control in controls for alignment in view.alignments(control)]
    return np.max(found, axis=0)


def control_frames(
    absence: Steps, outside: Mask, kept: Collection[int], likeness: Likeness, *, on_a_lap: bool
) -> set[int]:
    """Those of the `kept` frames that stand for the time away.

    `absence` leads from the view to its return, and `outside` is what its flow carries out of the picture.
    """
    furthest = _furthest_frames(absence, outside)
    middle = _middle_half(absence, furthest)

    candidates = [frame for frame in kept if frame in middle]
    if not candidates:
        candidates = [min(kept, key=lambda frame: abs(frame - np.median(middle)))]
    controls = {sorted(candidates, key=likeness)[len(candidates) // 2]}

    if on_a_lap:
        # A picture that scrolls round and round shows the view at times when a lap cannot.
        # The last part of the absence is left out, since a lap that is a little fast ends there.
        away = [frame for frame in kept if furthest[0] <= frame <= middle[-1]]
        controls.update(sorted(away, key=likeness)[-2:])
    return controls


def _furthest_frames(absence: Steps, outside: Mask) -> NDArray[np.int_]:
    """The frames at which about the most of the view is out of the picture.

    Tracks drift, and may put the view far away when it is nearly back. So they are followed from both ends.
    """
    gone_of_the_view = outside[: len(absence.flow) + 1].sum(axis=1)
    gone_of_the_return = carried_out(-absence.flow[::-1]).sum(axis=1)[::-1]
    gone = np.minimum(gone_of_the_view, gone_of_the_return)
    return absence.first + np.flatnonzero(gone >= _NEARLY_THE_MOST * gone.max())


def _middle_half(absence: Steps, frames: NDArray[np.int_]) -> NDArray[np.int_]:
    """The middle half of these frames by how far the picture has moved, and not by time, since a camera may pause."""
    step_lengths = np.abs(absence.flow).mean(axis=(1, 2, 3))
    distance = np.cumsum([0, *step_lengths])[frames - absence.first]
    halfway, quarter = (distance[0] + distance[-1]) / 2, (distance[-1] - distance[0]) / 4
    middle = frames[abs(distance - halfway) <= quarter]
    return middle if len(middle) else frames
