"""Turning a request into a video file, on the session's devices. A fault stays with its sample or its GPU."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from memtax.core.errors import MemtaxError
from memtax.core.files import WriteError
from memtax.core.protocol import Request
from memtax.machine.command import Command
from memtax.machine.health import Health, amended, likeness
from memtax.machine.launcher import Launcher
from memtax.machine.slots import NoSlot, Process, Slot, Slots
from memtax.machine.supervised import Failure, Rollout
from memtax.models.process.frames import WrongCount, WrongFrames
from memtax.run.context import Context
from memtax.run.reuse.guard import Guard
from memtax.run.reuse.question import Question
from memtax.run.spec.case_spec import CaseSpec
from memtax.run.steps.writer import VideoRequest, VideoWriter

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

    def render(
        self, case: CaseSpec, context: Context, request: Request, wanted: VideoRequest, last_problem: str
    ) -> Question | None:
        """Generate one video on a free GPU slot. `last_problem` is why the sample failed in an earlier run.

        It returns the guard's question if the video is not of the run's version of the model.
        """
        name, disk_filled = case.method.name, self._session / "disk-filled"
        if disk_filled.exists() and shutil.disk_usage(case.method_folder).free < _ROOM_BYTES:
            raise MemtaxError(
                f"{case.method_folder}: the disk is full, so no GPU time was spent. Free some space and rerun."
            )
        guard = Guard(case.method, context)
        try:
            self._on_some_slot(guard, case.method.model(), request, wanted)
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
        return guard.question

    def _on_some_slot(self, guard: Guard, model: Launcher, request: Request, wanted: VideoRequest) -> None:
        """After an error that may be the GPU's, try another. If that works, the fault was the GPU's."""
        failed = dict[Slot, Failure]()
        while True:
            try:
                self._try(guard, model, request, wanted, [slot.name for slot in failed])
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
        with amended(self._session, model.name) as health:
            health.loaded_on[self._slots.last.name] = True
            health.tasks_done = list({*health.tasks_done, request.task})
        if failed and self._slots.last.name not in health.left_out:
            self._slots.leave_out(model.name, failed)

    def _try(
        self, guard: Guard, model: Launcher, request: Request, wanted: VideoRequest, avoid: Collection[str]
    ) -> None:
        """The encoder catches up after the slot has been handed on."""
        writer, process = VideoWriter(wanted), None
        try:
            try:
                with self._slots.take(model, guard.before_load, task=request.task, avoid=avoid) as process:
                    self._roll(guard, model, process, request, wanted, writer)
                self.released()
            finally:
                if isinstance(process, Command):
                    # Unless it has been accepted, what a command saved before it died, hung or was interrupted is kept.
                    writer.reject(process.files / "out")
                writer.close()
                if isinstance(process, Command):
                    shutil.rmtree(process.files, ignore_errors=True)
            writer.result()
        except WrongFrames as error:
            assert process
            failure = Failure(f"{model.name} failed", str(error), process.log, kind=type(error).__name__)
            raise _with_reject(failure, writer) from None
        except Failure as error:
            raise _with_reject(error, writer) from None

    def _roll(
        self,
        guard: Guard,
        model: Launcher,
        process: Process,
        request: Request,
        wanted: VideoRequest,
        writer: VideoWriter,
    ) -> None:
        def is_whole() -> bool:
            return process.succeeded() if isinstance(process, Command) else writer.count == wanted.frames

        try:
            if not isinstance(process, Command):
                guard.before_rollout(process.reads())
            wanted.progress(0)
            rollout = self._timed(lambda: process.rollout(model, request, writer.add))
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
                with amended(self._session, model.name) as health:
                    health.refusal = health.refusal or str(guard.question)


def _with_reject(error: MemtaxError, writer: VideoWriter) -> MemtaxError:
    if writer.rejected:
        first, _, rest = str(error).partition("\n")
        error.args = (f"{first}\nWhat it made is kept, under no key, as {writer.rejected}\n{rest}".rstrip(),)
    return error
