"""One pass over a source, shared by the pairs that hold its frames and by its watchers."""

from __future__ import annotations

import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor

from memtax.core.errors import InputError
from memtax.core.protocol import Frame
from memtax.media.read import Source, lazy_frames, name_of
from memtax.metrics.meter import Meter, Prepared
from memtax.metrics.metric import Watcher
from memtax.metrics.profiles import Size

Coming = Future[dict[Size, Prepared]]

_WATCHERS_LAG = 4


class Stream:
    """A source's frames, decoded in order by whichever one thread calls it. Each is kept until its last use."""

    def __init__(
        self, source: Source, count: int, meter: Meter, pool: Executor, watchers: Sequence[Watcher] = ()
    ) -> None:
        self._source, self._count, self._meter, self._pool, self._watchers = source, count, meter, pool, watchers
        self._frames = lazy_frames(source)
        self._decoded = 0
        self._ahead: _Pixels | None = None
        self._uses: Counter[int] = Counter()
        self._sizes: dict[int, set[Size]] = {}
        self._held: dict[int, Coming] = {}
        self._watching = ThreadPoolExecutor(1, "memtax-watch")
        self._shown: deque[Future[None]] = deque()

    def first(self) -> Frame:
        """Frame 0, before any frame is taken."""
        self._ahead = self._decode()
        return self._ahead()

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
        self._watching.shutdown(cancel_futures=True)
        self._frames.close()
        self._held.clear()

    def _pass(self, frames: int) -> None:
        while (index := self._decoded) < frames:
            pixels, self._ahead = self._ahead or self._decode(), None
            self._decoded += 1
            if sizes := self._sizes.pop(index, None):
                self._held[index] = self._pool.submit(self._prepare, pixels, sizes)
            if watchers := [watcher for watcher in self._watchers if index in watcher.frames]:
                self._shown.append(self._watching.submit(_show, watchers, index, pixels))
                if len(self._shown) > _WATCHERS_LAG:
                    self._shown.popleft().result()

    def _decode(self) -> _Pixels:
        if (load := next(self._frames, None)) is None:
            raise self._miscounted(self._decoded)
        return _Pixels(load)

    def _prepare(self, pixels: _Pixels, sizes: set[Size]) -> dict[Size, Prepared]:
        return {size: self._meter.prepare(pixels(), size) for size in sizes}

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


def _show(watchers: Sequence[Watcher], index: int, pixels: _Pixels) -> None:
    for watcher in watchers:
        watcher.see(index, pixels())
