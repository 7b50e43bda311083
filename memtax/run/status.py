"""The one answer to "is this result current?". The run, `plan`, the audit, `keep` and the time left all ask here."""

from __future__ import annotations

import glob
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from memtax.core.errors import InputError, MemtaxError
from memtax.core.records import Record
from memtax.core.secrets import HIDDEN
from memtax.datasets.sample import AbsentSample
from memtax.run.cases import CaseSpec
from memtax.run.context import Context
from memtax.run.keys import generation_key, model_inputs, scored_inputs
from memtax.run.manifests import scoring_changes, stored_manifest
from memtax.run.regenerate import REGENERATE_REASON, ruled_out_before
from memtax.run.reuse.dependencies import Changes, dependencies_of, downloaded_parts
from memtax.run.reuse.guard import Guard
from memtax.run.sample_checks import check_sample, check_suite
from memtax.store.digests import changes
from memtax.store.layout import METRICS_FILE, method_folder
from memtax.store.legacy import checkout_of
from memtax.store.schema import KEY_RULE, Generation, Result
from memtax.store.videos import GENERATION, CaseVideos, StoredVideo


class Undecided(MemtaxError):
    """Something has changed that may or may not change a stored video's frames. Only the user can say."""


class _Question(Record):
    text: str | None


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
        check_sample(case, context)
        if case.method.imported:
            return _scores_status(case, context, Status("score"))
        found = video_status(case, context)
        if found.action == "generate":
            check_suite(case, context)
            _require_decision(case, context)
        return _scores_status(case, context, found) if found.action == "score" else found
    except MemtaxError as error:
        return Status("fail", str(error), error=error)


def method_changes(case: CaseSpec, context: Context, video: StoredVideo, record: Generation) -> Changes:
    """How today's method differs from the one that made a video."""
    if changed := fingerprint_changes(case, context, video, record):
        return Changes(changed)
    return dependencies_of(case.method, context).changes(loaded_by(case, context, video, record))


def fingerprint_changes(case: CaseSpec, context: Context, video: StoredVideo, record: Generation) -> list[str]:
    identity, then = context.identity(case.method), record.method
    changed = identity.changes_since(then, case.seed, video.made_at)
    if changed and (downloaded := downloaded_parts(record.loaded)):
        then = then.model_copy(update={"fingerprint": then.fingerprint | downloaded})
        return identity.changes_since(then, case.seed, video.made_at)
    return changed


def loaded_by(case: CaseSpec, context: Context, video: StoredVideo, record: Generation) -> dict[str, str]:
    """A record's `loaded`. Earlier releases saw fewer reads, so for them it gains the weights that the model names."""
    if record.method.key_rule == KEY_RULE:
        return record.loaded
    method, found = case.method, checkout_of(record.method.fingerprint)
    dependencies = dependencies_of(method, context)
    named = context.cache.local(f"named/{method.name}", lambda: Guard(method, context).named_weights())
    made_at = video.made_at() if named else None
    for file in named:
        is_newer = made_at is not None and file.exists() and file.stat().st_mtime > made_at
        for name in set(dependencies.files.names(str(file))) - record.loaded.keys():
            found[f"maybe {name}"] = "unknown" if is_newer else dependencies.pin(name).digest
    return record.loaded | found


def input_changes(case: CaseSpec, inputs: dict[str, str], record: Generation) -> list[str]:
    if record.generation_key == generation_key(case, record.method, inputs):
        return []
    # An earlier release's key may cover a secret, which is dropped as its record is read.
    if record.inputs == inputs and HIDDEN in str([record.method.options, record.method.adapter]):
        return []
    return changes(record.inputs, inputs) or ["the sample's inputs"]


def video_status(case: CaseSpec, context: Context) -> Status:
    """Like `status`, without a look at the scores. It raises where that fails."""
    # Both are read first, so that a bad sample or a missing checkpoint fails the case before any GPU time is spent.
    context.identity(case.method)
    inputs = model_inputs(case, context)
    own, uncertain = CaseVideos(case.folder, context.digests), list[str]()
    for parent, videos in places_of(case, context):
        earliest = max(ruled_out_before(case, context, folder) for folder in {parent, case.method_folder})
        for video, record in videos.recorded():
            if record.created < earliest or input_changes(case, inputs, record):
                continue
            changed = method_changes(case, context, video, record)
            if changed.certain or not videos.is_whole(video, record):
                continue
            if changed.uncertain:
                uncertain = uncertain or changed.uncertain
                continue
            record = record.model_copy(update={"loaded": loaded_by(case, context, video, record)})
            if video == own.current:
                return Status("score", inputs=inputs, video=video, record=record)
            reason = "an earlier video with these settings is restored"
            return Status("restore", reason, inputs=inputs, video=video, record=record)
    if uncertain:
        raise Undecided(
            f"{case.method.name}: {', '.join(uncertain)} changed since its videos were made, and memtax cannot tell "
            f"whether that changes the frames. If it does not, run `memtax keep {case.method.name}`. If it does, run "
            "again with --memtax-regenerate. No GPU time was spent."
        )
    if why := _why_not_current(case, context, own, inputs):
        return Status("generate", why, again=True, inputs=inputs)
    return Status("generate", "it has no video yet", inputs=inputs)


def _require_decision(case: CaseSpec, context: Context) -> None:
    """A method generates nothing while the user has yet to say whether its stored videos still hold."""

    def find() -> _Question:
        for other in context.cases.values():
            if other.method is case.method and (other.folder / GENERATION).exists():
                try:
                    video_status(other, context)
                except Undecided as error:
                    return _Question(text=str(error))
                except MemtaxError:
                    continue
        return _Question(text=None)

    if ruled_out_before(case, context, case.method_folder):
        return
    if text := context.cache.get(f"undecided/{case.method.name}", _Question, find).text:
        raise Undecided(text)


def places_of(case: CaseSpec, context: Context) -> Iterator[tuple[Path, CaseVideos]]:
    """Where a video of this case may lie, its own folder first. Each comes with its method's folder."""
    yield case.method_folder, CaseVideos(case.folder, context.digests)
    earlier_names = context.cache.local(f"earlier names/{case.series_name}", lambda: _earlier_names(case, context))
    for parent in (case.method_folder, *earlier_names):
        # A seed's folder depends on its place in `seeds`, which may have changed.
        for folder in (parent / case.sample.id, parent / case.sample.id / f"seed_{case.seed}"):
            if folder != case.folder:
                yield parent, CaseVideos(folder, context.digests)


def _earlier_names(case: CaseSpec, context: Context) -> list[Path]:
    """A sweep that gains or loses a value may name its other methods differently."""
    sweep, found = case.method.sweep, []
    start = method_folder(context.config.out, case.suite, sweep.of if sweep else case.method.name)
    for folder in sorted(start.parent.glob(f"{glob.escape(start.name)}*")):
        manifest = stored_manifest(folder) if folder != case.method_folder else None
        if manifest and manifest.suite == case.suite and manifest.method not in context.methods:
            then = manifest.method_info.sweep
            if (then.of if then else manifest.method) == (sweep.of if sweep else case.method.name):
                found.append(folder)
    return found


def _why_not_current(case: CaseSpec, context: Context, videos: CaseVideos, inputs: dict[str, str]) -> str | None:
    """None where there never was a video."""
    current, record = videos.current, videos.current_record()
    if record is None:
        return f"{current.record} is missing or corrupt" if current.path.exists() else None
    if changed := method_changes(case, context, current, record).certain + input_changes(case, inputs, record):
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
