"""Measuring pairs in batches on a GPU. Frames wait on the host, and nothing stays on the GPU between batches."""

from __future__ import annotations

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from memtax.core.protocol import Frame
from memtax.metrics.engine.gpu.resize import resize
from memtax.metrics.engine.pairs import Pace, Pair, PairScorer, Prepared, Reading
from memtax.metrics.kernels.batch import Batch
from memtax.metrics.kernels.libraries import check_device, use_one_thread
from memtax.metrics.profiles import Size
from memtax.metrics.settings import Scoring

FRAMES = 32
"""In a batch, at the most."""
_BATCH_PIXELS = 2**23
_STACK_BYTES = 2**25
_RUN = 8
_FEEDERS = 2
_TOLERANCE = 1e-5

_Item = TypeVar("_Item")

_trusted: set[tuple[object, ...]] = set()
"""The settings and sizes for which a batch has matched the CPU in this process."""


@dataclass(eq=False)
class _Picture(Prepared):
    pixels: Frame
    """At the scoring size, or else as decoded, for the GPU to resize."""
    size: Size


class GpuPairScorer(PairScorer):
    """Metrics without a batch kernel are measured as on a CPU, from the same pixels."""

    def __init__(self, scoring: Scoring) -> None:
        check_device(scoring.device)
        # Each thread has a current GPU of its own, so a plain "cuda" is settled here.
        self._device = torch.empty(0, device=scoring.device).device
        kernels = {metric: metric.batch_kernel(scoring, str(self._device)) for metric in scoring.pairwise}
        self._batched = {metric: kernel for metric, kernel in kernels.items() if kernel}
        super().__init__(scoring, [metric for metric, kernel in kernels.items() if not kernel])
        self._scoring, self._rest_batch = scoring, self.pace.pairs
        self._resizes = scoring.profile.filter == "bicubic" and not self._kernels
        self._launching = threading.Lock()
        self._checking: set[Size] = set()
        self.pace = Pace(2 * FRAMES, FRAMES, run=_RUN, lead=self.threads + 2 * _RUN, batches=_FEEDERS + 1)

    @contextmanager
    def pool(self) -> Iterator[ThreadPoolExecutor]:
        """Threads of their own feed the GPU, since they mostly wait: one stages a batch while another's runs."""
        with super().pool() as pool:
            self._feeders = ThreadPoolExecutor(_FEEDERS, "memtax-gpu", use_one_thread)
            try:
                yield pool
            finally:
                self._feeders.shutdown(cancel_futures=True)

    def prepare(self, frame: Frame, size: Size) -> Prepared:
        pixels = frame if self._resizes else self._resize(frame, *size)
        return _Picture({name: kernel.prepare(pixels) for name, kernel in self._kernels.items()}, pixels, size)

    def unbatched(self) -> PairScorer:
        """Each new size of batch would be padded, and checked against the CPU."""
        return PairScorer(self._scoring)

    def submit(self, pool: Executor, pairs: Sequence[Pair]) -> Future[list[Reading]]:
        return self._feeders.submit(self._measure_all, pool, pairs)

    def _measure_all(self, pool: Executor, pairs: Sequence[tuple[_Picture, _Picture]]) -> list[Reading]:
        rest = [pool.submit(self.measure, some) for some in _in_parts(pairs, self._rest_batch) if self._kernels]
        readings: dict[tuple[_Picture, _Picture], Reading] = {pair: {} for pair in pairs}
        by_size = defaultdict(list)
        for pair in pairs if self._batched else ():
            by_size[pair[0].size].append(pair)
        for size, own in by_size.items():
            count = max(2, min(FRAMES, _BATCH_PIXELS // (size[0] * size[1])))
            for some in [own] if len(_pictures(own)) <= count else _in_parts(own, count // 2):
                readings.update(zip(some, self._checked(pool, some, count, size), strict=True))
        others = [reading for future in rest for reading in future.result()] or [{}] * len(pairs)
        return [readings[pair] | other for pair, other in zip(pairs, others, strict=True)]

    def _checked(
        self, pool: Executor, pairs: Sequence[tuple[_Picture, _Picture]], count: int, size: Size
    ) -> list[Reading]:
        """The first batch of a size is measured on the CPU too. RuntimeError if the two differ."""
        key = (self._device, size, self._scoring.profile, *self._batched)
        with self._launching:
            due = key not in _trusted and size not in self._checking
            self._checking.add(size)
        expected = self._on_the_cpu(pool, pairs) if due else None
        readings = self._on_the_gpu(pairs, count, size)
        if expected:
            for reading, wanted in zip(readings, expected(), strict=True):
                for name, value in reading.items():
                    if not abs(value - wanted[name]) <= _TOLERANCE:  # type: ignore[operator]
                        raise RuntimeError(f"its {name} of a frame is {value:.6f} and the CPU's {wanted[name]:.6f}")
            _trusted.add(key)
        return readings

    def _on_the_cpu(self, pool: Executor, pairs: Sequence[tuple[_Picture, _Picture]]) -> Callable[[], list[Reading]]:
        cpu = PairScorer(replace(self._scoring, device="cpu"), list(self._batched))
        prepared = {picture: pool.submit(cpu.prepare, picture.pixels, picture.size) for picture in _pictures(pairs)}
        return lambda: cpu.measure([(prepared[a].result(), prepared[b].result()) for a, b in pairs])

    def _on_the_gpu(self, pairs: Sequence[tuple[_Picture, _Picture]], count: int, size: Size) -> list[Reading]:
        """cuDNN and torch choose their sums' order by shape, so padding keeps a score from depending on its company."""
        pictures = sorted(_pictures(pairs), key=lambda picture: picture.pixels.shape)
        places = {picture: place for place, picture in enumerate(pictures)}
        padded = [(places[a], places[b]) for a, b in pairs] + [(0, 0)] * (count // 2 - len(pairs))
        cuda = self._device.type == "cuda"
        with torch.cuda.device(self._device) if cuda else nullcontext(), torch.inference_mode():
            stacks = list(_stacks([picture.pixels for picture in pictures], pinned=cuda))
            # One batch's launches follow another's, so that both can use the same memory.
            with self._launching:
                batch = Batch(self._resized(stacks, count, size), padded)
                values = torch.stack([kernel.measure(batch) for kernel in self._batched.values()])
                values = values.to("cpu", non_blocking=True)
                if cuda:
                    # Any other wait for the GPU spins, and would cost each worker a core.
                    done = torch.cuda.Event(blocking=True)
                    done.record()
                del batch
            if cuda:
                done.synchronize()
        return [
            {
                metric.name: kernel.score(value)
                for (metric, kernel), value in zip(self._batched.items(), row, strict=True)
            }
            for row in values.T[: len(pairs)].tolist()
        ]

    def _resized(self, stacks: list[Tensor], count: int, size: Size) -> Tensor:
        frames, start = torch.zeros((count, 3, *size[::-1]), dtype=torch.uint8, device=self._device), 0
        for stack in stacks:
            resized = resize(stack.to(self._device, non_blocking=True), size)
            frames[start : start + len(stack)] = resized.permute(0, 3, 1, 2)
            start += len(stack)
        return frames


def _pictures(pairs: Sequence[tuple[_Picture, _Picture]]) -> list[_Picture]:
    return list(dict.fromkeys(picture for pair in pairs for picture in pair))


def _stacks(frames: list[Frame], *, pinned: bool) -> Iterator[Tensor]:
    """The frames in order, in stacks of one shape. Each is small, because its resize takes eight times the memory."""
    for shape, alike in groupby(frames, lambda frame: frame.shape):
        for some in _in_parts(list(alike), max(1, _STACK_BYTES // math.prod(shape))):
            stack = torch.empty((len(some), *shape), dtype=torch.uint8, device="cpu", pin_memory=pinned)
            np.stack(some, out=stack.numpy())
            yield stack


def _in_parts(items: Sequence[_Item], most: int) -> list[Sequence[_Item]]:
    return [items[start : start + most] for start in range(0, len(items), most)]
