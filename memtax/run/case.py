"""The two steps of a benchmark case. Each reuses what is stored if it still holds, and says why if not."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from memtax.core.errors import MemtaxError
from memtax.datasets.sample import AbsentSample
from memtax.run.gpu import Gpu
from memtax.run.making import Maker
from memtax.run.scorer import Scorer
from memtax.run.spec import CaseSpec
from memtax.run.work import Policy, Work
from memtax.store.layout import case_lock
from memtax.store.schema import Generation, Result


class Case:
    """What the `case` fixture gives. From `generate` until `close`, no other run works on this case."""

    def __init__(self, spec: CaseSpec, scorer: Scorer, policy: Policy) -> None:
        self.spec = spec
        self.work = Work(spec, policy)
        self.result: Result | None = None
        self._scorer = scorer
        self._lock = case_lock(spec.series.folder, spec.place)
        self._locked = False
        self._generation: Generation | None = None

    def generate(self, gpu: Gpu) -> Path:
        """The sample's video: imported, reused or generated now."""
        spec = self.spec
        if isinstance(spec.sample, AbsentSample):
            raise spec.sample.absence()
        if not self.work.policy.stored_only:
            spec.series.publish()
        if not self._locked and not self._lock.acquire(wait=False):
            spec.series.plan.say(f"{spec.name}: waiting for another run that is working on it")
            self._lock.acquire()
        self._locked = True
        with self._step():
            if not spec.series.imported:
                self._generation = Maker(self.work).take(gpu)
            gpu.released()
            return spec.video()

    def score(self, video: Path) -> Result:
        """The video's result: reused or measured now."""
        with self._step():
            self.result = self._scorer.result(self.work, video, self._generation)
        return self.result

    def close(self) -> None:
        self._lock.release()

    @contextmanager
    def _step(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self._locked:
                self.work.void(str(error) if isinstance(error, MemtaxError) else repr(error))
            raise
