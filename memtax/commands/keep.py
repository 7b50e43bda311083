"""`memtax keep`: the user's word that a method of today gives the same frames as the one that made its videos."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from memtax.analysis.summary import write_summaries
from memtax.config import config_file, read_config
from memtax.config.values import locate
from memtax.core.errors import ConfigError, MemtaxError, suggest
from memtax.run.context import Context, unmeasurable
from memtax.run.dependencies.entries import parse
from memtax.run.finish.audit import audit
from memtax.run.keys import model_inputs
from memtax.run.manifests import publish
from memtax.run.regenerate import REGENERATE_REASON, withdraw_regeneration
from memtax.run.reuse.compare import Comparison, Difference, comparison_of
from memtax.run.reuse.judge import RULED_OUT, Judgement, judge_videos, places_of, under_todays_key
from memtax.run.spec.case_spec import CaseSpec
from memtax.run.spec.method import Method
from memtax.run.status import status
from memtax.run.steps.records import reused_result
from memtax.store.digests import ABSENT
from memtax.store.layout import case_lock, write_result
from memtax.store.schema import Kept
from memtax.store.videos import CaseVideos


@dataclass(frozen=True)
class Candidate:
    """A stored video that a run would not reuse."""

    case: CaseSpec
    judgement: Judgement

    @property
    def differences(self) -> list[str]:
        return list(dict.fromkeys(difference.what for difference in self.judgement.differences))


@dataclass(frozen=True)
class Proposal:
    context: Context
    to_keep: list[Candidate]
    left: dict[str, str]
    """Why the video of each of these cases is not kept."""


def propose(
    method: str | None, config: Path | None = None, out: Path | None = None, *, only_questions: bool = False
) -> Proposal:
    """What `keep` would do for a method, for those of a sweep, or for all. Nothing is written.

    With `only_questions`, it leaves the videos that a run would generate again without asking.
    """
    file = config_file(config)
    settings = read_config(file, locate(out, Path.cwd()) if out else None)
    if out and not settings.out.is_dir():
        raise ConfigError(f"--out: there is no folder {settings.out}. Name the results folder of the run.")
    proposal = Proposal(Context(file, settings, unmeasured=unmeasurable(settings)), [], {})
    for chosen in _methods(method, proposal.context):
        _propose_for(chosen, proposal, only_questions=only_questions, is_named=method is not None)
    return proposal


def _methods(name: str | None, context: Context) -> list[Method]:
    if name is None:
        stored = {series.method.name for series in context.series.values() if series.folder.exists()}
        return [method for method in context.methods.values() if method.name in stored and not method.imported]
    methods = [method for method in context.methods.values() if method.goes_by(name)]
    if not methods:
        raise ConfigError(f"{context.file} has no method '{name}'. {suggest(name, context.methods)}")
    if any(method.imported for method in methods):
        raise ConfigError(f"{name} imports its videos, so memtax never generates them, and there is nothing to keep.")
    return methods


def _propose_for(method: Method, proposal: Proposal, *, only_questions: bool, is_named: bool) -> None:
    context = proposal.context
    comparison = comparison_of(method, context)
    cases = [case for case in context.cases.values() if case.method is method]
    candidates = list(_candidates(cases, context, proposal.left))
    # The user vouches for one change. Videos that were out of date before it stay so.
    latest = min(
        candidates,
        key=lambda candidate: (len(candidate.differences), -candidate.judgement.record.created),
        default=None,
    )
    for candidate in candidates:
        if not candidate.judgement.generates:
            proposal.to_keep.append(candidate)
        elif RULED_OUT in candidate.judgement.differences and not is_named:
            proposal.left[candidate.case.name] = f"{REGENERATE_REASON}. To take that back, name {method.name}"
        elif only_questions:
            proposal.left[candidate.case.name] = (
                f"a run generates it again. To keep it, name {method.name} or add --all"
            )
        elif latest and _same_version(candidate.judgement, latest.judgement, comparison):
            proposal.to_keep.append(candidate)
        else:
            proposal.left[candidate.case.name] = "made by an earlier version of the method than the others"


def _candidates(cases: list[CaseSpec], context: Context, left: dict[str, str]) -> Iterator[Candidate]:
    for case in cases:
        if status(case, context).action in ("reuse", "score", "restore"):
            continue
        try:
            inputs = model_inputs(case, context)
        except MemtaxError as error:
            if any(any(videos.recorded()) for _, videos in places_of(case, context)):
                left[case.name] = str(error)
            continue
        judgements = list(judge_videos(case, context, inputs, in_full=True))
        keepable = [judgement for judgement in judgements if not _why_not_kept(case, judgement)]
        if keepable:
            # The video that a run asks about, or else the latest.
            yield Candidate(case, min(keepable, key=lambda judgement: judgement.generates))
        elif judgements:
            left[case.name] = str(_why_not_kept(case, judgements[0]))


def _why_not_kept(case: CaseSpec, judgement: Judgement) -> str | None:
    if judgement.record.method.seed != case.seed:
        return "made with another seed"
    if judgement.changed_inputs:
        return f"made from other inputs: {judgement.why_unusable}"
    if judgement.damage:
        return "the video is missing or damaged"
    if judgement.generates and not judgement.is_current:
        return "made by an earlier version of the method"
    return None


def _same_version(first: Judgement, second: Judgement, comparison: Comparison) -> bool:
    if not first.version.method.has_the_table_of(second.version.method):
        return False
    if _changes_of_the_table(first) != _changes_of_the_table(second):
        return False
    # Samples may read different files, so only those that both read are compared.
    shared = first.loaded.keys() & second.loaded.keys()
    return not any(comparison.between(entry, first.loaded[entry], second.loaded[entry]) for entry in shared)


def _changes_of_the_table(judgement: Judgement) -> set[Difference]:
    return {difference for difference in judgement.differences if not difference.ignore} - {RULED_OUT}


def keep(proposal: Proposal) -> None:
    """Store the videos under today's key, and their scores too where those still hold."""
    context = proposal.context
    for candidate in proposal.to_keep:
        with case_lock(candidate.case.method_folder, candidate.case.place):
            _keep_video(candidate, context)
    for name in dict.fromkeys(candidate.case.series_name for candidate in proposal.to_keep):
        series = context.series[name]
        publish(series, context, audit(series, context, {}, mark=True).entries())
        write_summaries(series.folder)


