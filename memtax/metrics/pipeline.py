"""Streaming the frames of several videos past those of one ground truth.

The calling thread takes frames in the truth's order. A pool converts and prepares each frame once, and the meter
measures the pairs. A frame is dropped after its last pair, and only a few pairs are in flight, so memory stays flat.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field

from memtax.core.errors import MemtaxError
from memtax.core.protocol import Frame
from memtax.media.read import Source
from memtax.metrics.meter import Meter, Pair, Prepared, Reading
from memtax.metrics.metric import Watcher
from memtax.metrics.profiles import Size
from memtax.metrics.streams import Coming, Stream

Indices = tuple[int, int]
Readings = dict[Indices, Reading]


@dataclass(eq=False)
class Job:
    """All that is read from one video. `compare` fills in the fields from `size` on, or sets `error`."""

    video: Source
    frames: int
    pairs: Collection[Indices]
    """A frame of the video, and the frame of the truth that it is compared with."""
    own_pairs: Collection[Indices] = ()
    """Two of its own frames. The earlier is first, and is kept until the later comes, so there must be few."""
    watchers: Sequence[Watcher] = ()
    size: Size = (0, 0)
    readings: Readings = field(default_factory=dict)
    own_readings: Readings = field(default_factory=dict)
    error: MemtaxError | None = None


Opening = Callable[[Job, Frame, Frame | None], Size]
"""Takes frame 0 of a job's video and of the truth, and gives the size at which to compare them."""


def compare(
    jobs: Sequence[Job],
    truth: tuple[Source, int] | None,
    meter: Meter,
    opening: Opening,
    advance: Callable[[int], None],
) -> None:
    """Decode each video once, and the truth, which comes with its length. `advance` is told of the pairs done."""
    with ExitStack() as stack:
        pool = stack.enter_context(meter.pool())
        queue = _Queue(meter, pool, advance)
        truths = stack.enter_context(closing(Stream(*truth, meter, pool))) if truth else None
        videos = [stack.enter_context(closing(_Video(job, meter, pool))) for job in jobs]
        start = truths.first() if truths else None
        for video in videos:
            video.open(opening, start)
        if truths:
            sound = [(number, job) for number, job in enumerate(jobs) if not job.error]
            plan = sorted((partner, frame, number) for number, job in sound for frame, partner in job.pairs)
            truths.expect((partner, jobs[number].size) for partner, _, number in plan)
            for partner, frame, number in plan:
                if all(job.error for job in jobs):
                    return
                queue.put(videos[number].up_to((frame, partner), truths.take(partner)))
            truths.finish()
        for video in videos:
            queue.put(video.rest())
        queue.finish()


@dataclass(frozen=True)
class _Waiting:
    job: Job
    indices: Indices
    frame: Coming
    truth: Coming
    own: bool = False
    """Whether an earlier frame of the video stands in for the truth."""


class _Video:
    """A job's side of the pass. Whatever is wrong with its video ends that job alone."""

    def __init__(self, job: Job, meter: Meter, pool: Executor) -> None:
        self._job = job
        self._stream = Stream(job.video, job.frames, meter, pool, job.watchers)
        self._own = deque(sorted(job.own_pairs, key=lambda pair: pair[1]))

    def open(self, opening: Opening, truth: Frame | None) -> None:
        job = self._job
        with self._guarded():
            job.size = opening(job, self._stream.first(), truth)
            frames = [*(frame for frame, _ in job.pairs), *(frame for pair in job.own_pairs for frame in pair)]
            self._stream.expect((frame, job.size) for frame in frames)

    def up_to(self, indices: Indices, truth: Coming) -> list[_Waiting]:
        """This pair with the truth, and the video's own pairs that end by then."""
        if not self._job.error:
            with self._guarded():
                pairs = self._own_pairs(until=indices[0])
                return [*pairs, _Waiting(self._job, indices, self._stream.take(indices[0]), truth)]
        return []

    def rest(self) -> list[_Waiting]:
        if not self._job.error:
            with self._guarded():
                pairs = self._own_pairs(until=self._job.frames)
                self._stream.finish()
                return pairs
        return []

    def close(self) -> None:
        self._stream.close()

    def _own_pairs(self, until: int) -> list[_Waiting]:
        pairs, take = [], self._stream.take
        while self._own and self._own[0][1] <= until:
            earlier, later = indices = self._own.popleft()
            pairs.append(_Waiting(self._job, indices, take(later), take(earlier), own=True))
        return pairs

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except MemtaxError as error:
            self._job.error = error
            self.close()


class _Queue:
    """The pairs in flight. A pair reaches the pool once its frames are ready, so no thread there waits for another."""

    def __init__(self, meter: Meter, pool: Executor, advance: Callable[[int], None]) -> None:
        self._meter, self._pool, self._advance = meter, pool, advance
        self._waiting: deque[_Waiting] = deque()
        self._places: list[tuple[Readings, Indices]] = []
        self._batch: list[Pair] = []
        self._frames: set[Prepared] = set()
        self._measuring: deque[tuple[list[tuple[Readings, Indices]], Future[list[Reading]]]] = deque()

    def put(self, pairs: Sequence[_Waiting]) -> None:
        self._waiting += pairs
        while len(self._waiting) > self._meter.pace.lead:
            self._add(self._waiting.popleft())

    def finish(self) -> None:
        while self._waiting:
            self._add(self._waiting.popleft())
        self._submit()
        self._collect(leaving=0)

    def _add(self, waiting: _Waiting) -> None:
        job, pace = waiting.job, self._meter.pace
        if not waiting.own:
            waiting.truth.result()  # A bad truth is no video's fault, so it raises.
        try:
            pair = waiting.frame.result()[job.size], waiting.truth.result()[job.size]
        except MemtaxError as error:
            job.error = job.error or error
            return
        if len(self._frames.union(pair)) > pace.frames:
            self._submit()
        self._places.append((job.own_readings if waiting.own else job.readings, waiting.indices))
        self._batch.append(pair)
        self._frames.update(pair)
        if len(self._batch) == pace.pairs:
            self._submit()

    def _submit(self) -> None:
        if self._batch:
            self._measuring.append((self._places, self._meter.submit(self._pool, self._batch)))
            self._places, self._batch, self._frames = [], [], set()
        self._collect(leaving=self._meter.pace.batches)

    def _collect(self, leaving: int) -> None:
        while len(self._measuring) > leaving:
            places, future = self._measuring.popleft()
            for (readings, indices), reading in zip(places, future.result(), strict=True):
                readings[indices] = reading
            self._advance(len(places))
