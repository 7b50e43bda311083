"""Measuring pairs of frames with the kernels that a `Scoring` selects."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from memtax.core.cpus import thread_share
from memtax.core.errors import MemtaxError
from memtax.core.protocol import Frame
from memtax.metrics.kernels.libraries import check_device, exact_torch, single_threaded_opencv, use_one_thread
from memtax.metrics.kernels.resize import resizer
from memtax.metrics.metric import Metric
from memtax.metrics.profiles import Size
from memtax.metrics.settings import Scoring

Reading = dict[str, float | MemtaxError]
"""One pair's value for each selected metric."""


def mean_readings(readings: Sequence[Reading]) -> dict[str, Any]:
    """Each metric's mean, or None where it gave no number for some pair."""
    means = {}
    for name in readings[0] if readings else ():
        values = [reading[name] for reading in readings]
        numbers = [value for value in values if not isinstance(value, MemtaxError) and math.isfinite(value)]
        means[name] = fmean(numbers) if len(numbers) == len(readings) else None
    return means


@dataclass(eq=False)
class Prepared:
    """A frame at the scoring size, as each metric's kernel wants it."""

    by_metric: dict[str, Any]


Pair = tuple[Any, Any]
"""A frame and its truth, as the pair scorer prepared them."""


@dataclass(frozen=True)
class Pace:
    """How a pair scorer wants its work handed over. It bounds the frames that are in memory."""

    pairs: int
    frames: int
    """A batch ends at this many pairs, or before it would hold more frames."""
    run: int
    """How many frames of a source go from thread to thread together."""
    lead: int
    """How many pairs are being prepared at once."""
    batches: int
    """How many are being measured at once."""


class PairScorer:
    """Measures each pair on one of a pool's threads."""

    def __init__(self, scoring: Scoring, metrics: Sequence[Metric] | None = None) -> None:
        """`metrics` leaves out the others of `scoring`."""
        self.threads = scoring.threads or thread_share()
        self.bt601 = scoring.profile.bt601
        self._torch = scoring.uses_torch
        self._resize = resizer(scoring.profile.filter, scoring.kernels)
        with ExitStack() as stack:
            if self._torch:
                check_device(scoring.device)
                stack.enter_context(exact_torch())
                use_one_thread()
            self._kernels = {
                metric.name: metric.kernel(scoring) for metric in (scoring.pairwise if metrics is None else metrics)
            }
        pairs, lead = max((kernel.batch for kernel in self._kernels.values()), default=1), self.threads + 1
        self.pace = Pace(pairs, 2 * pairs, run=1, lead=lead, batches=-(-lead // pairs))

    @contextmanager
    def pool(self) -> Iterator[ThreadPoolExecutor]:
        """The threads on which to call `prepare` and `measure`. Work that has not begun is dropped at the exit."""
        with ExitStack() as stack:
            if self._torch:
                stack.enter_context(exact_torch())
            stack.enter_context(single_threaded_opencv())
            pool = ThreadPoolExecutor(self.threads, "memtax-score", use_one_thread if self._torch else None)
            stack.callback(pool.shutdown, cancel_futures=True)
            yield pool

    def prepare(self, frame: Frame, size: Size) -> Prepared:
        pixels = self._resize(frame, *size)
        return Prepared({name: kernel.prepare(pixels) for name, kernel in self._kernels.items()})

    def unbatched(self) -> PairScorer:
        """The scorer whose `score` to call."""
        return self

    def score(self, frame: Frame, truth: Frame) -> Reading:
        """One pair of any one size, as it is."""
        size = frame.shape[1], frame.shape[0]
        return self.measure([(self.prepare(frame, size), self.prepare(truth, size))])[0]

    def submit(self, pool: Executor, pairs: Sequence[Pair]) -> Future[list[Reading]]:
        return pool.submit(self.measure, pairs)

    def measure(self, pairs: Sequence[Pair]) -> list[Reading]:
        columns = {
            name: kernel.measure([(a.by_metric[name], b.by_metric[name]) for a, b in pairs])
            for name, kernel in self._kernels.items()
        }
        return [{name: column[row] for name, column in columns.items()} for row in range(len(pairs))]
