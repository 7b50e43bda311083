"""The revisit gain: of the view that left the picture, the share that came back. docs/memory.md has the method."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cache
from itertools import repeat
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from memtax.core.protocol import Frame
from memtax.media.read import Source, read_frames
from memtax.metrics.camera import Commanded
from memtax.metrics.camera.check import MotionWatcher
from memtax.metrics.camera.tracking import TRACKING_SIZE, Motion, small_grey
from memtax.metrics.memory import GAIN_VERSION, GAIN_WITHOUT_MEMORY
from memtax.metrics.memory.alignment import Matrix, as_homography
from memtax.metrics.memory.cells import COLUMNS, Cells, Likeness, Mask, Picture, carried_out, shown_by
from memtax.metrics.memory.chance import control_frames, found_by_chance
from memtax.metrics.memory.obedience import (
    before_any_cut,
    credit_for_arriving,
    credit_for_leaving,
    credit_for_turning,
    has_arrived,
    why_nothing_came_back,
)
from memtax.metrics.memory.plan import LEAST_LEFT, Outing, PlannedRevisit, RevisitPlan, Turn
from memtax.metrics.memory.steps import Steps
from memtax.metrics.metric import Watcher
from memtax.metrics.scores import Revisit, Revisits

_KEPT_FRAMES = 64
"""How many frames are kept between a view and its revisit. An alignment bridges the turn between two of them."""
_EARLY, _LATE = 1 / 8, 1 / 4
"""How far from the commanded return a view may come back, as shares of the time since it was seen."""
_LEAST_SHOWN = 0.6
"""A camera that misses its aim is forgiven what falls outside its picture, down to this share of what left."""
_UNCHANGED = 0.9
"""How surely a ground truth must show a cell again for a model to be asked for it."""


@dataclass(frozen=True)
class _Comeback:
    """What one frame shows of a view that had left."""

    gain: float
    frame: int
    alignment: Matrix
    tested: Cells
    """How much each cell counts: it left, shows something that should last, and is not found by chance."""
    found: Cells
    shown: Mask


class GainWatcher(Watcher):
    """Keeps what the gain needs of a video, or of its ground truth. That does not grow with the video's length.

    Frame numbers are the video's, so a context's are negative.
    """

    def __init__(
        self, plan: RevisitPlan, frames: int, commanded: Commanded, context: tuple[Source, int] | None
    ) -> None:
        """`context` is the frames up to the video's first, and how many come before that one."""
        self._plan, self._length, self._commanded, self._context = plan, frames, commanded, context
        wanted: set[int] = set()
        for revisit in plan.revisits:
            wanted |= _frames_to_keep(*plan.frames_of(revisit, frames), frames)
        self.frames = {frame: row for row, frame in enumerate(sorted(wanted))}
        self._greys = np.empty((len(wanted), *TRACKING_SIZE[::-1]), np.uint8)
        self._context_frames = -min(0, *wanted)
        """How far back into the context the earliest view lies."""

    def see(self, index: int, frame: Frame) -> None:
        self._greys[self.frames[index]] = small_grey(frame)

    def outings(self, motion: Motion) -> list[Outing]:
        """For a ground truth, after its last frame: what it shows of each planned revisit."""
        steps = self._steps_with_context(motion)
        return [self._outing(revisit, steps, is_tracked=not motion.obstacle) for revisit in self._plan.revisits]

    def revisits(self, motion: Motion, truths: Sequence[Outing], pool: Executor) -> Revisits:
        """For a model's video, after its last frame. `truths` are the ground truth's `outings`, if there is one.

        This waits for work on the pool, so it must not run there.
        """
        steps = self._steps_with_context(motion)
        scoring, small_shares = [], []
        for revisit, truth in zip(self._plan.revisits, truths or repeat(Outing()), strict=False):
            share = min((outing.share for outing in (revisit.outing, truth) if outing.share is not None), default=1.0)
            if share < LEAST_LEFT:
                small_shares.append(share)
            else:
                scoring.append(pool.submit(self._revisit, revisit, truth, steps))
        pairs = [future.result() for future in scoring]
        if not pairs:
            reason = f"only {int(100 * max(small_shares))}% of the sample's view leaves the picture and comes back"
            return Revisits(version=GAIN_VERSION, reason=f"{reason}, and {LEAST_LEFT:.0%} must")
        reason = "; ".join(dict.fromkeys(pair.reason for pair in pairs if pair.reason))
        left = fmean(pair.left for pair in pairs)
        return Revisits(version=GAIN_VERSION, pairs=pairs, left=left, reason=reason or None)

    def _steps_with_context(self, motion: Motion) -> Steps:
        """The video's steps, after those of its context. This reads the context, and keeps its wanted frames."""
        if not self._context_frames:
            return Steps.of(motion)
        assert self._context
        source, before = self._context
        earliest = -self._context_frames
        tracker = MotionWatcher(range(self._context_frames + 1), self._commanded, flow=True)
        for index, frame in enumerate(read_frames(source), -before):
            if index >= earliest:
                tracker.see(index - earliest, frame)
            if index < 0 and index in self.frames:
                self.see(index, frame)
        return Steps.of(tracker.motion, earliest).followed_by(Steps.of(motion))

    def _picture(self, frame: int) -> Picture:
        return Picture(self._greys[self.frames[frame]])

    def _likeness_to(self, view: Picture) -> Likeness:
        return cache(lambda frame: view.likeness(self._picture(frame)))

    def _outing(self, revisit: PlannedRevisit, steps: Steps, *, is_tracked: bool) -> Outing:
        first, again = self._plan.frames_of(revisit, self._length)
        absence, view = steps.between(first, again), self._picture(first)
        if absence.is_untracked or not view.weights.any():
            return Outing()
        left = view.weights * _left_by(again, first, carried_out(absence.flow))
        best = self._best_comeback(view, {again: left})
        lasting = best.shown & (best.found >= _UNCHANGED)
        share = (left * lasting).sum() / view.weights.sum()
        turn = Turn.of(steps.between(max(first, 0), again).turns) if is_tracked else None
        return Outing(share=share, turn=turn, lasting=lasting.tolist())

    def _revisit(self, revisit: PlannedRevisit, truth: Outing, steps: Steps) -> Revisit:
        """A revisit that the camera did not make gains 0, and is never dropped."""
        first, again = self._plan.frames_of(revisit, self._length)
        earliest, latest = _window(first, again, self._length)
        view, outside = self._picture(first), carried_out(steps.between(first, latest).flow)
        # The model answers for the camera only from its own first frame on.
        start = max(first, 0)
        asked = revisit.outing.turn or truth.turn

        # Three frames are tried: the one that is most on time, and the two that look most like the view.
        likeness = self._likeness_to(view)
        returns = {
            frame: before_any_cut(frame, steps.between(start, frame), self.frames, likeness)
            for frame in self.frames
            if earliest <= frame <= latest
        }
        uncut = sorted(set(returns.values()))
        arrivals = [frame for frame in uncut if has_arrived(steps.between(start, frame), asked, self._commanded)]
        on_time = min(arrivals, key=lambda frame: abs(frame - again), default=again)
        likeliest = sorted(arrivals, key=likeness)[-2:]

        chance = self._chance(view, steps.between(first, again), outside, likeness, revisit.outing.turn)
        weights = view.weights * (1 - chance)
        if truth.lasting:
            weights *= truth.lasting
        tested = {frame: weights * _left_by(frame, first, outside) for frame in (on_time, *likeliest)}
        best = self._best_comeback(view, tested)

        end = max(best.frame, again)
        made = steps.between(start, end)
        left = view.weights[_left_by(end, first, outside)].sum() / max(view.weights.sum(), 1e-9)
        credits = [
            credit_for_leaving(left, made),
            credit_for_turning(made, asked, self._commanded, on_the_spot=revisit.on_the_spot),
            credit_for_arriving(bool(arrivals), asked),
        ]
        share, reason = min(credits, key=lambda credit: credit.share)
        if not reason and best.gain <= GAIN_WITHOUT_MEMORY:
            cuts_back = returns[again] != again
            reason = why_nothing_came_back(steps.between(start, again), asked, self._commanded, cuts_back=cuts_back)
        away = revisit.pairing.away
        return Revisit(
            frames=(first, best.frame),
            gain=round(share * best.gain, 6),
            left=round(left, 4),
            reason=reason,
            away=None if away is None else round(away * self._length / self._plan.steps),
            kind=revisit.pairing.kind,
            alignment=as_homography(best.alignment),
            cells=_map_of(best),
        )

    def _best_comeback(self, view: Picture, tested: Mapping[int, Cells]) -> _Comeback:
        """`tested` has, for each frame to try, how much each cell counts. A tie goes to the first."""
        comebacks = []
        for frame, weights in tested.items():
            picture = self._picture(frame)
            for alignment in view.alignments(picture):
                comebacks.append(_comeback(view, weights, frame, picture, alignment))
                if comebacks[-1].gain >= 1:
                    return comebacks[-1]
        return max(comebacks, key=lambda comeback: comeback.gain)

    def _chance(self, view: Picture, absence: Steps, outside: Mask, likeness: Likeness, turn: Turn | None) -> Cells:
        """How surely each cell is found while the view is away. `turn` is the one that the sample's poses make."""
        controls = control_frames(absence, outside, self.frames, likeness, on_a_lap=turn is not None and turn.is_lap)
        return found_by_chance(view, [self._picture(frame) for frame in controls])


