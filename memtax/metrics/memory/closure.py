"""Which frames of a video show one view twice. The poses say which views are tested, and the video when it is back."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from memtax.core.camera import Lens, Poses
from memtax.core.protocol import Frame, pair_frames
from memtax.core.revisits import SHORTEST_CONTROL, Kind, Pairing, find_revisits, retraces, runs
from memtax.core.views import Views
from memtax.metrics.camera import Commanded
from memtax.metrics.camera.rotations import angles_between, summed_turns
from memtax.metrics.camera.tracking import Motion
from memtax.metrics.memory.alignment import REACH, best_match
from memtax.metrics.scores import Homography

_SPREAD_FRAMES = 80
"""So many frames, evenly spread, are kept for the search. An alignment makes up for the turn between two of them."""
_NEARBY = 4
"""All frames this near a commanded return are searched too, since tracking drifts."""
_NEAREST = 3
"""How many of the kept frames are searched where the camera was measured to be nearest."""
_OUT_OF_VIEW = 0.9
"""A view has been left at this measured shift. It is under 1 to allow for the error of measuring."""
_UNRELATED = 2 * REACH
"""The least shift between the views of a control."""
_MOST_LOST = 0.1

Pairings = list[Pairing] | str
"""A path's revisits, or why it has none."""


@dataclass(frozen=True)
class Match:
    frames: tuple[int, int]
    alignment: Homography


@dataclass(frozen=True)
class FoundRevisit:
    revisit: Match
    control: Match
    away: int
    kind: Kind
    missed_deg: float | None


class CommandedPath:
    """A video's commanded path, after its context's. Frame numbers are the video's, so a context's are negative."""

    def __init__(self, commanded: Commanded, frames: int, context_poses: Poses | None = None) -> None:
        self.frames = frames
        self.before = 0 if context_poses is None else len(context_poses) - 1
        self.poses: Poses | None = None
        self.pairings: Pairings = "the sample has no poses"
        if commanded.poses is None:
            return
        self.poses = commanded.poses[pair_frames(frames, len(commanded.poses))].astype(np.float64)
        if context_poses is not None:
            self.poses = np.concatenate([context_poses[:-1], self.poses])
        if commanded.hfov is None or commanded.vfov is None:
            self.pairings = "the sample's field of view is not known"
        else:
            self.pairings = _pairings(self.poses.tobytes(), Lens(commanded.hfov, commanded.vfov), self.before)

    @property
    def revisits(self) -> list[Pairing]:
        return [] if isinstance(self.pairings, str) else self.pairings

    def retraced(self, closure_frame: int | None, lens: Lens) -> list[tuple[int, int]]:
        """The stretches, up to a revisit or to closure, over which the path comes back the way that it went."""
        if self.poses is None:
            return []
        spans = [one.revisit for one in self.revisits if one.revisit[0] >= 0]
        if closure_frame is not None:
            spans.append((0, closure_frame))
        views = Views(self.poses[self.before :], lens)
        return [span for span in dict.fromkeys(spans) if retraces(views, *span)]

    def frames_to_keep(self, closure_frame: int | None, *, gain: bool) -> set[int]:
        """What the searches may need. The number of them does not grow with the video's length."""
        revisits = self.revisits if gain else []
        returns = [one.revisit[1] for one in revisits]
        if closure_frame is not None:
            returns.append(closure_frame)
        if not returns:
            return set()
        # No search starts before half way to its return. A control's earlier frame may be anywhere.
        start = 0 if revisits else min(returns) // 2
        kept = {0, *range(start, self.frames, math.ceil(self.frames / _SPREAD_FRAMES)), self.frames - 1}
        kept |= {frame + step for frame in returns for step in range(-_NEARBY, _NEARBY + 1)} & {*range(self.frames)}
        return kept | {frame for one in revisits for frame in (*one.revisit, *one.control)}


@lru_cache(maxsize=16)
def _pairings(poses: bytes, lens: Lens, before: int) -> Pairings:
    """A task's samples share their path, and a sample's methods do."""
    found = find_revisits(Views(np.frombuffer(poses).reshape(-1, 4, 4), lens), given=before + 1)
    if isinstance(found, str):
        return found

    def in_video(pair: tuple[int, int]) -> tuple[int, int]:
        return pair[0] - before, pair[1] - before

    return [Pairing(in_video(one.revisit), in_video(one.control), one.away, one.kind) for one in found]


