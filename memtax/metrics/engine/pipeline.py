"""Streaming the frames of several videos past those of one ground truth.

The calling thread takes frames in the truth's order. A pool converts and prepares each frame once, and the pair scorer
measures the pairs. A frame is dropped after its last pair, and only a few pairs are in flight, so memory stays flat.
"""

from __future__ import annotations

import threading
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from itertools import islice

from memtax.core.errors import InputError, MemtaxError
from memtax.core.protocol import Frame
from memtax.media.read import Source, lazy_frames, name_of
from memtax.metrics.engine.comparison import Indices
from memtax.metrics.engine.pairs import Pair, PairScorer, Prepared, Reading
from memtax.metrics.metric import Watcher
from memtax.metrics.profiles import Size

Readings = dict[Indices, Reading]

_WATCHERS_LAG = 4
"""In runs."""


@dataclass(eq=False)
class Reads:
    """All that is read for one video. `compare` fills in the readings, or sets `error`."""

    video: Source
    frames: int
    pairs: Collection[Indices]
    """A frame of the video, and the frame of the truth that it is compared with."""
    open: Callable[[Frame, Frame | None], None]
    """Takes frame 0 of the video and of the truth, and sets the next four fields."""
    size: Size = (0, 0)
    watchers: Sequence[Watcher] = ()
    truth_watchers: Sequence[Watcher] = ()
    still_frames: Collection[int] = ()
    """Frames of the truth that its own frame 0 is compared with."""
    readings: Readings = field(default_factory=dict)
    still_readings: Readings = field(default_factory=dict)
    error: MemtaxError | None = None


def compare(
    jobs: Sequence[Reads],
    truth: tuple[Source, int] | None,
    scorer: PairScorer,
    pool: Executor,
    progress: Callable[[int], None],
) -> None:
    """Decode each video once, and the truth, which comes with its length. `progress` counts the videos' pairs."""
    with ExitStack() as stack:
        truths = stack.enter_context(closing(_Stream(*truth, scorer, pool))) if truth else None
        streams = {job: stack.enter_context(closing(_Stream(job.video, job.frames, scorer, pool))) for job in jobs}
        start = truths.first() if truths else None
        for job, stream in streams.items():
            with _failing_alone(job, stream):
                job.open(stream.first(), start)
                stream.expect(((frame, job.size) for frame, _ in job.pairs), job.watchers)
        queue = _Queue(scorer, pool, lambda: progress(sum(len(job.readings) for job in jobs)))
        if truths:
            _queue_pairs({job: stream for job, stream in streams.items() if not job.error}, truths, queue)
        for job, stream in streams.items():
            if not job.error:
                with _failing_alone(job, stream):
                    stream.finish()
        queue.finish()


def _queue_pairs(streams: dict[Reads, _Stream], truths: _Stream, queue: _Queue) -> None:
    plan: list[tuple[int, int, Reads, _Stream]] = []
    for job, stream in streams.items():
        plan += [(partner, frame, job, stream) for frame, partner in job.pairs]
        plan += [(partner, 0, job, truths) for partner in job.still_frames]
        truths.expect(((0, job.size) for _ in job.still_frames), job.truth_watchers)
    plan.sort(key=lambda step: step[:2])
    truths.expect((partner, job.size) for partner, _, job, _ in plan)
    for partner, frame, job, stream in plan:
        if all(other.error for other in streams):
            return
        truth = truths.take(partner)
        if stream is truths:
            queue.put(_Waiting(job, job.still_readings, (0, partner), truths.take(0), truth))
        elif not job.error:
            with _failing_alone(job, stream):
                own = stream.take(frame)
            if not job.error:
                queue.put(_Waiting(job, job.readings, (frame, partner), own, truth))
    if streams:
        truths.finish()


@contextmanager
def _failing_alone(job: Reads, stream: _Stream) -> Iterator[None]:
    """Whatever is wrong with a video ends its job, and no other."""
    try:
        yield
    except MemtaxError as error:
        job.error = error
        stream.close()


@dataclass(frozen=True)
class _Waiting:
    job: Reads
    readings: Readings
    indices: Indices
    frame: _Coming
    truth: _Coming


class _Queue:
    """The pairs in flight. A pair reaches the pool once its frames are ready, so no thread there waits for another."""

    def __init__(self, scorer: PairScorer, pool: Executor, advance: Callable[[], None]) -> None:
        self._pair_scorer, self._pool, self._advance = scorer, pool, advance
        self._waiting: deque[_Waiting] = deque()
        self._places: list[tuple[Readings, Indices]] = []
        self._batch: list[Pair] = []
        self._frames: set[Prepared] = set()
        self._measuring: deque[tuple[list[tuple[Readings, Indices]], Future[list[Reading]]]] = deque()

    def put(self, pair: _Waiting) -> None:
        self._waiting.append(pair)
        while len(self._waiting) > self._pair_scorer.pace.lead:
            self._add(self._waiting.popleft())

    def finish(self) -> None:
        while self._waiting:
            self._add(self._waiting.popleft())
        self._submit()
        self._collect(leaving=0)

    def _add(self, waiting: _Waiting) -> None:
        job, pace = waiting.job, self._pair_scorer.pace
        waiting.truth.result()  # A bad truth is no video's fault, so it raises.
        try:
            pair = waiting.frame.result()[job.size], waiting.truth.result()[job.size]
        except MemtaxError as error:
            job.error = job.error or error
            return
        if len(self._frames.union(pair)) > pace.frames:
            self._submit()
        self._places.append((waiting.readings, waiting.indices))
        self._batch.append(pair)
        self._frames.update(pair)
        if len(self._batch) == pace.pairs:
            self._submit()

    def _submit(self) -> None:
        if self._batch:
            self._measuring.append((self._places, self._pair_scorer.submit(self._pool, self._batch)))
            self._places, self._batch, self._frames = [], [], set()
        self._collect(leaving=self._pair_scorer.pace.batches)

    def _collect(self, leaving: int) -> None:
        while len(self._measuring) > leaving:
            places, future = self._measuring.popleft()
            for (readings, indices), reading in zip(places, future.result(), strict=True):
                readings[indices] = reading
            self._advance()


