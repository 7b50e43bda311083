"""Finding the frame that shows a view again, and laying it over that view."""

from __future__ import annotations

import math
from collections.abc import Mapping

import cv2
import numpy as np
from numpy.typing import NDArray

from memtax.core.camera import Lens
from memtax.core.protocol import Frame
from memtax.metrics.camera.tracking import small_grey
from memtax.metrics.scores import IDENTITY, Homography

Matrix = NDArray[np.float64]
Grey = NDArray[np.float32]

REACH = 0.25
"""The largest shift that is searched, in widths or heights of the picture."""

_COARSE = (80, 44)
_FINE = ((160, 88), (320, 176))
_REFINING_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 1e-4)
_WIDEST_CORNER = 1.15
"""The tangent of the angle to a corner of the picture, as through a 90° lens at 16:9."""
_SAME_PLACE = 0.5
"""The correlation from which two pictures are worth refining at the larger size."""
_MOST_REFINED = 0.1
"""A refinement that moves a corner further than this, in widths or heights, has strayed."""
_NO_SHIFT = 0.0003
"""An alignment that moves no corner this far is dropped, because resampling would only blur."""
_CORNERS = np.array([[0, 1, 1, 0], [0, 0, 1, 1], [1, 1, 1, 1]])


def best_match(reference: Frame, candidates: Mapping[int, Frame], lens: Lens) -> tuple[int, Homography]:
    """The number of the frame that fits the reference best at some shift, and its alignment. The first wins a tie."""
    small = _grey(reference, _COARSE)
    fits = {number: best_shift(small, _grey(frame, _COARSE)) for number, frame in candidates.items()}
    best = max(fits, key=lambda number: round(fits[number][0], 5))
    _, shift = fits[best]
    return best, _refined(reference, candidates[best], _turn_for(shift, lens))


def best_shift(
    first: Grey, second: Grey, reach: tuple[float, float] = (REACH, REACH)
) -> tuple[float, tuple[float, float]]:
    """The highest correlation over the overlap, at any shift within reach, and that shift as shares of the picture."""
    height, width = first.shape
    across, down = int(reach[0] * width), int(reach[1] * height)
    rows, columns = _overlapping(height, down), _overlapping(width, across)
    a, b = first - first.mean(), second - second.mean()
    products = cv2.matchTemplate(np.pad(b, ((down, down), (across, across))), a, cv2.TM_CCORR)
    area = np.outer(rows.sum(axis=1), columns.sum(axis=1))
    sum_a, square_a = (rows @ plane @ columns.T for plane in (a, a * a))
    sum_b, square_b = (rows[::-1] @ plane @ columns[::-1].T for plane in (b, b * b))
    variances = (square_a - sum_a**2 / area).clip(area / 4) * (square_b - sum_b**2 / area).clip(area / 4)
    correlations = (products - sum_a * sum_b / area) / np.sqrt(variances)
    # Between equal fits, as in stripes or a flat picture, the smallest shift wins.
    row, column = np.unravel_index((correlations + 1e-3 * area / a.size).argmax(), area.shape)
    return float(correlations[row, column]), (float(column - across) / width, float(row - down) / height)


def overlap(first: Frame, second: Frame, alignment: Homography) -> tuple[Frame, Frame]:
    """The part of `first` that both frames show, and `second` warped onto it. The frames have one size, any size."""
    if alignment == IDENTITY:
        return first, second
    height, width, _ = first.shape
    scale = to_pixels(width, height)
    matrix = np.reshape(alignment, (3, 3))
    left, top, right, bottom = _shared_box(matrix)
    warped = cv2.warpPerspective(
        second,
        scale @ matrix @ np.linalg.inv(scale),
        (width, height),
        flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    box = np.s_[math.ceil(top * height) : int(bottom * height), math.ceil(left * width) : int(right * width)]
    return np.ascontiguousarray(first[box]), np.ascontiguousarray(warped[box], np.uint8)


def _grey(frame: Frame, size: tuple[int, int]) -> Grey:
    return np.asarray(cv2.resize(small_grey(frame), size, interpolation=cv2.INTER_AREA), np.float32)


def _overlapping(length: int, reach: int) -> Grey:
    """For each shift from −reach to reach, which places of the first picture are still within the second."""
    moved = np.arange(-reach, reach + 1)[:, None] + np.arange(length)
    return ((moved >= 0) & (moved < length)).astype(np.float32)


def _turn_for(shift: tuple[float, float], lens: Lens) -> Matrix:
    """What a turn of the camera does to the picture, if it shifts the middle of the overlap by this much."""
    camera = lens.matrix(1, 1)
    # Through a wider lens, such a turn would put a corner of the picture behind the camera.
    camera[[0, 1], [0, 1]] *= max(np.hypot(*(0.5 / camera.diagonal()[:2])) / _WIDEST_CORNER, 1)
    right, down = 2 * np.arctan(np.divide(shift, 2 * camera.diagonal()[:2]))
    return camera @ cv2.Rodrigues(np.array([-down, right, 0.0]))[0] @ np.linalg.inv(camera)


def _refined(first: Frame, second: Frame, start: Matrix) -> Homography:
    """A homography by ECC (Evangelidis and Psarakis, 2008). Where that fails or strays, the last estimate stands."""
    matrix = start
    for size in _FINE:
        scale = to_pixels(*size)
        guess = scale @ matrix @ np.linalg.inv(scale)
        pictures = _grey(first, size), _grey(second, size)
        try:
            correlation, fitted = cv2.findTransformECC(
                *pictures, (guess / guess[2, 2]).astype(np.float32), cv2.MOTION_HOMOGRAPHY, _REFINING_STOP
            )
        except cv2.error:  # It did not converge.
            break
        refined = np.linalg.inv(scale) @ fitted @ scale
        if not (np.isfinite(refined).all() and _corner_distance(refined, start) < _MOST_REFINED):
            break
        matrix = refined
        if correlation < _SAME_PLACE:
            break
    if _corner_distance(matrix, np.eye(3)) < _NO_SHIFT:
        return IDENTITY
    return as_homography(matrix)


def as_homography(matrix: Matrix) -> Homography:
    return tuple((matrix / matrix[2, 2]).round(7).ravel().tolist())


def _corners(matrix: Matrix) -> Matrix:
    """Where the corners of the second picture lie in the first."""
    points = np.linalg.pinv(matrix) @ _CORNERS
    return points[:2] / points[2]


def _corner_distance(a: Matrix, b: Matrix) -> float:
    return float(np.abs(_corners(a) - _corners(b)).max())


def to_pixels(width: int, height: int) -> Matrix:
    """From shares of the picture to OpenCV's coordinates, in which a pixel's centre is a whole number."""
    return np.array([[width, 0, -0.5], [0, height, -0.5], [0, 0, 1]])


def _shared_box(matrix: Matrix) -> tuple[float, float, float, float]:
    """The left, top, right and bottom of an upright box in the first picture that lies within the second."""
    x, y = _corners(matrix)
    return max(0, x[0], x[3]), max(0, y[0], y[1]), min(1, x[1], x[2]), min(1, y[2], y[3])
