"""The windows of a scene's recorded path that hold a revisit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from memtax.core.camera import Lens
from memtax.core.protocol import CASM_HFOV, TASKS
from memtax.core.revisits import find_revisits, returns
from memtax.core.views import Views
from memtax.datasets.casm.files import read_poses
from memtax.datasets.casm.suite import FRAME_SIZE


def with_a_revisit(track: Path, starts: Sequence[int]) -> Iterator[int]:
    """The starts whose D sample comes back to a view that it wholly left, and has no frame of one already given."""
    if not starts:
        return
    frames, lens, offset = TASKS["D"].frames, Lens.square_pixels(CASM_HFOV, *FRAME_SIZE), min(starts)
    poses = read_poses(track, offset, max(starts) + frames - offset)
    # One search of the whole track rules out nearly every window.
    possible = {
        offset + start
        for one in returns(Views(poses, lens), within=frames)
        for start in range(one.again - frames + 1, one.first + 1)
    }
    given: list[int] = []
    for start in starts:
        fresh = start in possible and all(abs(start - other) >= frames for other in given)
        if fresh and find_revisits(Views(poses[start - offset :][:frames], lens)):
            given.append(start)
            yield start
