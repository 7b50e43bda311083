"""What a reader must know before quoting a method's mean. No sentence here names the method."""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from memtax.analysis.comparability import counted
from memtax.analysis.means import ALL, MIXED_REFERENCES, having, mixes_references, why_incomplete
from memtax.analysis.note import Note
from memtax.core.errors import some
from memtax.datasets.casm.samplelist import stand_in_warning
from memtax.metrics.catalog import BUILT_IN
from memtax.metrics.columns import GAIN, GAIN_COLUMN, Column, column_named
from memtax.metrics.scores import DEFECTS
from memtax.store.layout import MethodResults
from memtax.store.released.keys import rounding
from memtax.store.schema import Result, is_outdated

NOT_RUN = "not run"
LOSSY = "lossy"
UNKNOWN_CAMERA = "camera mostly unknown"
_PLACEMENT_KEYS = ("model gpu", "model offload", "model placement")
_MOST_OF_A_KIND = 3


def flag_counts(results: Iterable[Result]) -> dict[str, int]:
    """How many samples carry each camera flag, at any seed. `unknown` is no evidence against a camera."""
    counts = Counter(flag.replace("_", " ") for result in results for flag in result.flags if flag != "unknown")
    return dict(sorted(counts.items()))


def _flag_tags(stored: MethodResults) -> list[str]:
    return [f"{count} {flag}" for flag, count in flag_counts(stored.results.values()).items()]


def own_tags(stored: MethodResults) -> list[str]:
    """The words that go wherever its score goes."""
    videos = stored.every_result()
    tags = _flag_tags(stored)
    if 2 * sum("unknown" in video.flags for video in videos) > len(videos):
        tags.append(UNKNOWN_CAMERA)
    if any(video.provenance.method.lossless is False for video in videos):
        tags.append(LOSSY)
    return tags


def why_unranked(stored: MethodResults) -> Note | None:
    """A fault of its own that keeps a method out of any ranking. Doing nothing scores well, so it must not win."""
    videos = stored.every_result()
    faults = [{*video.defects, "no_motion"} if "frozen" in video.flags else {*video.defects} for video in videos]
    if 2 * sum(map(bool, faults)) > len(videos):
        counts = Counter(text for defect, text in DEFECTS.items() for own in faults if defect in own)
        detail = ", and ".join(f"{count} of {len(videos)} {text}" for text, count in counts.items())
        return Note(f"most of its videos {' or '.join(counts)}.", f"{detail}.")
    against_input = [result for result in stored.results.values() if result.closure_reference == "input"]
    if own_frame := [result.sample for result in against_input if stand_in_warning(result.method) in result.warnings]:
        return Note(
            "it is scored against its own frame 0, which stands in for the input image.",
            f'That is so on {counted(own_frame)}. Set closure_reference = "frame0", or give the real images.',
        )
    if cropped := [result.sample for result in against_input if result.cropped]:
        is_generated = videos[0].provenance.method.kind == "generated"
        fix = "Set its `size`" if is_generated else "Make the videos again from a stretched input"
        return Note(
            "it crops its input, and closure is scored against the whole image.",
            f'That is so on {counted(cropped)}. {fix}, or set closure_reference = "frame0".',
        )
    return None


def why_unranked_in(stored: MethodResults, column: Column) -> str | None:
    """What keeps a method's mean out of the ranking of one column."""
    if is_outdated(column, stored.manifest.scoring.definition):
        return "an earlier memtax measured it, on another scale. `pytest benchmarks` scores the videos again"
    return why_incomplete(stored.every_result(), column)


def times_include_loading(stored: MethodResults) -> bool:
    """A script is timed from its start to its end, and a class only while it generates."""
    return any(video.timings.generate_s is not None and video.timings.load_s is None for video in stored.every_result())


