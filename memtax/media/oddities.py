"""Signs that a video, though it can be scored, is not what its owner meant to score. Only frame 0 and tags are read."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from memtax.core.protocol import Frame
from memtax.media.images import resize

_Thumbnail = NDArray[np.float32]

IS_A_CROP = "Frame 0 is a crop from the middle of the input"
"""How that warning begins."""

_THUMBNAIL = (64, 36)
_DETAILED = (256, 144)
"""A crop of 1% moves the edges of a picture of this size by about a pixel."""
_LEAST_CROP, _LEAST_CROP_OF_A_CLIP = 1.004, 1.01
"""Ratios of shapes. A clip's frame 0 may be a moment after the input, and that motion can pass for a small crop."""
_CROP_FITS = 0.75
"""A crop leaves less than this share of what the whole input leaves unexplained."""
_FLAT = 2.0
"""A mean difference of fewer 8-bit levels than this is compression noise."""
BLANK_RANGE = 8
"""The 8-bit levels that a picture of one colour may span."""
_OTHER_SHAPE = 1.05
"""Rounding a model's size to its patches changes its shape by less."""
_DOUBLE = 1.9
"""Twice the shape, less what rounding a model's size to its patches can take. Square against 16:9 is 1.78."""
_WIDEST_PICTURE = 3.0
_GRIDS = ((2, 1), (3, 1), (4, 1), (1, 2), (1, 3), (2, 2))
_RECOLOURINGS: dict[str, Callable[[_Thumbnail], _Thumbnail]] = {
    "inverted. Check whether uint8 frames were multiplied by 255": lambda picture: 255 - picture,
    "with its contrast doubled. Check whether values from 0 to 1 were taken for -1 to 1": (
        lambda picture: 2 * picture - 255
    ),
}
_RANGE_FIX = "Check whether values from 0 to 1 were taken to -1 to 1 once more before they were saved"
_SPOILINGS: dict[str, Callable[[NDArray[np.int16]], NDArray[np.int16]]] = {
    f"with its dark half crushed to black. {_RANGE_FIX}": lambda levels: (2 * levels - 255).clip(0),
    f"with its dark half wrapped round to bright in uint8. {_RANGE_FIX}": lambda levels: (2 * levels - 255) % 256,
}
"""What cannot be undone, and so is done to the truth."""