class RevisitSearch:
    """Searches one video's kept frames. It takes the camera's rotation as measured, and its position as commanded."""

    def __init__(self, path: CommandedPath, motion: Motion | None, frames: Mapping[int, Frame], lens: Lens) -> None:
        self._path, self._frames, self._lens = path, frames, lens
        commanded = np.tile(np.eye(4), (path.frames, 1, 1)) if path.poses is None else path.poses
        self._poses, self._tracked = commanded.copy(), False
        if motion and not motion.obstacle and motion.lost.mean() <= _MOST_LOST:
            self._poses[path.before :, :3, :3] = commanded[path.before, :3, :3] @ motion.rotations
            self._tracked = True
        self._views, self._commanded = Views(self._poses, lens), Views(commanded, lens)
        self._turns = summed_turns(self._poses[:, :3, :3])
        self._commanded_turns = None if path.poses is None else summed_turns(commanded[:, :3, :3])

    def tested(self) -> tuple[list[Pairing], str | None]:
        """The commanded revisits that this video's camera made, and what became of the others.

        A camera that made none is scored where it should have been back, so that getting lost is no escape. But one
        that moved and never left a view has nothing to remember, and would seem to remember it all.
        """
        asked = self._path.revisits
        left = [one for one in asked if self._farthest(*one.revisit) >= _OUT_OF_VIEW]
        made = [one for one in left if self._came_back(*one.revisit)]
        if len(made) == len(asked):
            return made, None
        if made:
            return made, f"the camera made only {len(made)} of the {len(asked)} revisits, and the gain is over those"
        if left:
            return left, "the camera did not come back to a view that it left, so the gain cannot show memory"
        if max(self._farthest(*one.revisit) for one in asked) <= REACH:
            return asked, "the camera hardly moved, so the gain cannot show memory"
        return [], "no revisit: the camera turned too little to leave the views that it should come back to"

    def revisit(self, pairing: Pairing) -> FoundRevisit:
        first, again = pairing.revisit
        candidates = self._candidates(first, again)
        revisit = Match(*best_match([(first, frame) for frame in candidates], self._frames, self._lens))
        back = revisit.frames[1]
        control = Match(*best_match(self._controls(pairing, back)[: len(candidates)], self._frames, self._lens))
        absences = [end - start for start, end in runs(self._shift(first, np.arange(first, back)) >= 0.5)]
        away = max(absences, default=pairing.away) if self._tracked else pairing.away
        missed = None
        if self._tracked:
            rotations = self._poses[:, :3, :3]
            nearest = next(iter(self._nearest(first, again)), again) + self._path.before
            missed = round(float(angles_between(rotations[first + self._path.before], rotations[nearest])), 2)
        return FoundRevisit(revisit, control, away, pairing.kind, missed)

    def closure(self, reference: Frame, closure_frame: int) -> Match:
        """The frame that best shows the reference again. In the match, frame 0 stands for the reference."""
        pairs = [(0, frame) for frame in self._candidates(0, closure_frame) if frame]
        return Match(*best_match(pairs, {**self._frames, 0: reference}, self._lens))

    def _candidates(self, first: int, again: int) -> list[int]:
        """The frames round the commanded return, and those at which the camera was measured to be nearest."""
        nearby = [frame for frame in self._frames if abs(frame - again) <= min(_NEARBY, (again - first) // 8)]
        nearest = self._nearest(first, again) if self._tracked and self._came_back(first, again) else []
        kept = [frame for frame in nearest if frame in self._frames][:_NEAREST]
        return list(dict.fromkeys([*sorted(nearby, key=lambda frame: abs(frame - again)), *kept]))

    def _controls(self, pairing: Pairing, back: int) -> list[tuple[int, int]]:
        """Pairs no further apart in time than the revisit, whose views are too far apart for any search to align.

        They share a frame with the revisit if they can: the input, or else the returning frame. If the camera hardly
        moved there are none, and the commanded control stands.
        """
        first, before = pairing.revisit[0], self._path.before
        gaps = range(back - first, math.ceil(SHORTEST_CONTROL * (back - first)) - 1, -1)
        choices = [[(first, first + gap) for gap in gaps], [(back - gap, back) for gap in gaps]]
        if pairing.kind != "input":
            choices.reverse()
        choices.append([(pairing.control[0], pairing.control[0] + gap) for gap in gaps])
        for choice in choices:
            kept = np.array([(a, b) for a, b in choice if a in self._frames and b in self._frames and b > 0], int)
            a, b = kept.reshape(-1, 2).T + before
            apart = np.minimum(self._views.shift(a, b), self._commanded.shift(a, b)).clip(max=1)
            if order := [place for place in np.argsort(-apart, kind="stable") if apart[place] >= _UNRELATED]:
                return [(int(kept[place, 0]), int(kept[place, 1])) for place in order]
        return [pairing.control]

    def _window(self, first: int, again: int) -> np.ndarray:
        """The frames at which a return counts: within half the commanded gap, and after the camera has been away."""
        gap = again - first
        frames = np.arange(first, min(again + gap // 2 + 1, self._path.frames))
        away_from = frames[self._shift(first, frames).clip(max=_OUT_OF_VIEW).argmax()]
        return frames[frames >= min(max(first + gap // 2, away_from, 1), again)]

    def _nearest(self, first: int, again: int) -> list[int]:
        """Nearest first. A camera that was told to go full circle does not get there by turning back."""
        frames, before = self._window(first, again), self._path.before
        if self._commanded_turns is not None:
            asked = self._commanded_turns[again + before] - self._commanded_turns[first + before]
            turned = self._turns[frames + before] - self._turns[first + before]
            frames = frames[np.linalg.norm(turned - asked, axis=1) < 180]
        mismatch = self._views.mismatch(first + before, frames + before).round(1)
        return frames[np.lexsort((abs(frames - again), mismatch))].tolist()

    def _came_back(self, first: int, again: int) -> bool:
        nearest = self._nearest(first, again)
        return bool(nearest and self._shift(first, nearest[0]) <= REACH)

    def _farthest(self, first: int, again: int) -> float:
        return float(self._shift(first, np.arange(first, again + 1)).max())

    def _shift(self, a: int | np.ndarray, b: int | np.ndarray) -> np.ndarray:
        return self._views.shift(a + self._path.before, b + self._path.before)
