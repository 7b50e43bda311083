"""The one test of a stored video: is it of this sample, of today's method, and whole?"""

from __future__ import annotations

import glob
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from memtax.run.context import Context, cached_in_context
from memtax.run.keys import FIRST_FRAME, generation_key, given_pixels
from memtax.run.regenerate import REGENERATE_REASON, ruled_out_before
from memtax.run.reuse import older
from memtax.run.reuse.compare import Difference, comparison_of
from memtax.run.spec.case_spec import CaseSpec, Series
from memtax.store.digests import changes
from memtax.store.layout import method_folder, stored_manifest
from memtax.store.schema import FORMAT_VERSION, Generation, MethodVersion
from memtax.store.videos import CaseVideos, StoredVideo

MOST_REASONS = 3
"""Once more things than this have been found to generate again, a run looks no further."""
RULED_OUT = Difference(REGENERATE_REASON, given=True)


@dataclass(frozen=True)
class Judgement:
    """Unless it was made `in_full`, what comes after the first reason against the video is left empty."""

    video: StoredVideo
    record: Generation
    is_current: bool
    """Whether it is the `video.mp4` of the folder that it lies in."""
    version: MethodVersion
    """Of those in its record, the one that comes nearest to today's."""
    loaded: dict[str, str] = field(default_factory=dict)
    """That version's entries, by today's rule."""
    changed_inputs: list[str] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)
    """Between that version and today's."""
    damage: str | None = None

    @property
    def generates(self) -> bool:
        """Whether a difference calls for a new video, and not for a question."""
        return any(difference.given for difference in self.differences)

    @property
    def why_unusable(self) -> str | None:
        """None if a run reuses the video, or asks about its `differences`."""
        if self.changed_inputs:
            return f"{', '.join(self.changed_inputs)} changed"
        if RULED_OUT in self.differences:
            return RULED_OUT.what
        if self.generates:
            return f"{reason_of(self.differences)} changed"
        return self.damage


def judge_videos(
    case: CaseSpec, context: Context, inputs: dict[str, str], *, in_full: bool = False
) -> Iterator[Judgement]:
    """Each stored video that may be this case's, its own first. `inputs` are today's `model_inputs`.

    Without `in_full`, the look at a video ends as soon as it is known to be unusable.
    """
    for parent, videos in places_of(case, context):
        earliest = max(ruled_out_before(case, context, folder) for folder in {parent, case.method_folder})
        for video, record in videos.recorded():
            judgement = Judgement(video, record, video == videos.current, record.version)
            is_ruled_out = record.created < earliest
            if changed := _input_changes(case, inputs, record):
                yield replace(judgement, changed_inputs=changed)
                continue
            if in_full or not is_ruled_out:
                judgement = _by_nearest_version(judgement, case, context, in_full=in_full)
            if is_ruled_out:
                judgement = replace(judgement, differences=[*judgement.differences, RULED_OUT])
            if in_full or not judgement.generates:
                judgement = replace(judgement, damage=videos.damage(video, record))
            yield judgement


def places_of(case: CaseSpec, context: Context) -> Iterator[tuple[Path, CaseVideos]]:
    """Where a video of this case may lie, its own folder first. Each comes with its method's folder."""
    yield case.method_folder, CaseVideos(case.folder, context.digests)
    earlier_names = _earlier_names(context.series[case.series_name], context)
    for parent in (case.method_folder, *earlier_names):
        # A seed's folder depends on its place in `seeds`, which may have changed.
        for folder in (parent / case.sample.id, parent / case.sample.id / f"seed_{case.seed}"):
            if folder != case.folder:
                yield parent, CaseVideos(folder, context.digests)


@cached_in_context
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


def _input_changes(case: CaseSpec, inputs: dict[str, str], record: Generation) -> list[str]:
    if record.generation_key == generation_key(case, record.method, inputs):
        return []
    if record.inputs == inputs and older.key_covers_a_secret(record):
        return []
    changed = changes(record.inputs, inputs)
    if changed == [FIRST_FRAME] and _shows_the_same(case, record):
        return []
    return changed or ["the sample's inputs"]


def _shows_the_same(case: CaseSpec, record: Generation) -> bool:
    """Whether the input's file has changed only in what the model never saw, such as a clip's later frames."""
    is_of_this_sample = record.generation_key == generation_key(case, record.method, record.inputs)
    return is_of_this_sample and record.given_pixels is not None and record.given_pixels == given_pixels(case)


def _by_nearest_version(judgement: Judgement, case: CaseSpec, context: Context, *, in_full: bool) -> Judgement:
    judgements = []
    for version in (judgement.record.version, *judgement.record.other_keys):
        by_this = _by_version(replace(judgement, version=version), case, context, in_full=in_full)
        if not by_this.differences:
            return by_this
        judgements.append(by_this)
    return min(judgements, key=lambda by_this: by_this.generates)


def _by_version(judgement: Judgement, case: CaseSpec, context: Context, *, in_full: bool) -> Judgement:
    version, video, comparison = judgement.version, judgement.video, comparison_of(case.method, context)
    if older.has_earlier_key(version):
        changed_parts = older.table_changes(version, case, context, video)
    else:
        changed_parts = context.fingerprint(case.method).changes_since(version.method, case.seed)
    differences = [Difference(part, given=True) for part in changed_parts]
    if differences and not in_full:
        return replace(judgement, differences=differences)
    loaded = version.loaded
    if older.has_earlier_key(version):
        loaded = older.loaded_by_todays_rule(version, comparison, video)
    loaded = comparison.completed(loaded)
    of_files = comparison.with_today(loaded)
    differences += dict.fromkeys(of_files) if in_full else _first_few(of_files)
    return replace(judgement, loaded=loaded, differences=differences)


def _first_few(differences: Iterable[Difference]) -> list[Difference]:
    first: dict[Difference, None] = {}
    given = 0
    for difference in differences:
        if difference.given and difference not in first:
            given += 1
        first[difference] = None
        if given > MOST_REASONS:
            break
    return list(first)


def reason_of(differences: list[Difference]) -> str:
    """Why a video is generated again. It reads well before "changed"."""
    given = [difference for difference in differences if difference.given]
    names = [difference.what for difference in given or differences]
    return ", ".join(names[:MOST_REASONS]) + (" and more" if len(names) > MOST_REASONS else "")


def under_todays_key(case: CaseSpec, context: Context, inputs: dict[str, str], judgement: Judgement) -> Generation:
    """The record of a video that fits, with today's labels and values. Its commit and its codec stay as they were."""
    record, today = judgement.record, context.fingerprint(case.method).at_seed(case.seed)
    as_made = {"upstream_commit": record.method.upstream_commit, "lossless": record.method.lossless}
    method = today.model_copy(update=as_made)
    return record.model_copy(
        update={
            "format_version": FORMAT_VERSION,
            "generation_key": generation_key(case, method, inputs),
            "inputs": inputs,
            "given_pixels": record.given_pixels or given_pixels(case),
            "method": method,
            "loaded": comparison_of(case.method, context).refreshed(judgement.loaded),
            "other_keys": [version for version in (record.version, *record.other_keys) if version != judgement.version],
        }
    )
