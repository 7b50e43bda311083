"""A metric that tells what the engine gives its kernel."""

import weakref

from memtax.metrics.metric import Kernel, Metric


class _PreparedFrame:
    pass


class Spy(Metric, Kernel):
    name, title, better = "spy", "Spy", "higher"

    def __init__(self, score=0.0, before_reading=lambda: None):
        """`before_reading` is called when the videos have been counted, and no frame has been read."""
        self.held = []
        """For each frame that was prepared, how many were then in memory."""
        self._alive = weakref.WeakSet()
        self._score, self._before_reading = score, before_reading

    def kernel(self, scoring):
        self._before_reading()
        return self

    def prepare(self, pixels):
        self._alive.add(frame := _PreparedFrame())
        self.held.append(len(self._alive))
        return frame

    def measure(self, pairs):
        return [self._score] * len(pairs)
