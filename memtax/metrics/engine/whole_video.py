"""The metrics that give one number for a video, and not a mean over its pairs of frames."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from memtax.core.errors import MemtaxError
from memtax.core.protocol import Frame
from memtax.metrics.engine.comparison import FramePairs
from memtax.metrics.engine.kept_frames import KeptFrames
from memtax.metrics.metric import Metric, VideoKernel
from memtax.metrics.settings import Scoring


class WholeVideoMetrics:
    def __init__(self, scoring: Scoring, comparison: FramePairs) -> None:
        spans = {name: range(pairs[0][0], pairs[-1][0] + 1) for name, pairs in comparison.phases.items()}
        self.nulls: dict[str, str] = {}
        """Why each of these has no score for this video."""
        self._kernels: dict[Metric, VideoKernel | None] = {}
        for metric in scoring.metrics:
            if metric.scope != "video":
                continue
            kernel = metric.video_kernel(scoring, spans)
            if isinstance(kernel, str):
                self.nulls[metric.name] = kernel
            else:
                self._kernels[metric] = kernel
        self.watchers = [kernel for kernel in self._kernels.values() if kernel is not None]
        self.needs_all_frames = None in self._kernels.values()

    def values(
        self, frames: KeptFrames, count: int, truths: KeptFrames, partners: Sequence[int]
    ) -> dict[Metric, float | MemtaxError]:
        """`partners` are the frames of the truth to give with the video's `count` frames. There may be none."""
        values: dict[Metric, float | MemtaxError] = {}
        for metric, kernel in self._kernels.items():
            try:
                if kernel:
                    values[metric] = kernel.value()
                else:
                    truth = _stacked(truths, partners) if partners else None
                    values[metric] = metric.score_video(_stacked(frames, range(count)), truth)
            except MemtaxError as error:
                values[metric] = error
        return values


def _stacked(frames: KeptFrames, indices: Sequence[int]) -> Frame:
    return np.stack([frames.resized(index) for index in indices])
