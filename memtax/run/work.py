"""The account that a case keeps of what it redoes, and why."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field

from memtax.core.errors import InputError, MemtaxError
from memtax.run.spec import CaseSpec
from memtax.store.layout import current_result, write_problem
from memtax.store.schema import Result


@dataclass(frozen=True)
class Policy:
    made_after: float = 0
    """Older videos are generated again. A time and not a switch, so that a requeued job keeps what it has redone."""
    stored_only: bool = False
    """Judge what is there, and write nothing."""
    progress_every_s: float = 2


@dataclass
class Work:
    spec: CaseSpec
    policy: Policy
    notes: list[str] = field(default_factory=list)
    """Why work was redone, and what the result lacks."""
    generated: bool = False
    scored: bool = False

    def begin(self, done: str, why: str | None) -> None:
        """Start to generate or score."""
        spec = self.spec
        if self.policy.stored_only:
            found = current_result(spec.series.folder, spec.series.manifest, spec.sample.id, spec.seed)
            raise MemtaxError(
                f"{spec.folder} has no current result: {why or (found if isinstance(found, str) else None)}"
            )
        if why:
            self.notes.append(f"{done} again: {why}")
            if done == "generated":
                spec.series.plan.say(f"{spec.name}: generating again: {why}")
            self.void(f"stale: {why}")

    def void(self, reason: str) -> None:
        """Keep any stored result out of summaries and gates, until a run gets through this case."""
        if not self.policy.stored_only:
            with suppress(MemtaxError):
                stored = self.stored(report=False)
                write_problem(self.spec.folder, reason, stored.provenance.scoring_key if stored else None)

    def stored(self, *, report: bool) -> Result | None:
        try:
            return self.spec.stored()
        except InputError as error:
            if report:
                self.notes.append(f"scored again: {error}")
            return None
