"""One video's memory scores: the revisit gain, and the aligned scores of the frame that came back."""

from __future__ import annotations

from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

from memtax.core.camera import Lens
from memtax.metrics.camera.tracking import Motion
from memtax.metrics.columns import aligned_name
from memtax.metrics.engine.comparison import FramePairs, VideoOptions
from memtax.metrics.engine.kept_frames import KeptFrames
from memtax.metrics.engine.pairs import PairScorer, mean_readings
from memtax.metrics.engine.truth import TruthFacts
from memtax.metrics.memory import GAIN_VERSION
from memtax.metrics.memory.alignment import overlap
from memtax.metrics.memory.closure import ClosureSearch
from memtax.metrics.memory.gain import GainWatcher
from memtax.metrics.memory.plan import RevisitPlan, plan_revisits
from memtax.metrics.scores import METRICS, Revisits
from memtax.metrics.settings import Scoring


class MemoryScorer:
    def __init__(self, frames: int, comparison: FramePairs, scoring: Scoring, options: VideoOptions) -> None:
        self._comparison, self._scoring, self._options = comparison, scoring, options
        self.plan = RevisitPlan(frames, [])
        self.search: ClosureSearch | None = None
        if not options.gain:
            return
        path = options.commanded
        if options.sample_poses is not None:
            path = replace(path, poses=options.sample_poses)
        context_poses = options.context[1] if options.context else None
        self.plan = plan_revisits(path, context_poses, frames, comparison.closure_frame)
        # Closure of a single frame has nothing to search.
        if comparison.closure_frame:
            self.search = ClosureSearch(options.commanded.poses, frames, comparison.closure_frame)

    @property
    def has_work(self) -> bool:
        """If so, it needs the camera's motion, and frames are kept for it."""
        return bool(self.search or self.plan.revisits)

    def gain_watcher(self, frames: int) -> GainWatcher | None:
        """A new one, for the video or for its truth. None if the path has no revisit."""
        if not self.plan.revisits:
            return None
        context = None
        if self._options.context:
            source, poses = self._options.context
            context = source, len(poses) - 1
        return GainWatcher(self.plan, frames, self._options.commanded, context)

    def revisits(self, gain: GainWatcher | None, motion: Motion | None, truth: TruthFacts, pool: Executor) -> Revisits:
        if gain and motion:
            return gain.revisits(motion, truth.outings, pool)
        return Revisits(version=GAIN_VERSION, reason=self.plan.reason)

    def aligned_scores(
        self, frames: KeptFrames, references: KeptFrames, motion: Motion | None, lens: Lens, scorer: PairScorer
    ) -> dict[str, Any]:
        """By their fields in `Scores`. `references` holds the view that the video should come back to."""
        if not self.search or not motion:
            return {}
        reference = references.resized(self._comparison.closure_partner)
        match = self.search.search(reference, frames.pictures, motion, lens)
        earlier, later = overlap(reference, frames.resized(match.frame), match.alignment)
        values: dict[str, Any] = dict.fromkeys(metric.name for metric in self._scoring.pairwise)
        if min(earlier.shape[:2]) >= self._scoring.smallest_side:
            # Overlaps come in every size, so they are not measured in batches.
            values = mean_readings([scorer.unbatched().score(later, earlier)])
        return {aligned_name(name): value for name, value in values.items() if name in METRICS} | {"aligned": match}
