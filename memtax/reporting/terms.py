"""What each column and each tag means, for a reader who has not read the manual."""

from __future__ import annotations

from collections.abc import Iterable

from memtax.analysis.method_notes import LOSSY, UNKNOWN_CAMERA
from memtax.metrics.columns import Column

_COLUMNS = {
    "psnr": "How close the pixels are to the target's, in decibels. The target is the true video or the first view.",
    "ssim": "How alike the frames are to their target, up to 1. The target is the true video or the first view.",
    "lpips": "How alike a neural network finds the frames and their target, up to 1.",
    "revisit_gain": "Of the view that left the picture, the share that came back. 0 is no memory, and 1 is all of it.",
    "rot_err": "How far the camera points from where it was told to, in degrees, as a mean over the frames.",
    "return_err": "How far the camera points from the first view when it should be back there, in degrees.",
    "generate_s": "The seconds that one video took to generate.",
    "peak_gpu_gib": "The most GPU memory that one video took.",
}
_TAGS = {
    "frozen": "A camera flag: videos in which the camera did not move. That scores well without remembering anything.",
    "wrong way": "A camera flag: videos in which the camera turned the other way.",
    "short turn": "A camera flag: videos in which the camera turned much less than it was told to.",
    "over turn": "A camera flag: videos in which the camera turned much further than it was told to.",
    "off path": "A camera flag: videos in which the camera pointed far from where it was told to, in some other way.",
    UNKNOWN_CAMERA: "The camera's motion could not be measured in most videos.",
    LOSSY: "The videos were compressed before they were scored, which moves the scores a little.",
    "not current": "The method or its settings have changed since these results were made.",
}


def meaning_of(column: Column) -> str:
    if column.kind == "phase":
        return f"The same score over only the frames of the phase '{column.name.removesuffix(f'_{column.metric}')}'."
    if column.kind == "suite":
        return "One number for all of a method's videos. It depends on how many there are, and has no interval."
    if column.kind == "aligned":
        return "The returning view against its target, after a small miss in aim or timing is corrected."
    return _COLUMNS.get(column.name, "")


def tag_meanings(tags: Iterable[str]) -> dict[str, str]:
    """A tag may start with a count, as `2 frozen` does."""
    words = {tag.lstrip("0123456789 ") for tag in tags}
    return {word: meaning for word, meaning in _TAGS.items() if word in words}
