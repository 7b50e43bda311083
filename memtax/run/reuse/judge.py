"""Whether a stored video is of today's method, by any of its keys."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from memtax.run.context import Context
from memtax.run.keys import generation_key, given_pixels
from memtax.run.reuse import older
from memtax.run.reuse.compare import Difference, comparison_of
from memtax.run.spec.case_spec import CaseSpec
from memtax.store.schema import FORMAT_VERSION, KEY_RULE, Generation, MethodVersion
from memtax.store.videos import StoredVideo

MOST_REASONS = 3
"""Once more things than this have been found to generate again, a run looks no further."""


@dataclass(frozen=True)
class Judgement:
    version: MethodVersion
    """The one that comes nearest to today's, as it is stored."""
    loaded: dict[str, str]
    """Its entries, by today's rule."""
    differences: list[Difference]

    @property
    def generates(self) -> bool:
        return any(difference.given for difference in self.differences)


def judge(
    case: CaseSpec, context: Context, video: StoredVideo, record: Generation, *, in_full: bool = False
) -> Judgement:
    """Without `in_full`, a video that must be generated again gets only the first few of its differences."""
    judgements = []
    for version in (record.version, *record.other_keys):
        judgement = _by_version(case, context, version, video.made_at, in_full=in_full)
        if not judgement.differences:
            return judgement
        judgements.append(judgement)
    return min(judgements, key=lambda judgement: judgement.generates)


def _by_version(
    case: CaseSpec, context: Context, version: MethodVersion, made_at: Callable[[], float | None], *, in_full: bool
) -> Judgement:
    fingerprint, comparison = context.fingerprint(case.method), comparison_of(case.method, context)
    changed = fingerprint.changes_since(version.method, case.seed, made_at)
    if changed and (downloaded := older.downloaded_parts(version)):
        as_left = version.method.model_copy(update={"fingerprint": version.method.fingerprint | downloaded})
        changed = fingerprint.changes_since(as_left, case.seed, made_at)
    of_the_table = [Difference(part, given=True) for part in changed]
    if changed and not in_full:
        return Judgement(version, version.loaded, of_the_table)
    loaded = version.loaded if version.method.key_rule == KEY_RULE else older.upgraded(version, comparison, made_at)
    loaded = comparison.completed(loaded)
    of_files = comparison.with_today(loaded)
    return Judgement(
        version, loaded, of_the_table + (list(dict.fromkeys(of_files)) if in_full else _first_few(of_files))
    )


def _first_few(differences: Iterable[Difference]) -> list[Difference]:
    found: dict[Difference, None] = {}
    given = 0
    for difference in differences:
        given += difference.given and difference not in found
        found[difference] = None
        if given > MOST_REASONS:
            break
    return list(found)


def reason_of(differences: list[Difference]) -> str:
    """Why a video is generated again. It reads well before "changed"."""
    names = [difference.what for difference in differences if difference.given] or [one.what for one in differences]
    return ", ".join(names[:MOST_REASONS]) + (" and more" if len(names) > MOST_REASONS else "")


def under_todays_key(
    case: CaseSpec, context: Context, record: Generation, inputs: dict[str, str], judgement: Judgement
) -> Generation:
    """The record of a video that fits, with today's labels and values. Its commit and its codec stay as they were."""
    today = context.fingerprint(case.method).at_seed(case.seed)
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
