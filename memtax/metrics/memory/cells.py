"""A view as a grid of overlapping cells: which of them leave the picture, and which are found in another frame.

Points are in shares of the picture's width and height, as in a `Homography`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from memtax.core.camera import Lens
from memtax.metrics.memory.alignment import Grey, Matrix, best_shift, to_pixels

Cells = NDArray[np.float64]
"""A number for each cell, row by row."""
Mask = NDArray[np.bool_]
Likeness = Callable[[int], float]
"""For a frame's number, its `Picture.likeness` to some view."""

COLUMNS, ROWS = 19, 10
_WIDTH, _HEIGHT = 160, 88
"""The size at which cells are compared. The lengths below are in its pixels."""
_STEP, _SIDE = 8, 24
_SLIDE = 4
"""How far a cell may lie from where the alignment puts it, as it does with parallax."""
_NOT_FOUND, _FOUND = 0.6, 0.85
"""The correlations at which a cell counts as 0 and as 1."""
_FULL_DETAIL = 0.25
"""The mean square of `detail` from which a cell counts in full."""
_MARGIN = 0.05
"""A cell has left once its centre is this far past the edge, so that a shaking camera takes none out."""
_REACH = (0.4, 0.25)
"""The largest shift between two frames that is searched, across and down."""
_KEYPOINT_SIZE = (240, 132)
_FEWEST_MATCHES = 10

_XS, _YS = _STEP * np.arange(1, COLUMNS + 1), _STEP * np.arange(1, ROWS + 1)
_CENTRES = np.stack(np.meshgrid(_XS / _WIDTH, _YS / _HEIGHT), axis=-1).reshape(-1, 2)


class Picture:
    """A frame, as cells are looked for in it."""

    def __init__(self, grey: NDArray[np.uint8]) -> None:
        # On Python 3.11 a cached_property has one lock for all pictures, so threads would take turns.
        self._keypoints = cache(partial(_find_keypoints, grey))
        small = cv2.resize(grey, (_WIDTH, _HEIGHT), interpolation=cv2.INTER_AREA).astype(np.float32)
        edges = cv2.GaussianBlur(small, (0, 0), 1) - cv2.GaussianBlur(small, (0, 0), 3)
        contrast = np.sqrt(cv2.blur(edges * edges, (15, 15)).clip(0))
        # The last two terms keep faint what is far fainter than the rest of the picture, or is only rounding.
        self.detail: Grey = edges / (contrast + 0.2 * edges.std() + 0.1)
        """Its shapes, without its brightness, its contrast and its finest grain."""

    @cached_property
    def weights(self) -> Cells:
        """How much each cell counts, from 0 to 1. A blank one shows nothing that could be remembered."""
        return (_cell_means(self.detail**2) / _FULL_DETAIL).clip(0, 1)

    def likeness(self, other: Picture) -> float:
        """A quick guess at how much of this view the other shows, from 0 to 1."""
        correlation, (across, down) = self._shift_to(other)
        return correlation * (1 - abs(across)) * (1 - abs(down))

    def alignments(self, other: Picture) -> Iterator[Matrix]:
        """Ways to lay the other picture over this one: the best shift, and a homography if keypoints agree on one."""
        across, down = self._shift_to(other)[1]
        yield np.array([[1, 0, across], [0, 1, down], [0, 0, 1]])
        if (homography := self._homography_to(other)) is not None:
            yield homography

    def found_in(self, other: Picture, alignment: Matrix) -> Cells:
        """How surely each cell is in the other picture, from 0 to 1."""
        warped = np.pad(_warped(other.detail, alignment), _SLIDE)
        slid = sliding_window_view(warped, self.detail.shape)
        products = _cell_means(slid * self.detail)
        squares = _cell_means(slid * slid).clip(0.01) * _cell_means(self.detail**2).clip(1e-6)
        correlations = (products / np.sqrt(squares)).max(axis=(0, 1))
        return ((correlations - _NOT_FOUND) / (_FOUND - _NOT_FOUND)).clip(0, 1)

    def _shift_to(self, other: Picture) -> tuple[float, tuple[float, float]]:
        return best_shift(self.detail[::2, ::2], other.detail[::2, ::2], _REACH)

    def _homography_to(self, other: Picture) -> Matrix | None:
        (points, descriptors), (other_points, other_descriptors) = self._keypoints(), other._keypoints()
        if min(len(points), len(other_points)) < _FEWEST_MATCHES:
            return None
        nearest = cv2.BFMatcher(cv2.NORM_L2).knnMatch(descriptors, other_descriptors, k=2)
        # Many points may pick the same one, which would fit a homography that shrinks the picture to a dot.
        matches = {best.trainIdx: best.queryIdx for best, second in nearest if best.distance < 0.85 * second.distance}
        if len(matches) < _FEWEST_MATCHES:
            return None
        matched = points[list(matches.values())], other_points[list(matches)]
        homography, inliers = cv2.findHomography(*matched, cv2.USAC_FAST, _SLIDE / _WIDTH, maxIters=500)
        if homography is None or inliers.sum() < _FEWEST_MATCHES:
            return None
        homography = homography / (homography[2] @ [0.5, 0.5, 1])
        # At the picture's centre, this is how many times larger an area becomes.
        return homography if 0.4 < np.linalg.det(homography) < 2.5 else None


