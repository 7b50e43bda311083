"""One pass over a source, shared by the pairs that hold its frames and by its watchers."""

from __future__ import annotations

import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice

from memtax.core.errors import InputError
from memtax.core.protocol import Frame
from memtax.media.read import Source, lazy_frames, name_of
from memtax.metrics.meter import Meter, Prepared
from memtax.metrics.metric import Watcher
from memtax.metrics.profiles import Size

_WATCHERS_LAG = 4
"""In runs."""


@dataclass(frozen=True)
class Coming:
    """A frame that is being prepared, with others of its run. It keeps none of those in memory."""

    _run: Future[None]
    _by_size: dict[Size, Prepared]

    def result(self) -> dict[Size, Prepared]:
        self._run.result()
        return self._by_size


class Stream:
    """A source's frames, in order, for whichever one thread calls it. Each is kept until its last use.

    Frames move in runs. Where a run is one frame, the caller decodes it; else a thread keeps one run ahead.
    """

    def __init__(
        self, source: Source, count: int, meter: Meter, pool: Executor, watchers: Sequence[Watcher] = ()
    ) -> None:
        self._source, self._count, self._meter, self._pool, self._watchers = source, count, meter, pool, watchers
        self._frames = lazy_frames(source)
        self._passed = 0
        self._first: list[_Pixels] = []
        self._uses: Counter[int] = Counter()
        self._sizes: dict[int, set[Size]] = {}
        self._held: dict[int, Coming] = {}
        self._watching = ThreadPoolExecutor(1, "memtax-watch")
        self._shown: deque[Future[None]] = deque()
        self._decoding = ThreadPoolExecutor(1, "memtax-decode")
        self._ahead = self._decoding.submit(self._decode, 0) if meter.pace.run > 1 else None

    def first(self) -> Frame:
        """Frame 0, before any frame is taken."""
        self._first = self._next_run()
        return self._first[0]()

    def expect(self, uses: Iterable[tuple[int, Size]]) -> None:
        """Announce each `take` to come, with the size at which its frame is wanted."""
        for index, size in uses:
            self._uses[index] += 1
            self._sizes.setdefault(index, set()).add(size)

    def take(self, index: int) -> Coming:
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
                self._held |= {index: Coming(done, by_size) for index, by_size in wanted.items()}
            if views := [(one, i, numbered[i]) for i in numbered for one in self._watchers if i in one.frames]:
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
        wanted = min(self._meter.pace.run, self._count - start)
        if len(run := [_Pixels(load) for load in islice(self._frames, wanted)]) < wanted:
            raise self._miscounted(start + len(run))
        return run

    def _prepare(self, frames: list[tuple[_Pixels, set[Size], dict[Size, Prepared]]]) -> None:
        for pixels, sizes, by_size in frames:
            by_size |= {size: self._meter.prepare(pixels(), size) for size in sizes}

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