@dataclass(frozen=True, eq=False)
class Start:
    """A source's frame 0, and what else the warnings need to know of it. A truth's serves all its videos."""

    frame: Frame
    hdr: str | None = None
    """As `read.hdr_tag` gives it."""
    only_frame: bool = False
    given_size: tuple[int, int] | None = None
    """For a video, the width and height to which its model's input was stretched, if it was."""

    @cached_property
    def blank(self) -> bool:
        """One colour but for compression noise. A night scene with one lamp is not blank."""
        return bool((self.frame.max(axis=0).max(axis=0) - self.frame.min(axis=0).min(axis=0)).max() <= BLANK_RANGE)

    @cached_property
    def thumbnail(self) -> _Thumbnail:
        return _thumbnail(self.frame)

    @cached_property
    def spoiled(self) -> dict[str, _Thumbnail]:
        step = max(1, self.frame.shape[1] // 256)
        levels = self.frame[step // 2 :: step, step // 2 :: step].astype(np.int16)
        return {how: _thumbnail(spoil(levels).astype(np.uint8)) for how, spoil in _SPOILINGS.items()}


def oddities(video: Start, truth: Start | None) -> list[str]:
    """Warnings to keep beside the video's scores. `truth` is a video's, the input image, or None for frame 0 itself."""
    return list(_alone(video) if truth is None else _against(video, truth))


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

    def fits_better(picture: _Thumbnail, of_truth: _Thumbnail = target) -> bool:
        # Beside an unrelated picture, any change may halve the error. It must also fit better than one flat colour.
        return error > 2 * _FLAT and _distance(picture, of_truth) < min(error / 2, _contrast(of_truth))

    shapes = f"The video is {_size(frame)} and the truth {_size(wanted)}"
    stretch = (frame.shape[1] / frame.shape[0]) / (wanted.shape[1] / wanted.shape[0])
    recoloured = [how for how, change in _RECOLOURINGS.items() if fits_better(change(own))]
    spoiled = [how for how, picture in truth.spoiled.items() if fits_better(own, picture)]
    reshaped = max(stretch, 1 / stretch) > _OTHER_SHAPE
    if recoloured:
        yield f"Frame 0 fits the truth better {recoloured[0]}."
    elif spoiled:
        yield f"Frame 0 looks like the truth {spoiled[0]}."
    elif _swaps_red_and_blue(own, target):
        yield "Frame 0 fits the truth better with red and blue swapped. Check whether the video was written as BGR."
    elif reshaped and _has_bars(frame, stretch) and fits_better(_thumbnail(_middle(frame, 1 / stretch))):
        yield f"{shapes}, and frame 0 is the truth between bars. The bars are scored too: crop them off."
    elif any(fits_better(_thumbnail(panel)) for panel in _panels(frame)):
        yield (
            f"{shapes}, and one part of frame 0 fits the truth better than the whole, as with pictures side by side. "
            "Score the model's picture alone."
        )
    elif _is_a_crop(video, truth):
        height, width, _ = frame.shape
        yield (
            f"{IS_A_CROP}, so the same places are not compared. Set size = [{width}, {height}] for the method. "
            "For videos made elsewhere, stretch the input to that size before the model gets it."
        )
    # A model that stretches its input to another shape still fits it.
    elif max(stretch, 1 / stretch) > _DOUBLE and error > contrast / 2:
        yield (
            f"{shapes}: its shape is {max(stretch, 1 / stretch):.1f} times as {'wide' if stretch > 1 else 'tall'}, "
            "as with pictures side by side, or a crop. Check that it shows the model's whole picture and nothing else."
        )


def _is_a_crop(video: Start, truth: Start) -> bool:
    """Whether it is the largest part of the input that has its own shape."""
    height, width, _ = video.frame.shape
    given_width, given_height = video.given_size or (truth.frame.shape[1], truth.frame.shape[0])
    stretch = (width / height) / (given_width / given_height)
    if max(stretch, 1 / stretch) < (_LEAST_CROP if truth.only_frame else _LEAST_CROP_OF_A_CLIP):
        return False
    own = _detailed(video.frame, 1)
    whole, crop = (1 - _correlation(own, _detailed(truth.frame, shape)) for shape in (1, stretch))
    return crop < min(_CROP_FITS * whole, 0.5)


def _detailed(frame: Frame, stretch: float) -> _Thumbnail:
    """In grey, the largest part of its middle whose shape is `stretch` times as wide, to a fraction of a pixel."""
    height, width, _ = frame.shape
    side, top = width * (1 - min(stretch, 1)) / 2, height * (1 - 1 / max(stretch, 1)) / 2
    box = (side, top, width - side, height - top)
    return np.asarray(Image.fromarray(frame).convert("L").resize(_DETAILED, Image.Resampling.BILINEAR, box), np.float32)


def colour_curves(own: str | None, wanted: str | None) -> list[str]:
    """A warning if only one side is HDR."""
    if own == wanted:
        return []
    video, truth = (f"tagged as {curve} HDR" if curve else "not tagged as HDR" for curve in (own, wanted))
    return [f"The video is {video} and the truth is {truth}, so equal pictures differ. Convert both to BT.709."]


def _swaps_red_and_blue(own: _Thumbnail, target: _Thumbnail) -> bool:
    """Whether it is warm where the truth is cool. A swap shows so even in a grey picture, and a tint does not."""
    warmths = [picture[..., 0] - picture[..., 2] for picture in (own, target)]
    if min(warmth.std() for warmth in warmths) < _FLAT:
        return False
    return _correlation(*warmths) < -0.5 and _correlation(own.mean(axis=2), target.mean(axis=2)) > 0.3


def _correlation(a: _Thumbnail, b: _Thumbnail) -> float:
    return float(((a - a.mean()) * (b - b.mean())).mean() / max(a.std() * b.std(), 1e-6))


def _has_bars(frame: Frame, stretch: float) -> bool:
    """Whether its first and last columns are one colour, or those rows of a picture that is too tall."""
    edges = frame[:, [0, -1]] if stretch > 1 else frame[[0, -1]]
    return bool(edges.std(axis=(0, 1)).max() <= BLANK_RANGE)


def _middle(frame: Frame, stretch: float) -> Frame:
    """The largest part of it whose shape is `stretch` times as wide."""
    height, width, _ = frame.shape
    rows, columns = max(1, round(height / max(stretch, 1))), max(1, round(width * min(stretch, 1)))
    return frame[(height - rows) // 2 :, (width - columns) // 2 :][:rows, :columns]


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
