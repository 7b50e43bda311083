"""Which lengths of video can be scored."""

from __future__ import annotations

from memtax.core.errors import InputError
from memtax.media.read import Source, name_of

FEWEST_FRAMES = 8
"""A few frames are mostly the first and the last, which every model gets right, and would outscore a whole video."""


def check_length(video: Source, frames: int, expected: int | None) -> None:
    if expected is not None and frames != expected:
        trim = f"If the last {frames - expected} are surplus, set `trim_tail = true` for this method."
        fix = trim if frames > expected else "memtax never pads a video: generate it again at full length."
        raise InputError(f"{name_of(video)}: has {frames} frames, but this task needs {expected}. {fix}")


def check_enough(video: Source, frames: int, truth_frames: int) -> None:
    if frames < FEWEST_FRAMES <= truth_frames:
        raise InputError(
            f"{name_of(video)}: has {frames} frame{'s' * (frames != 1)}, and its ground truth {truth_frames}. Under "
            f"{FEWEST_FRAMES} frames would get a score that is too high: give the whole video."
        )