@dataclass(frozen=True)
class _Coming:
    """A frame that is being prepared, with others of its run. It keeps none of those in memory."""

    _run: Future[None]
    _by_size: dict[Size, Prepared]

    def result(self) -> dict[Size, Prepared]:
        self._run.result()
        return self._by_size


class _Stream:
    """A source's frames, in order, for whichever one thread calls it. Each is kept until its last use.

    Frames move in runs. Where a run is one frame, the caller decodes it; else a thread keeps one run ahead.
    """

    def __init__(self, source: Source, count: int, scorer: PairScorer, pool: Executor) -> None:
        self._source, self._count, self._pair_scorer, self._pool = source, count, scorer, pool
        self._watchers: list[Watcher] = []
        self._frames = lazy_frames(source, bt601=scorer.bt601)
        self._passed = 0
        self._first: list[_Pixels] = []
        self._uses: Counter[int] = Counter()
        self._sizes: dict[int, set[Size]] = {}
        self._held: dict[int, _Coming] = {}
        self._watching = ThreadPoolExecutor(1, "memtax-watch")
        self._shown: deque[Future[None]] = deque()
        self._decoding = ThreadPoolExecutor(1, "memtax-decode")
        self._ahead = self._decoding.submit(self._decode, 0) if scorer.pace.run > 1 else None

    def first(self) -> Frame:
        """Frame 0, before any frame is taken."""
        self._first = self._next_run()
        return self._first[0]()

    def expect(self, uses: Iterable[tuple[int, Size]], watchers: Sequence[Watcher] = ()) -> None:
        """Announce each `take` to come, with the size at which its frame is wanted, and whoever else wants frames."""
        self._watchers += watchers
        for index, size in uses:
            self._uses[index] += 1
            self._sizes.setdefault(index, set()).add(size)

    def take(self, index: int) -> _Coming:
        self._pass(index + 1)
        self._uses[index] -= 1
        return self._held[index] if self._uses[index] else self._held.pop(index)

    def finish(self) -> None:
        """Read to the end, where a reader reports a truncated file, and wait for the watchers."""
        self._pass(self._count)
        if surplus := sum(1 for _ in self._frames):
            raise self._miscounted(self._count + surplus)
        while self._shown:
            self._shown.popleft().result()

    def close(self) -> None:
        self._decoding.shutdown(cancel_futures=True)
        self._watching.shutdown(cancel_futures=True)
        self._frames.close()
        self._held.clear()

    def _pass(self, frames: int) -> None:
        while self._passed < frames:
            run, self._first = self._first or self._next_run(), []
            numbered = dict(enumerate(run, self._passed))
            self._passed += len(run)
            if wanted := {index: dict[Size, Prepared]() for index in numbered if index in self._sizes}:
                done = self._pool.submit(self._prepare, [(numbered[i], self._sizes.pop(i), wanted[i]) for i in wanted])
                self._held |= {index: _Coming(done, by_size) for index, by_size in wanted.items()}
            views = [
                (watcher, index, pixels)
                for index, pixels in numbered.items()
                for watcher in self._watchers
                if index in watcher.frames
            ]
            if views:
                self._shown.append(self._watching.submit(_show, views))
                if len(self._shown) > _WATCHERS_LAG:
                    self._shown.popleft().result()

    def _next_run(self) -> list[_Pixels]:
        if not self._ahead:
            return self._decode(self._passed)
        run = self._ahead.result()
        following = self._passed + len(run)
        self._ahead = self._decoding.submit(self._decode, following) if following < self._count else None
        return run

    def _decode(self, start: int) -> list[_Pixels]:
        wanted = min(self._pair_scorer.pace.run, self._count - start)
        if len(run := [_Pixels(load) for load in islice(self._frames, wanted)]) < wanted:
            raise self._miscounted(start + len(run))
        return run

    def _prepare(self, frames: list[tuple[_Pixels, set[Size], dict[Size, Prepared]]]) -> None:
        for pixels, sizes, by_size in frames:
            by_size |= {size: self._pair_scorer.prepare(pixels(), size) for size in sizes}

    def _miscounted(self, decoded: int) -> InputError:
        return InputError(
            f"{name_of(self._source)}: {decoded} frames were decoded where {self._count} were counted. "
            "The file is damaged or still being written: copy or generate it again."
        )


class _Pixels:
    """A frame that is converted once, by the first thread to want it."""

    def __init__(self, load: Callable[[], Frame]) -> None:
        self._load, self._lock = load, threading.Lock()
        self._frame: Frame | None = None

    def __call__(self) -> Frame:
        with self._lock:
            if self._frame is None:
                self._frame = self._load()
            return self._frame


def _show(views: list[tuple[Watcher, int, _Pixels]]) -> None:
    for watcher, index, pixels in views:
        watcher.see(index, pixels())
