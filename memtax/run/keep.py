"""`memtax keep`: the user's word that a method's files of today give the same frames as those that made its videos."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from memtax.analysis.summary import write_summaries
from memtax.config import find_config, project_root, read_config
from memtax.config.values import locate
from memtax.core.errors import ConfigError, MemtaxError, suggest
from memtax.run.cases import CaseSpec
from memtax.run.context import Context, unmeasurable
from memtax.run.generate import under_todays_key
from memtax.run.keys import model_inputs
from memtax.run.manifests import publish
from memtax.run.records import reused_result
from memtax.run.regenerate import REGENERATE_REASON, ruled_out_before, withdraw_regeneration
from memtax.run.reuse.dependencies import dependencies_of
from memtax.run.status import fingerprint_changes, input_changes, loaded_by, places_of, status
from memtax.store.layout import case_lock, write_result
from memtax.store.schema import Generation, Kept
from memtax.store.videos import CaseVideos, StoredVideo


@dataclass(frozen=True)
class Candidate:
    """A stored video that a run would not reuse."""

    case: CaseSpec
    video: StoredVideo
    record: Generation
    differences: list[str]
    only_uncertain: bool
    """Whether a run would ask about it, and not generate it again."""


@dataclass(frozen=True)
class Proposal:
    context: Context
    to_keep: list[Candidate]
    left: dict[str, str]
    """Why the video of each of these cases cannot be kept."""


def propose(method: str, config: Path | None = None) -> Proposal:
    """What `keep` would do for a method, or for all the methods of a sweep. Nothing is written."""
    file = locate(config, Path.cwd()) if config else find_config(project_root())
    settings = read_config(file)
    context = Context(file, settings, unmeasured=unmeasurable(settings))
    chosen = [one for one in context.methods.values() if one.goes_by(method)]
    if not chosen:
        raise ConfigError(f"{file} has no method '{method}'. {suggest(method, context.methods)}")
    if any(one.imported for one in chosen):
        raise ConfigError(f"{method} imports its videos, so memtax never generates them, and there is nothing to keep.")
    proposal = Proposal(context, [], {})
    for one in chosen:
        context.identity(one)
        cases = [case for case in context.cases.values() if case.method is one]
        candidates = list(_candidates(cases, context, proposal.left))
        # The user vouches for one change. Videos that were out of date before it stay so.
        latest = min(candidates, key=lambda found: (len(found.differences), -found.record.created), default=None)
        for candidate in candidates:
            if candidate.only_uncertain or (latest and _same_version(candidate.record, latest.record)):
                proposal.to_keep.append(candidate)
            else:
                proposal.left[candidate.case.name] = "made by an earlier version of the method than the others"
    return proposal


def _candidates(cases: list[CaseSpec], context: Context, left: dict[str, str]) -> Iterator[Candidate]:
    for case in cases:
        if status(case, context).action in ("reuse", "score", "restore"):
            continue
        stored = [(videos, *pair) for _, videos in places_of(case, context) for pair in videos.recorded()]
        judged = [_judge(case, context, *one) for one in stored]
        if found := [one for one in judged if isinstance(one, Candidate)]:
            # The video that a run asks about, or else the latest.
            yield min(found, key=lambda one: not one.only_uncertain)
        elif judged:
            left[case.name] = str(judged[0])


def _judge(
    case: CaseSpec, context: Context, videos: CaseVideos, video: StoredVideo, record: Generation
) -> Candidate | str:
    """A string says why the video cannot be kept."""
    if record.method.seed != case.seed:
        return "made with another seed"
    try:
        if changed := input_changes(case, model_inputs(case, context), record):
            return f"made from other inputs: {', '.join(changed)} changed"
    except MemtaxError as error:
        return str(error)
    if not videos.is_whole(video, record):
        return "the video is missing or damaged"
    loaded = loaded_by(case, context, video, record)
    read = dependencies_of(case.method, context).changes(loaded)
    certain = fingerprint_changes(case, context, video, record) + read.certain
    if record.created < ruled_out_before(case, context, case.method_folder):
        certain.append(REGENERATE_REASON)
    if certain and video != videos.current:
        return "made by an earlier version of the method"
    return Candidate(case, video, record.model_copy(update={"loaded": loaded}), certain + read.uncertain, not certain)


def _same_version(one: Generation, other: Generation) -> bool:
    """Samples may read different files, so only those that both read are compared."""
    same_parts = one.method.fingerprint | {"seed": ""} == other.method.fingerprint | {"seed": ""}
    return same_parts and all(other.loaded.get(name, digest) == digest for name, digest in one.loaded.items())


def keep(proposal: Proposal) -> None:
    """Store the videos under today's key, and their scores too where those still hold."""
    context = proposal.context
    touched = [context.series[name] for name in dict.fromkeys(one.case.series_name for one in proposal.to_keep)]
    for candidate in proposal.to_keep:
        with case_lock(candidate.case.method_folder, candidate.case.place):
            _keep_video(candidate, context)
    for series in touched:
        publish(series, context)
        write_summaries(series.folder)


def _keep_video(candidate: Candidate, context: Context) -> None:
    case, record = candidate.case, candidate.record
    videos = CaseVideos(case.folder, context.digests)
    if not videos.is_whole(candidate.video, record):
        return  # A run has replaced it since the user was asked.
    kept = [*record.kept, Kept(time=time.time(), despite=candidate.differences)]
    loaded = dependencies_of(case.method, context).as_of_today(record.loaded)
    record = under_todays_key(case, context, record, model_inputs(case, context))
    record = record.model_copy(update={"kept": kept, "loaded": loaded})
    videos.make_current(candidate.video, record)
    if REGENERATE_REASON in candidate.differences:
        withdraw_regeneration(case)
    if result := status(case, context).result:
        write_result(case.folder, reused_result(case, context, case.video(), result, record))