def own_notes(stored: MethodResults) -> list[Note]:
    videos, notes = stored.every_result(), []
    if flags := ", ".join(_flag_tags(stored)):
        flagged = sum(bool(flag_counts([result])) for result in stored.results.values())
        fact = f"the camera did not follow its path in {flagged} of {len(stored.results)} samples ({flags})."
        notes.append(Note(fact, "A good PSNR or SSIM there is not memory."))
    if UNKNOWN_CAMERA in own_tags(stored):
        notes.append(Note("the camera could not be measured in most videos, so they may not follow their path."))
    if lossy := sum(video.provenance.method.lossless is False for video in videos):
        share = "the" if lossy == len(videos) else f"{lossy} of {len(videos)}"
        notes.append(Note(f"{share} videos were stored lossily, and scored from those files."))
    if (profile := stored.manifest.scoring.profile) != "memtax" and not stored.released:
        fact = f"frames were compared under the profile “{profile}”, not the default one."
        notes.append(Note(fact, about_profile=True))
    if mixes_references(videos):
        notes.append(Note(f"{MIXED_REFERENCES}."))
    if mixed := mixed_environments(videos):
        notes.append(Note(f"{mixed}."))
    if stored.stated and not videos:
        notes.append(Note("no sample has a score, so the means are those of its own summary."))
    if absent := stored.manifest.absent:
        notes.append(Note(f"absent from the download, and not counted: {counted(absent)}."))
    messages = [f"{text}." for text in unlike_stated(stored)[:_MOST_OF_A_KIND]] + stored.faults
    return notes + list(map(Note.of_message, messages))


def column_notes(stored: MethodResults, columns: Iterable[Column]) -> list[Note]:
    """What its numbers in these columns leave out, or include."""
    notes, results = [], list(stored.results.values())
    for column in columns:
        if column.name == "generate_s" and times_include_loading(stored):
            notes.append(Note("the generation time is a script's, so it includes loading the model.", essential=False))
        if (why := why_unranked_in(stored, column)) and (column.kind != "gain" or having(results, column)):
            notes.append(Note.of_message(f"not ranked on {column.name}: {why}."))
        elif column.kind == "gain":
            notes += _gain_notes(results) + _pathless_notes(results)
        elif reasons := Counter(result.nulls[column.name] for result in results if column.name in result.nulls):
            count, reason = f"{reasons.total()} of {len(stored.results)}", reasons.most_common(1)[0][0].rstrip(".")
            notes.append(Note.of_message(f"{column.name} could not be measured on {count} samples: {reason}."))
    return notes


def _pathless_notes(results: Sequence[Result]) -> list[Note]:
    """Neither poses nor a ground truth say how far these samples' cameras were to go."""
    for result in having(results, GAIN_COLUMN):
        if result.comparison == "closure" and result.provenance.scored_inputs.get("poses") == "none":
            return [Note("no camera path was given, so a video that looks away less has less to remember.")]
    return []


def _gain_notes(results: Sequence[Result]) -> list[Note]:
    """Where the camera, and not the memory, cost the gain."""
    samples = defaultdict(list)
    for result in results:
        for reason in dict.fromkeys(pair.reason for pair in result.revisits_to_show.pairs if pair.reason):
            samples[reason].append(result.sample)
    if not samples:
        return []
    count = len(set().union(*samples.values()))
    reasons = [f"Gain was lost on {counted(names)}, because {reason}." for reason, names in samples.items()]
    return [Note(f"the camera's motion cost it revisit gain on {count} of {len(results)} samples.", " ".join(reasons))]


def warning_notes(stored: MethodResults) -> list[Note]:
    """Each with the samples that have it. A metric's caveat says nothing of this method."""
    samples, caveats = defaultdict(list), {metric.caveat for metric in BUILT_IN.values()}
    for result in stored.results.values():
        for warning in result.warnings:
            if warning not in caveats:
                samples[warning].append(result.sample)
    notes = []
    for warning, names in list(samples.items())[:_MOST_OF_A_KIND]:
        note = Note.of_message(warning)
        fact = f"{note.fact.removesuffix('.')} ({len(names)} of {len(stored.results)} samples)."
        notes.append(Note(fact, f"{note.detail} [{some(names, 3)}]".lstrip()))
    if len(samples) > _MOST_OF_A_KIND:
        more = f"{len(samples) - _MOST_OF_A_KIND} more warnings are in the samples' metrics.json."
        notes.append(Note(more, essential=False))
    return notes