def _keep_video(candidate: Candidate, context: Context) -> None:
    case, judgement, record = candidate.case, candidate.judgement, candidate.judgement.record
    videos = CaseVideos(case.folder, context.digests)
    if not videos.is_whole(judgement.video, record):
        return  # A run has replaced it since the user was asked.
    loaded = _as_of_today(judgement.loaded, comparison_of(case.method, context))
    kept = under_todays_key(case, context, model_inputs(case, context), replace(judgement, loaded=loaded))
    history = [*record.kept, Kept(time=time.time(), despite=candidate.differences)]
    kept = kept.model_copy(update={"kept": history, "other_keys": [record.version, *record.other_keys]})
    videos.make_current(judgement.video, kept)
    if RULED_OUT in judgement.differences:
        withdraw_regeneration(case)
    if result := status(case, context).result:
        write_result(case.folder, reused_result(case, context, case.video(), result, kept))


def _as_of_today(loaded: dict[str, str], comparison: Comparison) -> dict[str, str]:
    """No model has run with today's files, so all that it might read in place of the old ones is added."""
    today = comparison.today
    entries = [entry for entry in loaded if not parse(entry).name or today.path(entry)]
    now = comparison.run_values.of(entry for entry in entries if not today.is_ignored(entry))
    changed = [entry for entry in now if comparison.between(entry, loaded[entry], now[entry])]
    added = []
    for entry in changed:
        folder = today.path(entry)
        if folder and parse(entry).kind == "names":
            for name in comparison.changed_members(entry, loaded[entry], now[entry]) or ():
                added += today.files.entries("folder" if (folder / name).is_dir() else "named", folder / name)
    kept = {entry: value for entry, value in comparison.as_of_today(added).items() if value != ABSENT}
    kept |= {entry: loaded[entry] for entry in entries} | comparison.as_of_today(changed)
    return kept | comparison.named_today(kept)
