"""Which lengths of video can be scored."""

from __future__ import annotations

from memtax.core.errors import InputError, quantity
from memtax.media.read import Source, name_of

FEWEST_FRAMES = 8
"""A few frames are mostly the first and the last, which every model gets right, and would outscore a whole video."""
_NEAR_FRAMES, _NEAR_SHARE = 8, 0.15
"""A video that is off by no more than both of these was more likely cut or padded than made at another rate."""


def check_length(video: Source, frames: int, expected: int | None) -> None:
    if expected is None or frames == expected:
        return
    if frames > expected:
        fix = f"If the last {frames - expected} are surplus, set `trim_tail = true` for this method."
    else:
        fix = "memtax never pads a video: generate it again at full length."
    raise InputError(f"{name_of(video)}: has {frames} frames, but this task needs {expected}. {fix}")


def check_enough(video: Source, frames: int, truth_frames: int) -> None:
    if frames < FEWEST_FRAMES <= truth_frames:
        raise InputError(
            f"{name_of(video)}: has {quantity(frames, 'frame')}, and its ground truth "
            f"{truth_frames}. Under {FEWEST_FRAMES} frames would score too high: give the whole video."
        )


def length_warnings(frames: int, truth_frames: int, asked: int | None) -> list[str]:
    """For a video that is spread over its whole truth, though it seems to cover a little less of it, or more."""
    if frames in (truth_frames, asked):
        return []
    for right, origin in ((asked, "were asked for"), (truth_frames, "are in its ground truth")):
        if right and abs(frames - right) <= min(_NEAR_FRAMES, _NEAR_SHARE * right):
            fix = "Check that it starts with its input frame and runs to the end."
            if frames > right:
                fix = f"If the last {frames - right} are surplus, cut them or set `trim_tail = true` for the method."
            spread = "It is spread over the whole truth, so frames that are right may be compared with the wrong ones."
            return [f"The video has {frames} frames, and {right} {origin}. {spread} {fix}"]
    return []
