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
from memtax.run.files_read import FilesRead
from memtax.run.generate import under_todays_key
from memtax.run.keys import model_inputs
from memtax.run.manifests import publish
from memtax.run.records import reused_result
from memtax.run.regenerate import REGENERATE_REASON, ruled_out_before, withdraw_regeneration
from memtax.run.status import input_changes, status
from memtax.store.layout import case_lock, write_result
from memtax.store.schema import Generation, Kept
from memtax.store.videos import CaseVideos


@dataclass(frozen=True)
class Candidate:
    """A stored video that a run would not reuse."""

    case: CaseSpec
    record: Generation
    differences: list[str]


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
            if latest and _same_version(candidate.record, latest.record):
                proposal.to_keep.append(candidate)
            else:
                proposal.left[candidate.case.name] = "made by an earlier version of the method than the others"
    return proposal


def _candidates(cases: list[CaseSpec], context: Context, left: dict[str, str]) -> Iterator[Candidate]:
    for case in cases:
        videos = CaseVideos(case.folder, context.digests)
        record = videos.current_record()
        if not record or status(case, context).action in ("reuse", "score", "restore"):
            continue
        try:
            changed = input_changes(case, model_inputs(case, context), record)
        except MemtaxError as error:
            left[case.name] = str(error)
            continue
        if record.method.seed != case.seed:
            left[case.name] = "made with another seed"
        elif changed:
            left[case.name] = f"made from other inputs: {', '.join(changed)} changed"
        elif not videos.is_whole(videos.current, record):
            left[case.name] = "the video is missing or damaged"
        else:
            differences = context.identity(case.method).changes_since(record.method, case.seed, videos.current.made_at)
            differences += FilesRead(case.method, context).changes(record.loaded)
            if record.created < ruled_out_before(case, context, case.method_folder):
                differences.append(REGENERATE_REASON)
            yield Candidate(case, record, differences)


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
    if videos.current_record() != record:
        return  # A run has replaced it since the user was asked.
    kept = [*record.kept, Kept(time=time.time(), despite=candidate.differences)]
    loaded = FilesRead(case.method, context).as_of_today(record.loaded)
    record = under_todays_key(case, context, record, model_inputs(case, context))
    record = record.model_copy(update={"kept": kept, "loaded": loaded})
    videos.make_current(videos.current, record)
    if REGENERATE_REASON in candidate.differences:
        withdraw_regeneration(case)
    if result := status(case, context).result:
        write_result(case.folder, reused_result(case, context, case.video(), result, record))
