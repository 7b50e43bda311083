"""Turning a request into a video file, on the session's devices. A fault stays with its sample or its GPU."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from memtax.core.errors import MemtaxError
from memtax.core.files import WriteError
from memtax.machine.command import Command
from memtax.machine.health import Health, editing_health, error_pattern
from memtax.machine.launcher import Launcher
from memtax.machine.slots import NoSlot, Process, Slot, Slots
from memtax.machine.supervised import Failure, Rollout
from memtax.models.process.frames import WrongCount, WrongFrames
from memtax.run.reuse.guard import Guard
from memtax.run.steps.writer import VideoJob, VideoWriter
from memtax.store.schema import Generation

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

    def render(self, job: VideoJob, guard: Guard, last_problem: str) -> Generation:
        """Generate one video on a free GPU slot, and return its record.

        `last_problem` is why the sample failed in an earlier run.
        """
        case, disk_filled = job.case, self._session / "disk-filled"
        if disk_filled.exists() and shutil.disk_usage(case.method_folder).free < _ROOM_BYTES:
            raise MemtaxError(
                f"{case.method_folder}: the disk is full, so no GPU time was spent. Free some space and rerun."
            )
        try:
            return self._on_some_slot(job, guard, case.method.launcher())
        except WriteError as error:
            if error.full:
                disk_filled.touch()
            raise
        except Failure as error:
            # Samples that fail for reasons of their own come first in every rerun, and must not keep it from the rest.
            if error.kind == WrongCount.__name__ or error_pattern(last_problem) != error_pattern(str(error)):
                with editing_health(self._session, case.method.name) as health:
                    health.add_failure(job.request.task, error.cause, str(error))
            raise

    def _on_some_slot(self, job: VideoJob, guard: Guard, model: Launcher) -> Generation:
        """After an error that may be the GPU's, try another. If that works, the fault was the GPU's."""
        failed = dict[Slot, Failure]()
        while True:
            try:
                record = self._try(job, guard, model, [slot.name for slot in failed])
                break
            except NoSlot:
                if failed:
                    raise next(iter(failed.values())) from None
                raise
            except Failure as error:
                slot = self._slots.last
                assert slot
                has_worked = Health.of(self._session, model.name).loaded_on.get(slot.name)
                if not (error.gpu_fault and slot.gpus) or (failed and has_worked):
                    raise
                failed[slot] = error
        assert self._slots.last
        with editing_health(self._session, model.name) as health:
            health.add_success(self._slots.last.name, job.request.task)
        if failed and self._slots.last.name not in health.left_out:
            self._slots.leave_out(model.name, failed)
        return record

    def _try(self, job: VideoJob, guard: Guard, model: Launcher, avoid: Collection[str]) -> Generation:
        """The encoder catches up after the slot has been handed on."""
        writer, process = VideoWriter(job), None
        try:
            try:
                with self._slots.take(model, guard.before_load, task=job.request.task, avoid=avoid) as process:
                    self._roll(job, guard, model, process, writer)
                self.released()
            finally:
                if isinstance(process, Command):
                    # Unless it has been accepted, what a command saved before it died, hung or was interrupted is kept.
                    writer.reject(process.files / "out")
                writer.close()
                if isinstance(process, Command):
                    shutil.rmtree(process.files, ignore_errors=True)
            return writer.record()
        except WrongFrames as error:
            assert process
            failure = Failure(f"{model.name} failed", str(error), process.log, kind=type(error).__name__)
            raise _with_reject(failure, writer) from None
        except Failure as error:
            raise _with_reject(error, writer) from None

    def _roll(self, job: VideoJob, guard: Guard, model: Launcher, process: Process, writer: VideoWriter) -> None:
        def is_whole() -> bool:
            return process.succeeded() if isinstance(process, Command) else writer.count == job.request.num_frames

        try:
            if not isinstance(process, Command):
                guard.before_rollout(process.reads())
            job.progress(0)
            rollout = self._timed(lambda: process.rollout(model, job.request, writer.add))
            writer.accept(rollout, guard.after_rollout(process.reads()))
        except KeyboardInterrupt:
            if is_whole():
                with suppress(MemtaxError):
                    writer.accept(process.so_far(), guard.after_rollout(process.reads()))
                writer.reject(process.so_far().output)
            raise
        except Failure as error:
            if writer.count and (is_whole() or error.kind in (WrongFrames.__name__, WrongCount.__name__)):
                writer.reject(None)
            raise
        finally:
            if process.has_started():
                guard.after_failure(process.reads())
            if guard.question:
                process.stop()
                with editing_health(self._session, model.name) as health:
                    health.refuse(str(guard.question))


def _with_reject(error: MemtaxError, writer: VideoWriter) -> MemtaxError:
    if writer.rejected:
        first, _, rest = str(error).partition("\n")
        error.args = (f"{first}\nWhat it made is kept, under no key, as {writer.rejected}\n{rest}".rstrip(),)
    return error
