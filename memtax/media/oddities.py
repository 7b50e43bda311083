"""Signs that a video, though it can be scored, is not what its owner meant to score. Only frame 0 and tags are read."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from memtax.core.protocol import Frame
from memtax.media.images import resize

_Thumbnail = NDArray[np.float32]

_THUMBNAIL = (64, 36)
_FLAT = 2.0
"""A mean difference of fewer 8-bit levels than this is compression noise."""
_DOUBLE = 1.9
"""Twice the shape, less what rounding a model's size to its patches can take. Square against 16:9 is 1.78."""
_WIDEST_PICTURE = 3.0
_GRIDS = ((2, 1), (3, 1), (4, 1), (1, 2), (1, 3), (2, 2))
_RECOLOURINGS: dict[str, Callable[[_Thumbnail], _Thumbnail]] = {
    "with red and blue swapped. Check whether the video was written as BGR": lambda picture: picture[..., ::-1],
    "inverted. Check whether uint8 frames were multiplied by 255": lambda picture: 255 - picture,
    "with its contrast doubled. Check whether values from 0 to 1 were taken for -1 to 1": (
        lambda picture: 2 * picture - 255
    ),
}


@dataclass(frozen=True, eq=False)
class Start:
    """A source's frame 0, and what else the warnings need to know of it. A truth's serves all its videos."""

    frame: Frame
    hdr: str | None = None
    """As `read.hdr_tag` gives it."""
    only_frame: bool = False

    @cached_property
    def blank(self) -> bool:
        """One colour but for compression noise. A night scene with one lamp is not blank."""
        return bool((self.frame.max(axis=0).max(axis=0) - self.frame.min(axis=0).min(axis=0)).max() <= 4 * _FLAT)

    @cached_property
    def thumbnail(self) -> _Thumbnail:
        return _thumbnail(self.frame)


def oddities(video: Start, truth: Start | None) -> list[str]:
    """Warnings to keep beside the video's scores. `truth` is a video's, the input image, or None for frame 0 itself."""
    if truth is None:
        return list(_alone(video))
    return [*_against(video, truth), *_curves(video.hdr, truth.hdr)]


def _alone(video: Start) -> Iterator[str]:
    frame = video.frame
    if video.blank:
        yield "Frame 0 is blank, so closure against it means nothing. Give the input image, or start the video with it."
    if frame.shape[1] > _WIDEST_PICTURE * frame.shape[0]:
        yield f"The video is {_size(frame)}, as wide as pictures side by side. Score the model's picture alone."


def _against(video: Start, truth: Start) -> Iterator[str]:
    frame, wanted = video.frame, truth.frame
    if truth.blank:
        # A whole clip may fade in from black.
        if truth.only_frame:
            yield "The input image is blank, so closure against it means nothing. Check that it is the right image."
        return
    if video.blank:
        yield "Frame 0 is blank, and the truth's is not. Check that the video starts with its input image."
        return

    own, target = video.thumbnail, truth.thumbnail
    error, contrast = _distance(own, target), _contrast(target)

    def fits_better(other: _Thumbnail) -> bool:
        # Beside an unrelated picture, any change may halve the error. It must also fit better than one flat colour.
        return error > 2 * _FLAT and _distance(other, target) < min(error / 2, contrast)

    shapes = f"The video is {_size(frame)} and the truth {_size(wanted)}"
    stretch = (frame.shape[1] / frame.shape[0]) / (wanted.shape[1] / wanted.shape[0])
    recoloured = [how for how, change in _RECOLOURINGS.items() if fits_better(change(own))]
    if recoloured:
        yield f"Frame 0 fits the truth better {recoloured[0]}."
    elif any(fits_better(_thumbnail(panel)) for panel in _panels(frame)):
        yield (
            f"{shapes}, and one part of frame 0 fits the truth better than the whole, as with pictures side by side. "
            "Score the model's picture alone."
        )
    # A model that stretches its input to another shape still fits it.
    elif max(stretch, 1 / stretch) > _DOUBLE and error > contrast / 2:
        yield (
            f"{shapes}: its shape is {max(stretch, 1 / stretch):.1f} times as {'wide' if stretch > 1 else 'tall'}, "
            "as with pictures side by side, or a crop. Check that it shows the model's whole picture and nothing else."
        )


def _curves(own: str | None, wanted: str | None) -> Iterator[str]:
    if own != wanted:
        video, truth = (f"tagged as {curve} HDR" if curve else "not tagged as HDR" for curve in (own, wanted))
        yield f"The video is {video} and the truth is {truth}, so equal pictures differ. Convert both to BT.709."


def _panels(frame: Frame) -> Iterator[Frame]:
    for across, down in _GRIDS:
        for row in np.array_split(frame, down):
            yield from (panel for panel in np.array_split(row, across, axis=1) if panel.size)


def _thumbnail(frame: Frame) -> _Thumbnail:
    return resize(frame, *_THUMBNAIL).astype(np.float32)


def _distance(a: _Thumbnail, b: _Thumbnail) -> float:
    return float(np.abs(a - b).mean())


def _contrast(picture: _Thumbnail) -> float:
    return _distance(picture, picture.mean(axis=(0, 1)))


def _size(frame: Frame) -> str:
    return f"{frame.shape[1]}×{frame.shape[0]}"