def _window(first: int, again: int, frames: int) -> tuple[int, int]:
    """The first and the last frame at which a return counts. The frames that a model was given are never one."""
    gap = again - first
    return max(again - int(_EARLY * gap), min(again, 1)), min(again + int(_LATE * gap), frames - 1)


def _frames_to_keep(first: int, again: int, frames: int) -> set[int]:
    step = max(math.ceil((again - first) / _KEPT_FRAMES), 1)
    _, latest = _window(first, again, frames)
    return {first, max(first, 0), again, latest, *(frame for frame in range(first, latest) if frame % step == 0)}


def _left_by(frame: int, first: int, outside: Mask) -> Mask:
    """The cells that have been out of the picture by this frame. `outside` starts at the frame `first`.

    What left and came back within a context is in the model's input, so it shows no memory.
    """
    return np.asarray(outside[max(-first, 0) : frame - first + 1].any(axis=0))


def _comeback(view: Picture, tested: Cells, frame: int, picture: Picture, alignment: Matrix) -> _Comeback:
    found, shown = view.found_in(picture, alignment), shown_by(alignment)
    # A few cells can be found by luck, so they never make a whole gain, even in a view that is mostly blank.
    fewest = LEAST_LEFT * max(view.weights.sum(), len(tested) / 4)
    whole = max(tested[shown].sum(), _LEAST_SHOWN * tested.sum(), fewest)
    return _Comeback(float((tested * found)[shown].sum() / whole), frame, alignment, tested, found, shown)


def _map_of(comeback: _Comeback) -> list[str]:
    """The rows of marks that `Revisit.cells` describes."""
    marks: NDArray[np.str_] = (9 * comeback.found).round().astype(int).astype(str)
    marks[~comeback.shown] = "-"
    marks[comeback.tested < 0.5] = "."
    return ["".join(row) for row in marks.reshape(-1, COLUMNS)]
