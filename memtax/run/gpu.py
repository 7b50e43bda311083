"""Turning a request into a video file, on the session's devices."""

from __future__ import annotations

import queue
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from memtax.core.errors import MemtaxError, ModelError
from memtax.core.files import WriteError
from memtax.core.protocol import Frame, Request
from memtax.media.write import write_video
from memtax.run.fingerprint import identify
from memtax.run.series import Series
from memtax.runtime.process import Rollout
from memtax.runtime.slots import Slots
from memtax.store.digests import changes

Timed = Callable[[Callable[[], Rollout]], Rollout]

_ROOM_BYTES = 2**30


class _Abandoned(Exception):
    """The rollout failed, so the encoder must leave no file."""


class Gpu:
    """What the `gpu` fixture gives a case. It takes a slot only for as long as a model is generating.

    `timed` wraps the rollout alone, without the wait for a slot or the load. `released` is called when the case
    needs its model no more.
    """

    def __init__(self, slots: Slots, session: Path, timed: Timed, released: Callable[[], None]) -> None:
        self._slots = slots
        self._disk_filled = session / "disk-filled"
        self._timed = timed
        self.released = released

    def render(self, series: Series, request: Request, video: Path, progress: Callable[[int], None]) -> Rollout:
        """Stream the method's rollout into `video`. The encoder catches up after the slot has been handed on."""
        if self._disk_filled.exists() and shutil.disk_usage(series.folder).free < _ROOM_BYTES:
            raise MemtaxError(
                f"{series.folder}: the disk is full, so no GPU time was spent. Free some space and rerun."
            )
        pieces: queue.SimpleQueue[Frame | BaseException | None] = queue.SimpleQueue()
        fps, lossless = series.method.description.fps, series.plan.config.lossless
        model = series.method.model()
        count = 0

        def take(frames: Frame) -> None:
            nonlocal count
            if encoded.done():
                encoded.result()
            pieces.put(frames)
            count += len(frames)
            progress(count)

        try:
            with ThreadPoolExecutor(1) as encoder:
                encoded = encoder.submit(write_video, video, _drain(pieces), fps=fps, lossless=lossless)
                try:
                    with self._slots.take(model, lambda: _require_unchanged(series)) as process:
                        progress(0)
                        rollout = self._timed(lambda: process.rollout(model, request, take))
                except BaseException:
                    pieces.put(_Abandoned())
                    raise
                pieces.put(None)
                self.released()
                encoded.result()
        except WriteError as error:
            if error.full:
                self._disk_filled.touch()
            raise
        return rollout


def _drain(pieces: queue.SimpleQueue[Frame | BaseException | None]) -> Iterator[Frame]:
    while (piece := pieces.get()) is not None:
        if isinstance(piece, BaseException):
            raise piece
        yield piece


def _require_unchanged(series: Series) -> None:
    """A model may load hours after its fingerprint was taken. What it loaded must be what its results will claim."""
    now = identify(series.method, series.plan.config, series.plan.digests).info
    if changed := changes(series.identity.info.fingerprint, now.fingerprint):
        raise ModelError(
            f"{series.method.name} changed during this run: {', '.join(changed)}. Rerun to use the new version, "
            "and keep anything that the model writes out of its checkpoints and watched paths."
        )
