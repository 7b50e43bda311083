"""Limits on scores, and the verdicts on them. Nothing that is missing or unmeasured ever meets a limit."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from memtax.analysis.comparability import narrowed
from memtax.analysis.means import MIXED_REFERENCES, flagged, having, mean_of, mixes_references, why_incomplete
from memtax.core.errors import MemtaxError, quantity, some
from memtax.metrics.columns import Column
from memtax.store.digests import key_of
from memtax.store.layout import MethodResults
from memtax.store.schema import Result


class GateError(MemtaxError):
    """A result is outside a limit."""


def truth_of(result: Result) -> str | None:
    """A digest of the frames that it was scored against, and of how many the model was given. None for closure."""
    if result.comparison == "closure":
        return None
    return key_of([result.provenance.truth, result.provenance.context])[-12:]


@dataclass(frozen=True)
class Limit:
    what: Column | str
    """A column, or a camera flag whose count is limited."""
    side: str
    """`min` or `max`."""
    bound: float
    source: str
    """Where it comes from, for the message."""
    closure_reference: str | None = None
    """What closure must have been scored against for the bound to mean anything."""
    truths: frozenset[tuple[str, str]] = frozenset()
    """The same for each sample's ground truth, as `truth_of` gives it."""

    def breach(
        self, results: Sequence[Result], videos: Sequence[Result], whole: Mapping[str, float] | None = None
    ) -> str | None:
        """Why these results do not meet the limit. None if they do.

        `videos` are each seed's own results, and `whole` has the scores of these results as a whole suite.
        """
        if isinstance(self.what, str):
            return self._flag_breach(self.what, results)
        return self._target_breach(results) or self._score_breach(self.what, results, videos, whole or {})

    def _flag_breach(self, flag: str, results: Sequence[Result]) -> str | None:
        if (samples := flagged(results, flag)) is None:
            return f"the camera was not checked, so the limit on {flag} flags cannot be met ({self.source})"
        if len(samples) <= self.bound:
            return None
        return f"{len(samples)} flagged {flag} ({some(samples)}), above the limit {self.bound:g} ({self.source})"

    def _target_breach(self, results: Sequence[Result]) -> str | None:
        used = {result.closure_reference for result in results} - {None}
        if self.closure_reference and used != {self.closure_reference}:
            return f"closure was scored against {some(used)}, not {self.closure_reference} ({self.source})"
        truths = dict(self.truths)
        changed = [
            result.sample for result in results if result.sample in truths and truths[result.sample] != truth_of(result)
        ]
        if changed:
            return (
                f"the ground truth or the context of {some(changed)} is not the one that the baseline was scored on. "
                "Put back its clip and its frames, or save the baseline again with --memtax-save-baseline"
            )
        return None

    def _score_breach(
        self, column: Column, results: Sequence[Result], videos: Sequence[Result], whole: Mapping[str, float]
    ) -> str | None:
        name, value = column.name, whole.get(column.name, mean_of(results, column))
        cause = why_incomplete(videos, column)
        if cause or value is None:
            cause = cause or _why_no_mean(results, column)
            return f"{name} cannot meet the limit {self.bound:.6g}: {cause} ({self.source})"
        is_within = value >= self.bound if self.side == "min" else value <= self.bound
        if is_within:
            return None
        side = "below the minimum" if self.side == "min" else "above the maximum"
        return f"{name} {value:.6f} is {side} {self.bound:.6g} ({self.source})"


def _why_no_mean(results: Sequence[Result], column: Column) -> str:
    if column.partial and column.kind != "suite" and not having(results, column):
        return "no sample here has one. Narrow the rule with `suite` or `mode`"
    return MIXED_REFERENCES if mixes_references(results) else "it was not measured"


@dataclass(frozen=True)
class Verdict:
    name: str
    suite: str
    outcome: Literal["passed", "failed", "not judged"]
    message: str = ""
    scores: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class MeanGate:
    """The limits on one method's mean over a suite, over one of its tasks, or over one sample's seeds."""

    suite: str
    method: str
    group: str
    samples: list[str]
    """Every sample that the mean is over, on disk or not."""
    limits: list[Limit]

    @property
    def name(self) -> str:
        return f"mean[{self.suite}-{self.method}-{self.group}]"

    def judge(self, stored: MethodResults | None, lost: Collection[str]) -> Verdict | None:
        """`lost` holds the samples that this run was to give and did not. None if none of the group is there."""
        scored = stored.results if stored else {}
        results = [scored[sample] for sample in self.samples if sample in scored]
        missing = [sample for sample in self.samples if sample not in scored]
        if failed := [sample for sample in missing if sample in lost]:
            message = f"{len(failed)} of {len(self.samples)} samples have no result: {some(failed, 20)}"
            return Verdict(self.name, self.suite, "failed", f"{self.name} cannot pass: {message}")
        if not stored or not results:
            return None
        if missing:
            message = f"{len(results)} of {len(self.samples)} samples are there; it lacks {some(missing, 20)}"
            return Verdict(self.name, self.suite, "not judged", f"{self.name} is not judged: {message}")

        columns = stored.manifest.columns
        means = {name: mean for name, column in columns.items() if (mean := mean_of(results, column)) is not None}
        whole = {name: score.value for name, score in stored.suite_scores.items() if score.samples == len(results)}
        videos = narrowed(stored, set(self.samples)).every_result() if stored.seeds else results
        broken = {limit: breach for limit in self.limits if (breach := limit.breach(results, videos, whole))}
        if not broken:
            return Verdict(self.name, self.suite, "passed", scores=means | whole)
        lines = [
            f"{self.name}, over {quantity(len(results), 'sample')}: {breach}"
            for breach in dict.fromkeys(broken.values())
        ]
        for limit in broken:
            if isinstance(limit.what, Column) and limit.what.name in means:
                values = [(result.get(limit.what.name) or 0.0, result) for result in having(results, limit.what)]
                value, worst = (min if limit.side == "min" else max)(values, key=lambda pair: pair[0])
                lines.append(f"worst video ({limit.what.name} {value:.6f}): {stored.path(worst, worst.video)}")
                break
        return Verdict(self.name, self.suite, "failed", "\n".join([*lines, f"results: {stored.folder}"]), means | whole)


def assert_within(limits: Sequence[Limit], result: Result, video: Path) -> None:
    breaches = dict.fromkeys(breach for limit in limits if (breach := limit.breach([result], [result])))
    if breaches:
        camera = [f"camera: {result.camera.reason}"] if result.camera and result.camera.flag else []
        raise GateError("\n".join([*breaches, *camera, f"video: {video}"]))
