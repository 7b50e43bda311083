"""What is measured of a ground truth itself. It serves every method's video of one length, so it is measured once."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from memtax.core.camera import Poses
from memtax.core.files import WriteError, write_text
from memtax.core.protocol import Frame, pair_frames
from memtax.core.records import Record
from memtax.media.oddities import Start
from memtax.media.read import Picked, Source, count_frames, hdr_tag
from memtax.metrics.camera import Commanded
from memtax.metrics.camera.check import MotionWatcher
from memtax.metrics.camera.rotations import nearest_rotation, spread
from memtax.metrics.checks.defects import Thumbnails
from memtax.metrics.engine.comparison import Indices
from memtax.metrics.engine.pairs import mean_readings
from memtax.metrics.engine.pipeline import Reads
from memtax.metrics.memory.gain import GainWatcher
from memtax.metrics.memory.plan import Outing
from memtax.metrics.profiles import Size
from memtax.metrics.scores import Means, Phase


class TruthFacts(Record):
    still: Means | None = None
    rotations: list[list[float]] = []
    """For each frame of the video, the truth's measured rotation, row by row. Empty if it was not measured."""
    obstacle: str | None = None
    """Why it could not be."""
    outings: list[Outing] = []
    """One for each planned revisit."""

    @property
    def poses(self) -> Poses | None:
        if not self.rotations:
            return None
        poses = np.tile(np.eye(4), (len(self.rotations), 1, 1))
        poses[:, :3, :3] = np.reshape(self.rotations, (-1, 3, 3))
        return poses


class TruthScorer:
    """Measures the facts for videos of one length and scoring size, in the pass of the first such video."""

    def __init__(self, truth_frames: int, frames: int, file: Path | None) -> None:
        """`file` keeps the facts from one pass to the next."""
        self.partners = pair_frames(frames, truth_frames)
        self.thumbnails = Thumbnails(frozenset(self.partners))
        self._file, self._facts = file, None
        self._reads: Reads | None = None
        self._truth_frames = truth_frames
        self._tracker: MotionWatcher | None = None
        self._views: GainWatcher | None = None
        if file:
            with suppress(OSError, ValidationError):
                self._facts = TruthFacts.model_validate_json(file.read_bytes())

    def join(
        self,
        reads: Reads,
        phases: Mapping[str, list[Indices]],
        *,
        still: bool,
        track: Commanded | None,
        views: GainWatcher | None,
    ) -> None:
        """Add to a video's reads whatever no other video's have. `views` needs `track`."""
        if self._reads:
            return
        self._reads, self._phases = reads, phases
        if track and not self._facts:
            # On every frame, so that no video's length decides whether the truth can be tracked.
            self._tracker = MotionWatcher(range(self._truth_frames), track, flow=bool(views))
            self._views = views
        if still and not self._facts:
            reads.still_frames = {partner for _, partner in reads.pairs}
        watchers = (self.thumbnails, self._tracker, self._views)
        reads.truth_watchers = [*reads.truth_watchers, *(watcher for watcher in watchers if watcher)]

    def facts(self) -> TruthFacts:
        if not self._facts:
            self._facts = TruthFacts(still=self._still(), outings=self._outings(), **self._motion())
            if self._file:
                with suppress(WriteError):
                    write_text(self._file, self._facts.model_dump_json())
        return self._facts

    def _still(self) -> Means | None:
        if not self._reads or not (readings := self._reads.still_readings):
            return None
        phases = {
            name: Phase(first=pairs[0][0], last=pairs[-1][0], **mean_readings([readings[0, j] for _, j in pairs]))
            for name, pairs in self._phases.items()
        }
        return Means(phases=phases, **mean_readings([readings[0, partner] for partner in self.partners]))

    def _outings(self) -> list[Outing]:
        return self._views.outings(self._tracker.motion) if self._views and self._tracker else []

    def _motion(self) -> dict:
        if not self._tracker:
            return {}
        motion = self._tracker.motion
        if motion.obstacle:
            return {"obstacle": motion.obstacle}
        # A video that is longer than its truth has frames between the truth's.
        rotations = nearest_rotation(spread(motion.rotations, len(self.partners)))
        return {"rotations": rotations.reshape(-1, 9).round(7).tolist()}


class Truth:
    """A ground truth or an input image, with what the videos that are compared with it share."""

    def __init__(self, source: Source, frames: int, folder: Path | None = None) -> None:
        """`folder` keeps what is measured of it. It must be another one for other scoring settings."""
        self.source, self.frames, self._folder = source, frames, folder
        self._start: Start | None = None
        self._scorers: dict[tuple[int, Size], TruthScorer] = {}
        self._lock = threading.Lock()
        self.file_indices = source.indices if isinstance(source, Picked) else range(frames)
        self.file_frames = count_frames(source.source) if isinstance(source, Picked) else frames

    def start(self, frame: Frame) -> Start:
        with self._lock:
            self._start = self._start or Start(frame, hdr_tag(self.source), only_frame=self.frames == 1)
            return self._start

    def end_pass(self) -> None:
        """A pass whose videos all fail stops early, and leaves its scorers half done."""
        self._scorers.clear()

    def scorer(self, frames: int, size: Size) -> TruthScorer:
        if (frames, size) not in self._scorers:
            file = self._folder / f"{frames}-{size[0]}x{size[1]}.json" if self._folder else None
            self._scorers[frames, size] = TruthScorer(self.frames, frames, file)
        return self._scorers[frames, size]
