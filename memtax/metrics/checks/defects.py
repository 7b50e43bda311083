"""Whether a video is an attempt at its sample at all, judged from thumbnails of its frames."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from memtax.core.protocol import Frame
from memtax.core.revisits import runs
from memtax.media.oddities import BLANK_RANGE, Start, colour_curves, oddities
from memtax.metrics.memory.alignment import best_shift
from memtax.metrics.metric import Watcher
from memtax.metrics.scores import Defect

_SIZE = (64, 36)
_SAME_DETAIL, _SAME_LAYOUT = 0.45, 0.8
"""Correlations with the input. Real models' frame 0 has at least 0.79 and 0.93, and another clip's 0.25 and 0.41."""
_STILL, _MOVING = 0.02, 0.1
"""Limits on `Thumbnails.change`. A real model whose camera stands while its subject moves has 0.15."""
_SAME_FRAME = 0.15
"""A frame shows a frame of the truth if 1 − their correlation is below this."""
_LEAST_PART = 0.1
_BLANK_SHARE = 0.1
_BLACK = 20
"""The brightest level in a black bar. It allows for compression, and for a limited range that was read as full."""


class Thumbnails(Watcher):
    def __init__(self, frames: Collection[int]) -> None:
        self.frames = {frame: row for row, frame in enumerate(sorted(frames))}
        # Thumbnails that were allocated one by one would lie between the frames, and keep their memory from the system.
        self._greys = np.zeros((len(frames), _SIZE[0] * _SIZE[1]), np.uint8)
        self._contrasts = np.zeros(len(frames), np.uint8)

    def see(self, index: int, frame: Frame) -> None:
        # Averaging every pixel would cost as much as decoding.
        sampled = cv2.resize(frame, (2 * _SIZE[0], 2 * _SIZE[1]), interpolation=cv2.INTER_NEAREST)
        pixels, row = cv2.resize(sampled, _SIZE, interpolation=cv2.INTER_AREA), self.frames[index]
        self._greys[row] = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).ravel()
        self._contrasts[row] = (pixels.max(axis=0).max(axis=0) - pixels.min(axis=0).min(axis=0)).max()

    def contrast(self, index: int) -> int:
        """The widest range of any colour."""
        return int(self._contrasts[self.frames[index]])

    def has_bars(self) -> bool:
        """Whether two opposite edges are black in every frame, and the middle is not."""
        is_black = self._greys.max(axis=0).reshape(_SIZE[::-1]) <= _BLACK
        if is_black[_SIZE[1] // 2, _SIZE[0] // 2]:
            return False
        return bool(is_black[[0, -1]].all() or is_black[:, [0, -1]].all())

    def differences(self, index: int, others: Thumbnails, indices: Sequence[int]) -> NDArray[np.float32]:
        """1 − the correlation of this frame with each of these frames of another video."""
        own = _normalised(self._greys[self.frames[index]])
        return np.array([1 - own @ _normalised(others._greys[others.frames[other]]) for other in indices])

    def change(self) -> float | None:
        """The 90th percentile of 1 − a frame's correlation with the middle frame. Blank frames are left out."""
        rows = np.flatnonzero(self._contrasts > BLANK_RANGE)
        if len(rows) < 3:
            return None
        middle = _normalised(self._greys[rows[len(rows) // 2]])
        return float(np.percentile([1 - _normalised(self._greys[row]) @ middle for row in rows], 90))


def _normalised(grey: Frame) -> NDArray[np.float32]:
    centred = grey - grey.mean(dtype=np.float32)
    return centred / max(np.linalg.norm(centred), 1e-6)


def check_start(video: Start, wanted: Start | None) -> tuple[list[str], list[Defect]]:
    """The warnings and defects of frame 0. `wanted` is the input image or the truth's frame 0, if there is either."""
    warnings, defects = oddities(video, wanted), list[Defect]()
    if wanted is None:
        return warnings, defects
    if not wanted.blank and video.blank:
        defects.append("wrong_start")
    elif not wanted.blank and not warnings and not _same_view(video, wanted):
        defects.append("wrong_start")
        warnings.append(
            "Frame 0 does not show this sample's input. Check that the video is this sample's, and not its "
            "neighbour's, as when videos are numbered from 0 and clips from 1."
        )
    return warnings + colour_curves(video.hdr, wanted.hdr), defects


def check_blank(video: Thumbnails, truth: Thumbnails | None, partners: Sequence[int]) -> tuple[list[str], list[Defect]]:
    """Frames after the first that are one colour, where the truth frame in `partners` is not."""
    frames = [index for index in video.frames if index]

    def is_blank(index: int) -> bool:
        if video.contrast(index) > BLANK_RANGE:
            return False
        return truth is None or truth.contrast(partners[index]) > 2 * BLANK_RANGE

    blank = np.array([is_blank(index) for index in frames], bool)
    if not blank.any():
        return [], []
    spans = [(frames[start], frames[end - 1]) for start, end in runs(blank)]
    where = ", ".join(str(first) if first == last else f"{first} to {last}" for first, last in spans[:3])
    more = f" and {len(spans) - 3} more stretches" if len(spans) > 3 else ""
    about = "at" if len(frames) == frames[-1] else "at about"
    warning = f"The video is blank {about} frames {where}{more}. Check for NaN in the model's output."
    return [warning], ["goes_blank"] if blank.mean() >= _BLANK_SHARE else []


def check_end(
    video: Thumbnails, truth: Thumbnails, pairs: Sequence[tuple[int, int]], file_indices: Sequence[int]
) -> list[str]:
    """A warning for a video that is spread over its whole truth, and shows only the first part of it."""
    partners = [partner for _, partner in pairs]

    def shown_at(share: float) -> float | None:
        """How far along the truth the frame is that the video shows at this share of its length."""
        place = round(share * (len(pairs) - 1))
        frame, _ = pairs[place]
        differences = video.differences(frame, truth, partners)
        best = int(differences.argmin())
        is_clear = differences[best] < min(_SAME_FRAME, differences[place] / 3)
        return best / (len(pairs) - 1) if is_clear else None

    end, middle = shown_at(1), shown_at(0.5)
    if end is None or middle is None or end < _LEAST_PART or abs(middle - end / 2) > _LEAST_PART:
        return []
    last = file_indices[partners[round(end * (len(pairs) - 1))]]
    return [
        f"The video seems to end near frame {last} of its ground truth, but is spread over all of it. If it is of "
        'that part alone, give its line "end_frame", and "stride" if it has a lower frame rate.'
    ]


def check_bars(video: Thumbnails) -> list[str]:
    """A warning for a video whose revisit gain is measured."""
    if not video.has_bars():
        return []
    return [
        "The video has black bars. They count as part of the view, so its revisit gain and its measured turn "
        "can be far off. Crop them off, also from an input or a ground truth that has them."
    ]


def stands_still(video: Thumbnails, truth: Thumbnails | None) -> bool:
    """Whether it shows one picture throughout, though its truth, if it has one, does not."""
    change = video.change()
    if change is None or change >= _STILL:
        return False
    return truth is None or (truth.change() or 0) > _MOVING


def _same_view(video: Start, wanted: Start) -> bool:
    """A model may start a little way along its path, so any shift within reach will do."""
    a, b = (start.thumbnail.mean(axis=2) for start in (video, wanted))
    return best_shift(a, b)[0] >= _SAME_LAYOUT or best_shift(_detail(a), _detail(b))[0] >= _SAME_DETAIL


def _detail(grey: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(grey - cv2.GaussianBlur(grey, (0, 0), 3), np.float32)
