"""Turning a request into a video file, on the session's devices. A fault stays with its sample or its GPU."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from memtax.core.errors import MemtaxError
from memtax.core.files import WriteError
from memtax.core.protocol import Request
from memtax.models.process.frames import WrongCount, WrongFrames
from memtax.run.footage import Footage, Order
from memtax.run.guard import Changed, Guard
from memtax.run.series import Series
from memtax.runtime.command import Command
from memtax.runtime.health import Health, amended, likeness
from memtax.runtime.launcher import Launcher
from memtax.runtime.slot import Slot
from memtax.runtime.slots import NoSlot, Process, Slots
from memtax.runtime.supervised import Failure, Rollout

Timed = Callable[[Callable[[], Rollout]], Rollout]

_ROOM_BYTES = 2**30


class Gpu:
    """What the `gpu` fixture gives a case. It takes a slot only for as long as a model is generating.

    `timed` wraps the rollout alone, without the wait for a slot or the load. `released` is called when the case
    needs its model no more.
    """

    def __init__(self, slots: Slots, session: Path, timed: Timed, released: Callable[[], None]) -> None:
        self._slots = slots
        self._session = session
        self._timed = timed
        self.released = released

    def notes(self) -> list[str]:
        """What has not yet been told about the GPUs."""
        notes, self._slots.notes = self._slots.notes, []
        return notes

    def render(self, series: Series, request: Request, order: Order, last_problem: str = "") -> None:
        """Fill the order. `last_problem` is why the sample failed in an earlier run."""
        name, disk_filled = series.method.name, self._session / "disk-filled"
        if disk_filled.exists() and shutil.disk_usage(series.folder).free < _ROOM_BYTES:
            raise MemtaxError(
                f"{series.folder}: the disk is full, so no GPU time was spent. Free some space and rerun."
            )
        try:
            self._on_some_slot(Guard(series), request, order)
        except WriteError as error:
            if error.full:
                disk_filled.touch()
            raise
        except Failure as error:
            # Samples that fail for reasons of their own come first in every rerun, and must not keep it from the rest.
            if error.kind == WrongCount.__name__ or likeness(last_problem) != likeness(str(error)):
                with amended(self._session, name) as health:
                    health.add_failure(request.task, error.cause, str(error))
            raise

    def _on_some_slot(self, guard: Guard, request: Request, order: Order) -> None:
        """After an error that may be the card's, try another. If that works, the fault was the card's."""
        model, failed = guard.model(), dict[Slot, Failure]()
        while True:
            try:
                self._try(guard, model, request, order, [slot.name for slot in failed])
                break
            except NoSlot:
                if failed:
                    raise next(iter(failed.values())) from None
                raise
            except Failure as error:
                slot = self._slots.last
                assert slot
                has_worked = Health.of(self._session, model.name).loaded_on.get(slot.name)
                if not (error.of_the_card and slot.gpus) or (failed and has_worked):
                    raise
                failed[slot] = error
        assert self._slots.last
        with amended(self._session, model.name) as health:
            health.loaded_on[self._slots.last.name] = True
            health.tasks_done = list({*health.tasks_done, request.task})
        if failed and self._slots.last.name not in health.left_out:
            self._slots.leave_out(model.name, failed)

    def _try(self, guard: Guard, model: Launcher, request: Request, order: Order, avoid: Collection[str]) -> None:
        """The encoder catches up after the slot has been handed on."""
        footage, process = Footage(order), None
        try:
            try:
                with self._slots.take(model, guard.before_load, task=request.task, avoid=avoid) as process:
                    self._roll(guard, model, process, request, order, footage)
                self.released()
            finally:
                footage.close()
                if isinstance(process, Command):
                    shutil.rmtree(process.files, ignore_errors=True)
            footage.result()
        except WrongFrames as error:
            assert process
            failure = Failure(f"{model.name} failed", str(error), process.log, kind=type(error).__name__)
            raise _with_reject(failure, footage) from None
        except (Failure, Changed) as error:
            raise _with_reject(error, footage) from None

    def _roll(
        self, guard: Guard, model: Launcher, process: Process, request: Request, order: Order, footage: Footage
    ) -> None:
        def is_whole() -> bool:
            return process.succeeded() if isinstance(process, Command) else footage.count == order.frames

        try:
            guard.loaded(process.reads())
            order.progress(0)
            rollout = self._timed(lambda: process.rollout(model, request, footage.add))
            footage.accept(rollout, guard.loaded(process.reads()))
        except KeyboardInterrupt:
            if is_whole():
                with suppress(MemtaxError):
                    footage.accept(process.so_far(), guard.loaded(process.reads()))
                footage.reject(process.so_far().output)
            raise
        except Changed as error:
            process.stop()
            with amended(self._session, model.name) as health:
                health.refusal = health.refusal or str(error)
            if is_whole():
                footage.reject(process.so_far().output)
            raise
        except Failure as error:
            if footage.count and (is_whole() or error.kind in (WrongFrames.__name__, WrongCount.__name__)):
                footage.reject(None)
            raise


def _with_reject(error: MemtaxError, footage: Footage) -> MemtaxError:
    if footage.rejected:
        first, _, rest = str(error).partition("\n")
        error.args = (f"{first}\nWhat it made is kept, under no key, as {footage.rejected}\n{rest}".rstrip(),)
    return error