def _find_keypoints(grey: NDArray[np.uint8]) -> tuple[Matrix, Grey]:
    """SIFT's points and descriptors. The square roots of descriptors match better (RootSIFT)."""
    smaller = cv2.resize(grey, _KEYPOINT_SIZE, interpolation=cv2.INTER_AREA)
    evened = cv2.createCLAHE(3, (4, 3)).apply(smaller)
    keypoints, descriptors = cv2.SIFT.create(400, contrastThreshold=0.02).detectAndCompute(evened, None)
    points = np.array([keypoint.pt for keypoint in keypoints]).reshape(-1, 2)
    if descriptors is None:
        return points, np.empty((0, 128), np.float32)
    return (points + 0.5) / _KEYPOINT_SIZE, np.sqrt(descriptors / descriptors.sum(axis=1)[:, None].clip(1))


def shown_by(alignment: Matrix) -> Mask:
    """The cells that the alignment puts wholly within the other picture."""
    return _cell_means(_warped(np.ones((_HEIGHT, _WIDTH), np.float32), alignment)) > 0.9


def carried_out(flow: NDArray[np.float32]) -> Mask:
    """(steps + 1, cells): which cells are out of the picture after each step of this flow.

    Past the edge, a cell goes on as the edge does. A fade or a cut has no flow, and so takes no cell out.
    """
    _, rows, columns, _ = flow.shape
    points, outside = _CENTRES.astype(np.float32)[None], np.zeros((len(flow) + 1, len(_CENTRES)), bool)
    for step, grid in enumerate(flow, 1):
        places = points * np.array([columns, rows], np.float32) - 0.5
        points = points + cv2.remap(grid, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        outside[step] = _is_outside(points[0])
    return outside


def turned_out(view: Matrix, rotations: NDArray[np.float64], lens: Lens) -> Mask:
    """The cells seen at the rotation `view` that are out of the picture at any of these, on the same spot."""
    camera = lens.matrix(1, 1)
    rays = np.column_stack([_CENTRES, np.ones(len(_CENTRES))]) @ np.linalg.inv(camera).T @ view.T
    seen = rays @ rotations @ camera.T
    behind = seen[..., 2] <= 0
    outside = behind | _is_outside(seen[..., :2] / seen[..., 2:].clip(1e-6))
    return np.asarray(outside.any(axis=0))


def _is_outside(points: NDArray[np.floating]) -> Mask:
    return np.abs(points - 0.5).max(axis=-1) > 0.5 + _MARGIN


def _warped(picture: Grey, alignment: Matrix) -> Grey:
    scale = to_pixels(_WIDTH, _HEIGHT)
    matrix, flags = scale @ alignment @ np.linalg.inv(scale), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpPerspective(picture, matrix, (_WIDTH, _HEIGHT), flags=flags), np.float32)


def _averaging(centres: NDArray[np.int_], length: int) -> Grey:
    """A row for each centre, which takes the mean of the places within that cell."""
    within = np.abs(np.arange(length) + 0.5 - centres[:, None]) < _SIDE / 2
    return (within / within.sum(axis=1, keepdims=True)).astype(np.float32)


_DOWN, _ACROSS = _averaging(_YS, _HEIGHT), _averaging(_XS, _WIDTH)


def _cell_means(pictures: Grey) -> Cells:
    """For one picture or an array of them."""
    return (_DOWN @ pictures @ _ACROSS.T).reshape(*pictures.shape[:-2], -1).astype(np.float64)