def missing_notes(stored: MethodResults) -> list[str]:
    """The commonest reasons why samples have no result. These name the method, and may quote a model's error."""
    by_reason = stored.missing_by_reason()
    if not stored.results:
        by_reason.pop(NOT_RUN, None)
    commonest = sorted(by_reason, key=lambda reason: -len(by_reason[reason]))[:5]
    return [f"{stored.manifest.method} lacks {some(by_reason[reason])}: {reason}" for reason in commonest]


def metric_notes(methods: Sequence[MethodResults], names: Iterable[str]) -> list[Note]:
    """Why each of these metrics is missing for some methods, or what fools it."""
    notes = []
    for name in names:
        metric, lacking = BUILT_IN.get(name), defaultdict(list)
        for stored in methods:
            if name not in (*stored.manifest.scoring.metrics, *stored.manifest.columns):
                usual = "the release does not give it" if stored.released else "it is not in the config's `metrics`"
                if name == GAIN and not stored.released:
                    usual = "the config has `revisit_gain = false`"
                lacking[stored.manifest.scoring.unmeasured.get(name, usual)].append(stored.manifest.method)
        title = metric.title if metric else column_named(name).title
        for reason, who in lacking.items():
            whom = "" if len(who) == len(methods) else f" for {some(who)}"
            why = Note.of_message(f"{reason.rstrip('.')}.")
            # Nobody misses a column that no method was to have.
            is_missed = bool(whom) or any(name in stored.manifest.scoring.unmeasured for stored in methods)
            notes.append(Note(f"{title} was not measured{whom}: {why.fact}", why.detail, essential=is_missed))
        if metric and metric.caveat:
            notes.append(Note.of_message(metric.caveat))
    return notes


def mixed_environments(results: Iterable[Result]) -> str | None:
    """A sentence, if the model's own libraries were not the same for all of these videos."""
    seen = defaultdict[str, Counter[str]](Counter)
    for result in results:
        for name, value in result.provenance.environment.items():
            if name.startswith("model ") and not name.startswith(_PLACEMENT_KEYS):
                seen[name.removeprefix("model ")][value] += 1
    mixed = [
        f"{name} {' and '.join(f'{value} ({count})' for value, count in sorted(values.items()))}"
        for name, values in sorted(seen.items())
        if len(values) > 1
    ]
    return f"its videos were generated in different environments: {'; '.join(mixed)}" if mixed else None


def unlike_stated(stored: MethodResults) -> list[str]:
    """A sentence for each mean in a release's summary that is not the mean of its samples, rounding aside."""
    sentences = []
    for group, stated in stored.stated.items():
        members = [result for result in stored.results.values() if group in (ALL, result.mode)]
        if members and (count := stored.stated_counts.get(group)) and count != len(members):
            sentences.append(f"its summary is of {count} samples for {group}, but {len(members)} have scores here")
        for metric, value in stated.items():
            scores: list[Any] = [result.get(metric) for result in members if result.get(metric) is not None]
            summary = [means[metric] for means in stored.stated.values() if metric in means]
            if not scores:
                continue
            mean, slack = statistics.fmean(scores), rounding(metric, scores) + rounding(metric, summary) + 1e-5
            if abs(value - mean) <= slack:
                continue
            text = f"its summary gives {metric.upper()} {value:.4f} for {group}, "
            text += f"but the mean of its {len(scores)} samples is {mean:.4f}"
            tasks = [means[metric] for mode, means in stored.stated.items() if mode != ALL and metric in means]
            if group == ALL and len(tasks) > 1 and abs(value - statistics.fmean(tasks)) <= 2 * slack:
                text += ". The summary's is the mean of the tasks' means"
            sentences.append(text)
    return sentences
