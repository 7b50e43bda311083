"""The one answer to "is this result current?". The run, `plan`, the audit, `keep` and the time left all ask here."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal

from memtax.core.errors import InputError, MemtaxError
from memtax.core.records import Record
from memtax.datasets.sample import AbsentSample
from memtax.run.context import Context
from memtax.run.keys import model_inputs, scored_inputs
from memtax.run.manifests import scoring_changes
from memtax.run.reuse.compare import Difference, comparison_of
from memtax.run.reuse.judge import judge_videos, reason_of, under_todays_key
from memtax.run.reuse.question import since_its_videos
from memtax.run.sample_checks import check_sample, check_suite
from memtax.run.spec.case_spec import CaseSpec
from memtax.store.digests import changes
from memtax.store.layout import METRICS_FILE
from memtax.store.schema import Generation, Result
from memtax.store.videos import GENERATION, CaseVideos, StoredVideo


class _OpenQuestion(Record):
    differences: list[Difference]


@dataclass(frozen=True)
class Status:
    action: Literal["reuse", "restore", "generate", "score", "fail"]
    """The first thing that a run does. It scores what it has restored or generated."""
    reason: str = ""
    again: bool = False
    """Whether this replaces earlier work."""
    inputs: dict[str, str] = field(default_factory=dict)
    """Digests of what the model is given."""
    video: StoredVideo | None = None
    """The generated video that fits, with its `record` under today's key."""
    record: Generation | None = None
    stored_record: Generation | None = None
    """As it was read. One that was rebuilt from the result has no inputs."""
    result: Result | None = None
    """The one to reuse."""
    error: MemtaxError | None = None
    doubts: list[Difference] = field(default_factory=list)
    """The changes that only the user can judge, where nothing else calls for a new video."""


def status(case: CaseSpec, context: Context) -> Status:
    """What a run would do with a case, and why. This writes no result, and loads no model."""
    try:
        if isinstance(case.sample, AbsentSample):
            raise case.sample.absence()
        check_sample(case, context)
        if case.method.imported:
            return _scores_status(case, context, Status("score"))
        of_the_video = video_status(case, context)
        if of_the_video.action == "score":
            return _scores_status(case, context, of_the_video)
        if of_the_video.action == "generate":
            check_suite(case, context)
            _require_answer(case, context, of_the_video.doubts)
        return of_the_video
    except MemtaxError as error:
        return Status("fail", str(error), error=error)


def video_status(case: CaseSpec, context: Context) -> Status:
    """Like `status`, without a look at the scores or at the method's other videos. It raises where that fails."""
    # Both are read first, so that a bad sample or a missing checkpoint fails the case before any GPU time is spent.
    comparison = comparison_of(case.method, context)
    inputs = model_inputs(case, context)
    current = CaseVideos(case.folder, context.digests).current
    doubts: list[Difference] = []
    why_not_current = None
    for judgement in judge_videos(case, context, inputs):
        if judgement.why_unusable:
            if judgement.video == current:
                why_not_current = judgement.why_unusable
        elif judgement.differences:
            doubts = doubts or judgement.differences
        else:
            comparison.hold(judgement.loaded)
            record = under_todays_key(case, context, inputs, judgement)
            fits = Status("score", inputs=inputs, video=judgement.video, record=record, stored_record=judgement.record)
            if judgement.video == current:
                return fits
            return replace(fits, action="restore", reason="an earlier video with these settings is restored")
    if doubts:
        return Status("generate", f"{reason_of(doubts)} changed", again=True, inputs=inputs, doubts=doubts)
    if why_not_current:
        return Status("generate", why_not_current, again=True, inputs=inputs)
    if current.path.exists():
        return Status("generate", f"{current.record} is missing or corrupt", again=True, inputs=inputs)
    return Status("generate", "it has no video yet", inputs=inputs)


def _require_answer(case: CaseSpec, context: Context, own_doubts: list[Difference]) -> None:
    """A method generates nothing while the user has yet to say whether its stored videos still hold.

    Looking at them all also tells the guard which version of the model the run counts on.
    """

    def find() -> _OpenQuestion:
        comparison_of(case.method, context).hold_weights()
        doubts: dict[Difference, None] = {}
        for other in context.cases.values():
            if other.method is case.method and (other.folder / GENERATION).exists():
                with suppress(MemtaxError):
                    doubts |= dict.fromkeys(video_status(other, context).doubts)
        return _OpenQuestion(differences=list(doubts))

    doubts = context.cache.get(f"questions/{case.method.name}", _OpenQuestion, find).differences or own_doubts
    if doubts and context.config.on_change == "ask":
        raise since_its_videos(case.method, context, doubts)


def _scores_status(case: CaseSpec, context: Context, to_score: Status) -> Status:
    """Given that the video is current."""
    video, path = case.video(), case.folder / METRICS_FILE
    try:
        result = Result.read(path) if path.exists() else None
    except InputError as error:
        return replace(to_score, reason=str(error), again=True)
    if result is None:
        return replace(to_score, reason="it has no scores yet")
    then, changed = result.provenance, []
    if case.method.imported and then.method.kind != "imported":
        return replace(to_score, reason="this method now imports its videos", again=True)
    if case.method.imported:
        changed += context.fingerprint(case.method).changes_since(then.method, case.seed)
    changed += scoring_changes(then.scoring, context.scoring_info)
    changed += changes(then.scored_inputs, scored_inputs(case, context, video))
    changed += context.metric_files.changed(then.metric_files, context.video_metrics)
    if (result.sample, result.mode) != (case.sample.id, case.sample.mode):
        changed.append("the sample")
    if changed:
        return replace(to_score, reason=f"{', '.join(dict.fromkeys(changed))} changed", again=True)
    return replace(to_score, action="reuse", result=result)
