"""Frames that are scored only after the whole video has been read."""

from __future__ import annotations

from collections.abc import Container

from memtax.core.protocol import Frame
from memtax.metrics.kernels.resize import resizer
from memtax.metrics.metric import Watcher
from memtax.metrics.profiles import Size
from memtax.metrics.settings import Scoring


class KeptFrames(Watcher):
    """Most are only searched, at a small size. So one is resized when it is scored, unless it is too large to keep."""

    def __init__(self, frames: Container[int], scoring: Scoring, size: Size) -> None:
        self.frames, self._size = frames, size
        self._resize = resizer(scoring.profile.filter, scoring.kernels)
        self.pictures: dict[int, Frame] = {}

    def see(self, index: int, frame: Frame) -> None:
        is_large = frame.shape[0] * frame.shape[1] > 2 * self._size[0] * self._size[1]
        self.pictures[index] = self._resize(frame, *self._size) if is_large else frame

    def resized(self, index: int) -> Frame:
        return self._resize(self.pictures[index], *self._size)
