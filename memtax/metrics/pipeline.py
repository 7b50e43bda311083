"""Streaming the frames of several videos past those of one ground truth.

The calling thread decodes, in the truth's order. A pool converts, resizes and featurises each frame once, then
measures the pairs. A frame is dropped after its last pair, and only a few pairs are in flight, so memory stays flat.
"""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import Executor, Future
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

from memtax.core.errors import InputError, MemtaxError
from memtax.core.protocol import Frame
from memtax.media.read import Source, lazy_frames, name_of
from memtax.metrics.meter import Meter, Prepared, Reading
from memtax.metrics.profiles import Size

Indices = tuple[int, int]
"""A frame of a video, and the frame of the truth that it is compared with."""

_Coming = Future[dict[Size, Prepared]]


@dataclass(eq=False)
class Job:
    """One video's comparison. `compare` fills in `readings`, or sets `error`."""

    video: Source
    frames: int
    size: Size
    pairs: Collection[Indices]
    readings: dict[Indices, Reading] = field(default_factory=dict)
    error: MemtaxError | None = None


def compare(jobs: Sequence[Job], truth: Source, frames: int, meter: Meter, advance: Callable[[int], None]) -> None:
    """Measure every job's pairs against a truth of `frames` frames. `advance` is told of each few that are done."""
    plan = sorted((partner, frame, number) for number, job in enumerate(jobs) for frame, partner in job.pairs)
    with ExitStack() as stack:
        pool = stack.enter_context(meter.pool())

        def open_stream(source: Source, count: int, uses: Iterable[tuple[int, Size]]) -> _Stream:
            return stack.enter_context(closing(_Stream(source, count, uses, meter, pool)))

        truths = open_stream(truth, frames, ((partner, jobs[number].size) for partner, _, number in plan))
        videos = [open_stream(job.video, job.frames, ((frame, job.size) for frame, _ in job.pairs)) for job in jobs]
        queue = _Queue(meter, pool, advance)
        for partner, frame, number in plan:
            job, prepared_truth = jobs[number], truths.take(partner)
            if job.error is None:
                try:
                    prepared = videos[number].take(frame)
                except MemtaxError as error:
                    job.error = error
                else:
                    queue.put(_Waiting(job, (frame, partner), prepared, prepared_truth))
                    continue
            advance(1)
            videos[number].close()
            if all(job.error for job in jobs):
                return
        queue.drain(leaving=0)
        truths.finish()
        for job, video in zip(jobs, videos, strict=True):
            try:
                if job.error is None:
                    video.finish()
            except MemtaxError as error:
                job.error = error


def miscounted(source: Source, counted: int, decoded: int) -> InputError:
    return InputError(
        f"{name_of(source)}: {decoded} frames were decoded where {counted} were counted. "
        "The file is damaged or still being written: copy or generate it again."
    )


class _Stream:
    """A source's frames, decoded in order. Each is prepared once and kept until its last use."""

    def __init__(
        self, source: Source, count: int, uses: Iterable[tuple[int, Size]], meter: Meter, pool: Executor
    ) -> None:
        self._source, self._count, self._meter, self._pool = source, count, meter, pool
        self._uses: Counter[int] = Counter()
        self._sizes: dict[int, set[Size]] = {}
        for index, size in uses:
            self._uses[index] += 1
            self._sizes.setdefault(index, set()).add(size)
        self._frames = lazy_frames(source)
        self._decoded = 0
        self._held: dict[int, _Coming] = {}

    def take(self, index: int) -> _Coming:
        while self._decoded <= index:
            load = next(self._frames, None)
            if load is None:
                raise miscounted(self._source, self._count, self._decoded)
            if sizes := self._sizes.pop(self._decoded, None):
                self._held[self._decoded] = self._pool.submit(self._prepare, load, sizes)
            self._decoded += 1
        self._uses[index] -= 1
        return self._held[index] if self._uses[index] else self._held.pop(index)

    def finish(self) -> None:
        """Read to the end, where a reader reports a truncated file."""
        decoded = self._decoded + sum(1 for _ in self._frames)
        if decoded != self._count:
            raise miscounted(self._source, self._count, decoded)

    def close(self) -> None:
        self._frames.close()
        self._held.clear()

    def _prepare(self, load: Callable[[], Frame], sizes: set[Size]) -> dict[Size, Prepared]:
        frame = load()
        return {size: self._meter.prepare(frame, size) for size in sizes}


@dataclass(frozen=True)
class _Waiting:
    job: Job
    indices: Indices
    frame: _Coming
    truth: _Coming


class _Queue:
    """The pairs in flight. A pair reaches the pool once its frames are ready, so no thread there waits for another."""

    def __init__(self, meter: Meter, pool: Executor, advance: Callable[[int], None]) -> None:
        self._meter, self._pool, self._advance = meter, pool, advance
        self._waiting: deque[_Waiting] = deque()
        self._measuring: deque[tuple[list[tuple[Job, Indices]], Future[list[Reading]]]] = deque()

    def put(self, pair: _Waiting) -> None:
        self._waiting.append(pair)
        self.drain(leaving=self._meter.threads + 1)

    def drain(self, leaving: int) -> None:
        """Wait until each stage holds little more than `leaving` pairs."""
        batch = self._meter.batch
        while len(self._waiting) >= (leaving + batch if leaving else 1):
            self._submit([self._waiting.popleft() for _ in range(min(batch, len(self._waiting)))])
        while len(self._measuring) > -(-leaving // batch):
            places, future = self._measuring.popleft()
            for (job, indices), reading in zip(places, future.result(), strict=True):
                job.readings[indices] = reading
            self._advance(len(places))

    def _submit(self, batch: list[_Waiting]) -> None:
        places, pairs = [], []
        for pair in batch:
            job = pair.job
            truth = pair.truth.result()[job.size]
            try:
                pairs.append((pair.frame.result()[job.size], truth))
            except MemtaxError as error:
                job.error = job.error or error
                self._advance(1)
            else:
                places.append((job, pair.indices))
        if pairs:
            self._measuring.append((places, self._pool.submit(self._meter.measure, pairs)))
