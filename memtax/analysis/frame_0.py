"""Leads in PSNR that come from frame 0 alone.

That frame is the model's input. A model that saves the input itself there gets the cap, and so several decibels.
"""

from __future__ import annotations

from collections.abc import Collection
from statistics import fmean

from memtax.store.schema import Result

_ROUNDING = 1e-6


def frame_0_decides(ours: Collection[Result], theirs: Collection[Result]) -> bool:
    """Whether the side with the higher mean PSNR would not have it without frame 0."""
    if not ours or not theirs:
        return False
    lead = fmean(result.psnr or 0 for result in ours) - fmean(result.psnr or 0 for result in theirs)
    later_lead = fmean(map(_later_psnr, ours)) - fmean(map(_later_psnr, theirs))
    return abs(lead) > _ROUNDING and (lead * later_lead < 0 or abs(later_lead) <= _ROUNDING)


def frame_0_note(leader: str, other: str, where: str = "") -> str:
    return (
        f"{leader} and {other} tie on PSNR{where}: {leader} is ahead only by frame 0, which is the input, "
        "and not on the generated frames."
    )


def _later_psnr(result: Result) -> float:
    mean, first = result.psnr or 0, result.psnr_of_frame_0
    if first is None or result.frames == 1:
        return mean
    return (result.frames * mean - first) / (result.frames - 1)
