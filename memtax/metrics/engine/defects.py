"""Whether a video is what it should be: how it starts, whether it is blank or still, and its length."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from memtax.core.protocol import Frame
from memtax.media.oddities import IS_A_CROP, Start
from memtax.media.read import Source, hdr_tag
from memtax.metrics.checks import defects
from memtax.metrics.checks.lengths import length_warnings
from memtax.metrics.columns import CYCLE_PHASES
from memtax.metrics.engine.comparison import FramePairs, VideoOptions
from memtax.metrics.engine.pipeline import Reads
from memtax.metrics.engine.truth import Truth, TruthScorer
from memtax.metrics.metric import Watcher
from memtax.metrics.scores import Defect

_GLANCES = 32
"""How many frames are checked for defects where nothing else would convert them all."""


class _StartCheck(Watcher):
    """A watcher, so that no pair waits for it."""

    frames = (0,)

    def __init__(self, video: Source, options: VideoOptions, truth: Truth | None, truth_frame: Frame | None) -> None:
        self._video, self._options = video, options
        self._truth, self._truth_frame = truth, truth_frame

    def see(self, index: int, frame: Frame) -> None:
        wanted = self._wanted()
        start = Start(frame, hdr_tag(self._video) if wanted else None, given_size=self._options.given_size)
        self.warnings, self.defects = defects.check_start(start, wanted)

    def _wanted(self) -> Start | None:
        if self._truth and self._truth_frame is not None:
            return self._truth.start(self._truth_frame)
        if self._options.input_image is not None:
            return Start(self._options.input_image, only_frame=True)
        return None


@dataclass(frozen=True)
class Findings:
    warnings: list[str]
    defects: list[Defect]

    @property
    def cropped(self) -> bool:
        return any(warning.startswith(IS_A_CROP) for warning in self.warnings)


class DefectChecks:
    def __init__(
        self, reads: Reads, options: VideoOptions, truth: Truth | None, truth_frame: Frame | None, *, every_frame: bool
    ) -> None:
        """`truth_frame` is the truth's frame 0. Without `every_frame`, only a few of the video's are looked at."""
        self._frames, self._options, self._truth = reads.frames, options, truth
        step = 1 if every_frame else math.ceil(reads.frames / _GLANCES)
        self._thumbnails = defects.Thumbnails({*range(0, reads.frames, step), reads.frames - 1})
        self._start = _StartCheck(reads.video, options, truth, truth_frame)
        self.watchers: list[Watcher] = [self._start, self._thumbnails]

    def findings(self, comparison: FramePairs, truth_scorer: TruthScorer | None, *, has_gain: bool) -> Findings:
        """`truth_scorer` is None for closure."""
        own, options = self._thumbnails, self._options
        truths = truth_scorer.thumbnails if truth_scorer else None
        blank_warnings, blank_defects = defects.check_blank(own, truths, truth_scorer.partners if truth_scorer else ())
        warnings, found = self._start.warnings + blank_warnings, self._start.defects + blank_defects
        poses = options.commanded.poses
        told_to_stay = not truth_scorer and poses is not None and np.allclose(poses, poses[0], atol=0.05)
        if not told_to_stay and defects.stands_still(own, truths):
            found.append("no_motion")
        if has_gain:
            warnings += defects.check_bars(own)
        if truth_scorer and self._truth:
            warnings += length_warnings(self._frames, self._truth.frames, options.asked_frames)
            if options.may_end_early:
                way_out = comparison.phases.get(CYCLE_PHASES[0], comparison.whole)
                warnings += defects.check_end(own, truth_scorer.thumbnails, way_out, self._truth.file_indices)
        return Findings(warnings, found)
