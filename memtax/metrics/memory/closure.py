"""The frame that the aligned scores compare with the first view. The poses say when to look, and the video where."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from memtax.core.camera import Lens, Poses
from memtax.core.protocol import Frame, pair_frames
from memtax.core.views import Views
from memtax.metrics.camera.rotations import summed_turns
from memtax.metrics.camera.tracking import Motion
from memtax.metrics.memory.alignment import REACH, best_match
from memtax.metrics.scores import AlignedClosure

_SPREAD_FRAMES = 80
"""This many frames are spread over the video, and kept if in the window. An alignment bridges the turn between two."""
_NEARBY = 4
"""All frames this near the commanded return are searched too, since tracking drifts."""
_NEAREST = 3
"""How many of the kept frames are searched where the camera was measured to be nearest."""
_OUT_OF_VIEW = 0.9
"""A view has been left at this measured shift. It is under 1 to allow for the error of measuring."""
_MOST_LOST = 0.1


class ClosureSearch:
    def __init__(self, poses: Poses | None, frames: int, closure_frame: int) -> None:
        """The commanded `poses` are spread evenly over the frames."""
        self._poses = None if poses is None else poses[pair_frames(frames, len(poses))].astype(np.float64)
        self._length, self._closure_frame = frames, closure_frame
        self._window = range(max(closure_frame // 2, 1), min(closure_frame + closure_frame // 2 + 1, frames))
        spread = {*range(0, frames, math.ceil(frames / _SPREAD_FRAMES)), frames - 1}
        nearby = range(closure_frame - _NEARBY, closure_frame + _NEARBY + 1)
        self.frames = {frame for frame in (*spread, *nearby) if frame in self._window}
        """The frames that the search may need. Their number does not grow with the video's length."""

    def search(self, reference: Frame, pictures: Mapping[int, Frame], motion: Motion, lens: Lens) -> AlignedClosure:
        """The frame that best shows the reference: round the commanded return, or where the camera was nearest."""
        reach = min(_NEARBY, self._closure_frame // 8)
        nearby = [frame for frame in sorted(self.frames) if self._frames_from_return(frame) <= reach]
        nearest = [frame for frame in self._nearest(motion, lens) if frame in self.frames][:_NEAREST]
        candidates = {frame: pictures[frame] for frame in (*sorted(nearby, key=self._frames_from_return), *nearest)}
        frame, alignment = best_match(reference, candidates, lens)
        return AlignedClosure(frame=frame, alignment=alignment)

    def _frames_from_return(self, frame: int) -> int:
        return abs(frame - self._closure_frame)

    def _nearest(self, motion: Motion, lens: Lens) -> list[int]:
        """Nearest first, by the measured rotation and the commanded position. Empty if the camera did not come back."""
        if motion.obstacle or motion.lost.mean() > _MOST_LOST:
            return []
        poses = np.tile(np.eye(4), (self._length, 1, 1)) if self._poses is None else self._poses.copy()
        poses[:, :3, :3] = poses[0, :3, :3] @ motion.rotations
        views, frames = Views(poses, lens), np.array(self._window)
        first_away = views.shift(0, slice(self._window.stop)).clip(max=_OUT_OF_VIEW).argmax()
        frames = frames[frames >= min(int(first_away), self._closure_frame)]
        if self._poses is not None:
            # A camera that was told to go full circle does not get there by turning back.
            asked = summed_turns(self._poses[:, :3, :3])[self._closure_frame]
            frames = frames[np.linalg.norm(motion.turns[frames] - asked, axis=1) < 180]
        mismatches, delays = views.mismatch(0, frames).round(1), abs(frames - self._closure_frame)
        nearest = frames[np.lexsort((delays, mismatches))].tolist()
        return nearest if nearest and views.shift(0, nearest[0]) <= REACH else []
