"""The one answer to "is this result current?". The run, `plan`, the audit, `keep` and the time left all ask here."""

from __future__ import annotations

import glob
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from memtax.core.errors import InputError, MemtaxError
from memtax.core.records import Record
from memtax.core.secrets import HIDDEN
from memtax.datasets.sample import AbsentSample
from memtax.run.context import Context, cached
from memtax.run.keys import FIRST_FRAME, generation_key, given_pixels, model_inputs, scored_inputs
from memtax.run.manifests import scoring_changes
from memtax.run.regenerate import REGENERATE_REASON, ruled_out_before
from memtax.run.reuse.compare import Difference, comparison_of
from memtax.run.reuse.judge import Judgement, judge, reason_of, under_todays_key
from memtax.run.reuse.question import since_its_videos
from memtax.run.sample_checks import check_sample, check_suite
from memtax.run.spec.case_spec import CaseSpec, Series
from memtax.store.digests import changes
from memtax.store.layout import METRICS_FILE, method_folder, stored_manifest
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
        found = video_status(case, context)
        if found.action == "generate":
            check_suite(case, context)
            _require_answer(case, context, found.doubts)
        return _scores_status(case, context, found) if found.action == "score" else found
    except MemtaxError as error:
        return Status("fail", str(error), error=error)


def input_changes(case: CaseSpec, inputs: dict[str, str], record: Generation) -> list[str]:
    if record.generation_key == generation_key(case, record.method, inputs):
        return []
    # An earlier release's key may cover a secret, which is dropped as its record is read.
    if record.inputs == inputs and HIDDEN in str([record.method.options, record.method.adapter]):
        return []
    changed = changes(record.inputs, inputs)
    if changed == [FIRST_FRAME] and _shows_the_same(case, record):
        return []
    return changed or ["the sample's inputs"]


def _shows_the_same(case: CaseSpec, record: Generation) -> bool:
    """Whether the input's file has changed only in what the model never saw, such as a clip's later frames."""
    is_of_this_sample = record.generation_key == generation_key(case, record.method, record.inputs)
    return is_of_this_sample and record.given_pixels is not None and record.given_pixels == given_pixels(case)


def video_status(case: CaseSpec, context: Context) -> Status:
    """Like `status`, without a look at the scores or at the method's other videos. It raises where that fails."""
    # Both are read first, so that a bad sample or a missing checkpoint fails the case before any GPU time is spent.
    comparison = comparison_of(case.method, context)
    inputs = model_inputs(case, context)
    own, doubts, why = CaseVideos(case.folder, context.digests), list[Difference](), None
    for parent, videos in places_of(case, context):
        earliest = max(ruled_out_before(case, context, folder) for folder in {parent, case.method_folder})
        for video, record in videos.recorded():
            judgement = _judged(case, context, inputs, videos, video, record, earliest)
            if isinstance(judgement, str):
                why = judgement if video == own.current else why
            elif judgement.differences:
                doubts = doubts or judgement.differences
            else:
                comparison.hold(judgement.loaded)
                todays = under_todays_key(case, context, record, inputs, judgement)
                fits = Status("score", inputs=inputs, video=video, record=todays, stored_record=record)
                if video == own.current:
                    return fits
                return replace(fits, action="restore", reason="an earlier video with these settings is restored")
    if doubts:
        return Status("generate", f"{reason_of(doubts)} changed", again=True, inputs=inputs, doubts=doubts)
    if why is None and own.current.path.exists():
        why = f"{own.current.record} is missing or corrupt"
    return Status("generate", why or "it has no video yet", again=bool(why), inputs=inputs)


def _judged(
    case: CaseSpec,
    context: Context,
    inputs: dict[str, str],
    videos: CaseVideos,
    video: StoredVideo,
    record: Generation,
    earliest: float,
) -> Judgement | str:
    """A string says why the video cannot be used, whatever the user would answer."""
    if changed := input_changes(case, inputs, record):
        return f"{', '.join(changed)} changed"
    if record.created < earliest:
        return REGENERATE_REASON
    judgement = judge(case, context, video, record)
    if judgement.generates:
        return f"{reason_of(judgement.differences)} changed"
    if not video.path.exists():
        return f"{video.path} is missing"
    if not videos.is_whole(video, record):
        return f"{video.path} is truncated or altered: it has {video.path.stat().st_size} of {record.video_bytes} bytes"
    return judgement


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


def places_of(case: CaseSpec, context: Context) -> Iterator[tuple[Path, CaseVideos]]:
    """Where a video of this case may lie, its own folder first. Each comes with its method's folder."""
    yield case.method_folder, CaseVideos(case.folder, context.digests)
    earlier_names = _earlier_names(context.series[case.series_name], context)
    for parent in (case.method_folder, *earlier_names):
        # A seed's folder depends on its place in `seeds`, which may have changed.
        for folder in (parent / case.sample.id, parent / case.sample.id / f"seed_{case.seed}"):
            if folder != case.folder:
                yield parent, CaseVideos(folder, context.digests)


@cached
def _earlier_names(series: Series, context: Context) -> list[Path]:
    """The folders that a method may have had. A sweep that gains or loses a value names its methods differently."""
    suite, table_name = series.suite.name, series.method.table_name
    start = method_folder(context.config.out, suite, table_name)
    folders = []
    for folder in sorted(start.parent.glob(f"{glob.escape(start.name)}*")):
        if folder == series.folder:
            continue
        manifest = stored_manifest(folder)
        if manifest and manifest.suite == suite and manifest.method not in context.methods:
            sweep = manifest.method_info.sweep
            if table_name == (sweep.of if sweep else manifest.method):
                folders.append(folder)
    return folders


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
        changed += context.fingerprint(case.method).changes_since(then.method, case.seed, lambda: None)
    changed += scoring_changes(then.scoring, context.scoring_info)
    changed += changes(then.scored_inputs, scored_inputs(case, context, video))
    changed += context.metric_files.changed(then.metric_files, context.video_metrics)
    if (result.sample, result.mode) != (case.sample.id, case.sample.mode):
        changed.append("the sample")
    if changed:
        return replace(to_score, reason=f"{', '.join(dict.fromkeys(changed))} changed", again=True)
    return replace(to_score, action="reuse", result=result)
