"""The two steps of a benchmark case. Each does what `status` says, and notes why."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from memtax.core.errors import MemtaxError
from memtax.core.secrets import hide
from memtax.datasets.sample import AbsentSample
from memtax.run.context import Context
from memtax.run.manifests import publish_once
from memtax.run.reuse.question import Question
from memtax.run.spec.case_spec import CaseSpec
from memtax.run.status import Status, status
from memtax.run.steps.generate import generate, last_problem
from memtax.run.steps.gpu import Gpu
from memtax.run.steps.logs import secrets_of
from memtax.run.steps.records import reused_result
from memtax.run.steps.scorer import Scorer
from memtax.store.layout import case_lock, void_result
from memtax.store.schema import Generation, Result
from memtax.store.videos import CaseVideos


class Case:
    """What the `case` fixture gives. From `generate` until `close`, no other run works on this case.

    In a run that is `stored_only`, it judges what is stored and writes nothing.
    """

    def __init__(
        self,
        spec: CaseSpec,
        context: Context,
        scorer: Scorer,
        *,
        progress_every_s: float = 2,
    ) -> None:
        self.spec = spec
        self.result: Result | None = None
        self.notes: list[str] = []
        """Why work was redone, and what the result lacks."""
        self.generated = False
        self.scored = False
        self._context = context
        self._scorer = scorer
        self._progress_every_s = progress_every_s
        self._lock = case_lock(spec.method_folder, spec.place)
        self._status: Status | None = None
        self._generation: Generation | None = None

    def generate(self, gpu: Gpu) -> Path:
        """The sample's video: imported, reused or generated now."""
        if self._status is None:
            self._take_lock()
            with self._voiding_on_failure():
                self._status = self._get_video(gpu)
        gpu.released()
        return self.spec.video()

    def score(self, video: Path) -> Result:
        """The result of the video that `generate` gave: reused or measured now."""
        to_do = self._status
        if to_do is None:
            raise MemtaxError(f"{self.spec.name}: call case.generate(gpu) before case.score(video).")
        with self._voiding_on_failure():
            if self.result is None:
                self.result = self._get_result(video, to_do)
        return self.result

    @property
    def work(self) -> Literal["generated", "scored", "reused"]:
        """The most that this run had to do."""
        if self.generated:
            return "generated"
        return "scored" if self.scored else "reused"

    def close(self) -> None:
        self._lock.release()

    def _take_lock(self) -> None:
        spec, context = self.spec, self._context
        if isinstance(spec.sample, AbsentSample):
            raise spec.sample.absence()
        if not context.stored_only:
            publish_once(context.series[spec.series_name], context)
        self._lock.release()
        if not self._lock.acquire(wait=False):
            context.say(f"{spec.name}: waiting for another run that is working on it")
            self._lock.acquire()

    def _get_video(self, gpu: Gpu) -> Status:
        spec, context = self.spec, self._context
        to_do = status(spec, context)
        if to_do.error:
            raise to_do.error
        if context.stored_only and to_do.action != "reuse":
            message, problem = f"{spec.folder} has no current result: {to_do.reason}", last_problem(spec)
            if problem and not problem.startswith("stale:"):
                message += f"\nIts last run failed: {problem}"
            raise MemtaxError(message)
        if to_do.action == "generate":
            self._generate(gpu, to_do)
        elif not spec.method.imported:
            self._take_stored_video(to_do)
        return to_do

    def _generate(self, gpu: Gpu, to_do: Status) -> None:
        spec, context = self.spec, self._context
        problem = last_problem(spec)
        if to_do.again:
            context.say(f"{spec.method.name}: generating again: {to_do.reason}")
            self._redo("generated", to_do.reason)
        try:
            self._generation = generate(spec, context, to_do.inputs, gpu, problem, self._progress_every_s)
        finally:
            self.notes += hide(gpu.notes(), secrets_of(spec.method))
        self.generated = True

    def _take_stored_video(self, to_do: Status) -> None:
        assert to_do.video and to_do.record and to_do.stored_record
        self._generation = to_do.record
        videos, is_restored = CaseVideos(self.spec.folder, self._context.digests), to_do.action == "restore"
        if is_restored and to_do.video != videos.incoming:
            self.notes.append(f"restored {to_do.video.path.name}, which was generated with these settings")
        elif not to_do.stored_record.inputs:
            self.notes.append(f"{to_do.video.record} was missing or corrupt, and has been rebuilt")
        if not self._context.stored_only and (is_restored or to_do.record != to_do.stored_record):
            videos.make_current(to_do.video, to_do.record)

    def _get_result(self, video: Path, to_do: Status) -> Result:
        spec, context = self.spec, self._context
        if to_do.action == "score" and to_do.again:
            self._redo("scored", to_do.reason)
        self.notes += spec.extras.faults
        if to_do.result:
            return reused_result(spec, context, video, to_do.result, self._generation)
        result = self._scorer.score(spec, video, self._generation, just_generated=self.generated)
        self.scored = True
        return result.model_copy(update={"notes": self.notes})

    def _redo(self, done: str, reason: str) -> None:
        self.notes.append(f"{done} again: {reason}")
        self._void(f"stale: {reason}")

    def _void(self, reason: str) -> None:
        if not self._context.stored_only:
            with suppress(MemtaxError):
                void_result(self.spec.folder, reason)

    @contextmanager
    def _voiding_on_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # A model's error may quote its options. A question holds no value, and its lines must stay fit to paste.
            if isinstance(error, MemtaxError) and not isinstance(error, Question):
                error.args = (hide(str(error), secrets_of(self.spec.method)),)
            self._void(str(error) if isinstance(error, MemtaxError) else repr(error))
            raise
