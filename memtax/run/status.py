"""The one answer to "is this result current?". The run, `plan`, the audit, `keep` and the time left all ask here."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from memtax.core.errors import InputError, MemtaxError
from memtax.datasets.sample import AbsentSample
from memtax.run.cases import CaseSpec
from memtax.run.context import Context
from memtax.run.files_read import FilesRead
from memtax.run.keys import generation_key, model_inputs, scored_inputs
from memtax.run.manifests import scoring_changes
from memtax.run.regenerate import REGENERATE_REASON, ruled_out_before
from memtax.store.digests import changes
from memtax.store.layout import METRICS_FILE
from memtax.store.schema import Generation, Result
from memtax.store.videos import CaseVideos, StoredVideo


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
    """The generated video that fits, with its `record`."""
    record: Generation | None = None
    result: Result | None = None
    """The one to reuse."""
    error: MemtaxError | None = None


def status(case: CaseSpec, context: Context) -> Status:
    """What a run would do with a case, and why. This writes no result, and loads no model."""
    try:
        if isinstance(case.sample, AbsentSample):
            raise case.sample.absence()
        if case.method.imported:
            return _scores_status(case, context, Status("score"))
        found = _video_status(case, context)
        return _scores_status(case, context, found) if found.action == "score" else found
    except MemtaxError as error:
        return Status("fail", str(error), error=error)


def method_changes(case: CaseSpec, context: Context, video: StoredVideo, record: Generation) -> list[str]:
    """How today's method differs from the one that made a video."""
    changed = context.identity(case.method).changes_since(record.method, case.seed, video.made_at)
    return changed or FilesRead(case.method, context).changes(record.loaded)


def input_changes(case: CaseSpec, inputs: dict[str, str], record: Generation) -> list[str]:
    if record.generation_key == generation_key(case, record.method, inputs):
        return []
    return changes(record.inputs, inputs) or ["the sample's inputs"]


def _video_status(case: CaseSpec, context: Context) -> Status:
    # Both are read first, so that a bad sample or a missing checkpoint fails the case before any GPU time is spent.
    context.identity(case.method)
    inputs = model_inputs(case, context)
    own = CaseVideos(case.folder, context.digests)
    for videos in _places(case, context, own):
        earliest = ruled_out_before(case, context, case.method_folder)
        for video, record in videos.recorded():
            if record.created < earliest or input_changes(case, inputs, record):
                continue
            if not method_changes(case, context, video, record) and videos.is_whole(video, record):
                if video == own.current:
                    return Status("score", inputs=inputs, video=video, record=record)
                reason = "an earlier video with these settings is restored"
                return Status("restore", reason, inputs=inputs, video=video, record=record)
    if why := _why_not_current(case, context, own, inputs):
        return Status("generate", why, again=True, inputs=inputs)
    return Status("generate", "it has no video yet", inputs=inputs)


def _places(case: CaseSpec, context: Context, own: CaseVideos) -> Iterator[CaseVideos]:
    yield own
    # A seed's folder depends on its place in `seeds`, which may have changed.
    first_seeds = case.method_folder / case.sample.id
    yield CaseVideos(first_seeds / f"seed_{case.seed}" if case.folder == first_seeds else first_seeds, context.digests)


def _why_not_current(case: CaseSpec, context: Context, videos: CaseVideos, inputs: dict[str, str]) -> str | None:
    """None where there never was a video."""
    current, record = videos.current, videos.current_record()
    if record is None:
        return f"{current.record} is missing or corrupt" if current.path.exists() else None
    if changed := method_changes(case, context, current, record) + input_changes(case, inputs, record):
        return f"{', '.join(changed)} changed"
    if not current.path.exists():
        return f"{current.path} is missing"
    if not videos.is_whole(current, record):
        size = current.path.stat().st_size
        return f"{current.path} is truncated or altered: it has {size} of {record.video_bytes} bytes"
    return REGENERATE_REASON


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
        changed += context.identity(case.method).changes_since(then.method, None, lambda: None)
    changed += scoring_changes(then.scoring, context.scoring_info)
    changed += changes(then.scored_inputs, scored_inputs(case, context, video))
    if (result.sample, result.mode) != (case.sample.id, case.sample.mode):
        changed.append("the sample")
    if changed:
        return replace(to_score, reason=f"{', '.join(dict.fromkeys(changed))} changed", again=True)
    return replace(to_score, action="reuse", result=result)
