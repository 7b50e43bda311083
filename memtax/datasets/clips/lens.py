"""A lens that fits its picture."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np

from memtax.core.camera import Lens
from memtax.core.errors import InputError
from memtax.datasets.clips.lines import ClipLine
from memtax.datasets.pose_files.track import Numbers
from memtax.datasets.poses import FOV_RANGE_DEG

OTHER_SHAPE = 1.05
"""From this ratio of shapes, it matters whether a picture was cropped or stretched."""
_ZOOM = 1.1
"""A focal length that changes by this factor, and stays so for a while, is no estimator's noise."""
_SPANS = 5
"""A clip's focal length is compared between this many parts of it."""


def stated_angles(lenses: Numbers, file: Path) -> tuple[float, float | None] | None:
    """The first frame's fields of view, from those of each frame. None if the file gives none."""
    hfov, vfov = lenses[0]
    if np.isnan(hfov):
        return None
    narrowest, widest = FOV_RANGE_DEG
    if not narrowest <= hfov <= widest or vfov < narrowest or vfov > widest:
        raise InputError(
            f"{file}: its intrinsics give no field of view from {narrowest:g}° to {widest:g}°. "
            'Mend them, or give "hfov" in the list of clips.'
        )
    return float(hfov), None if np.isnan(vfov) else float(vfov)


def refuse_a_zoom(lenses: Numbers, file: Path) -> None:
    """A request has one lens."""
    narrowest, widest = FOV_RANGE_DEG
    angles = lenses[(lenses[:, 0] >= narrowest) & (lenses[:, 0] <= widest), 0]
    if len(angles) < 2:
        return
    spans = np.array_split(np.tan(np.radians(angles) / 2), min(_SPANS, len(angles)))
    widths = [np.median(span) for span in spans]
    if max(widths) > _ZOOM * min(widths):
        before, after = angles[sorted([angles.argmax(), angles.argmin()])]
        raise InputError(
            f"{file}: the lens goes from {before:.0f}° to {after:.0f}° across, but a model is given one lens. Choose "
            'frames without a zoom. If the camera does not zoom, give "hfov" and "vfov" in the list of clips.'
        )


def possible_lenses(
    line: ClipLine, angles: tuple[float, float | None], size: tuple[int, int]
) -> tuple[Lens, Lens | None]:
    """The lens of a picture of this size, from the line's angles and then the pose file's.

    A picture of another shape was stretched or cropped. Only then is there a second lens, which is for the crop.
    """
    file_hfov, file_vfov = angles
    stated = Lens(file_hfov, file_vfov) if file_vfov else Lens.square_pixels(file_hfov, *size)
    if line.vfov:
        return Lens(stated.hfov, line.vfov), None
    # A photo has square pixels. Files round their intrinsics.
    is_photo = line.image and not line.video
    if line.hfov and (is_photo or _has_shape(stated, size, within=1.002)):
        return Lens.square_pixels(line.hfov, *size), None
    lens = Lens.square_pixels(line.hfov, stated.aspect, 1) if line.hfov else stated
    if not (line.video or line.image) or _has_shape(stated, size):
        return lens, None
    return lens, Lens.square_pixels(line.hfov, *size) if line.hfov else _cropped(stated, size)


def _has_shape(lens: Lens, size: tuple[int, int], within: float = OTHER_SHAPE) -> bool:
    """Whether a picture of this size has square pixels through it."""
    return abs(math.log(lens.aspect * size[1] / size[0])) < math.log(within)


def _cropped(lens: Lens, size: tuple[int, int]) -> Lens:
    """The lens of the largest crop of this shape, from the middle of the picture."""
    width, height = size
    if width / height > lens.aspect:
        return Lens.square_pixels(lens.hfov, width, height)
    on_its_side = Lens.square_pixels(lens.vfov, height, width)
    return Lens(on_its_side.vfov, lens.vfov)
