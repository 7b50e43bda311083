"""Means, intervals, ranks and notes, worked out once. The terminal, the tables and the page only format them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from memtax.analysis import method_notes
from memtax.analysis.comparability import against_largest_group, counted, narrowed
from memtax.analysis.folders import renamed
from memtax.analysis.frame_0 import frame_0_decides, frame_0_note
from memtax.analysis.means import ALL, having, mean_of, score_range, spread_over_seeds
from memtax.analysis.note import MARK, Note, with_names
from memtax.analysis.statistics import estimate, scene_of
from memtax.metrics.catalog import BUILT_IN
from memtax.metrics.columns import Column
from memtax.metrics.memory import GAIN_RESOLUTION
from memtax.store.layout import MethodResults
from memtax.store.released.records import AS_RELEASED
from memtax.store.schema import ManifestEntry, Result

DEMO_NOTE = "These scores are on memtax's demo world. They are not CASM or MemoBench results."
SUITE_NAMES = {"casm": "CASM", "memobench": "MemoBench"}
PUBLISHED = "published"
"""The paper's figures have this in place of a profile."""
STILL = "still"
SUITE_HAS_NO_INTERVAL = "a score of a whole suite is one number"


class Dataset(NamedTuple):
    """Results that may stand in one ranking. Demo results and others' figures never stand among measured ones."""

    suite: str
    demo: bool
    source: str = ""
    """`as released` or `published`, for figures that memtax did not measure."""

    @property
    def title(self) -> str:
        name = SUITE_NAMES.get(self.suite, self.suite)
        if self.demo:
            name = f"Demo world ({name} layout)" if self.suite in SUITE_NAMES else f"Demo world ({name})"
        return f"{name}, {self.source}" if self.source else name

    @property
    def key(self) -> str:
        """For the names of files and of CSV columns."""
        key = f"{self.source.removeprefix('as ')}_{self.suite}" if self.source else self.suite
        return f"demo_{key}" if self.demo else key


@dataclass(frozen=True)
class Score:
    """A mean as tables show it, so LPIPS is 1−LPIPS."""

    value: float
    low: float | None = None
    high: float | None = None
    no_interval: str | None = None
    sd: float | None = None
    """Over seeds, where there are several."""
    samples: int | None = None
    """How many have the column, where some lack it or it is one number for them all."""
    rank: int | None = None
    """1 for the best. Scores that tie share a place, and a method that has no rival has none."""
    unranked: str | None = None
    """Why it is not ranked in this column, whatever the method does in others."""
    with_loading: bool = False
    """Whether this is a time that includes loading the model."""


@dataclass(frozen=True)
class MethodRow:
    stored: MethodResults
    """Narrowed to the leaderboard's task, and held to its sample list."""
    scores: dict[str, Score]
    """By column. One that was not measured is left out."""
    unranked: Note | None
    """Why it is not ranked."""
    tags: list[str]
    notes: list[Note]

    @property
    def name(self) -> str:
        return self.stored.manifest.method

    @property
    def label(self) -> str:
        """Its name, with a mark if a note sets it apart."""
        is_marked = any(note.essential and note.methods for note in self.notes)
        return self.name + MARK if is_marked else self.name

    @property
    def results(self) -> list[Result]:
        return list(self.stored.results.values())

    @property
    def counts(self) -> tuple[int, int]:
        """The samples that were scored, and those that were expected."""
        scored = len(self.stored.results) or self.stored.stated_counts.get(ALL, 0)
        return scored, max(scored, len(self.stored.manifest.samples))

    @property
    def flags(self) -> dict[str, int]:
        return method_notes.flag_counts(self.results)


@dataclass(frozen=True)
class Leaderboard:
    """The methods of one dataset, on one task or on all. Methods are ranked within it, never across two."""

    dataset: Dataset
    task: str
    wanted: list[str]
    """The names of the columns that were asked for."""
    columns: list[Column]
    """Those of them that some method has."""
    rows: list[MethodRow]
    notes: list[Note]
    """Its rows' notes, each once, and then those on its columns."""
    still: MethodRow | None
    """What doing nothing scores, where there is ground truth. It is never ranked."""

    @property
    def title(self) -> str:
        return self.dataset.title if self.task == ALL else f"{self.dataset.title}, {self.task}"

    @property
    def every_row(self) -> list[MethodRow]:
        return [*self.rows, self.still] if self.still else self.rows

    @property
    def has_sweep(self) -> bool:
        return any(row.stored.manifest.method_info.sweep for row in self.rows)

    def without_still(self) -> Leaderboard:
        its_notes = self.still.notes if self.still else []
        return replace(self, still=None, notes=[note for note in self.notes if note not in its_notes])

    def without_partial_still(self) -> Leaderboard:
        """A mean over fewer samples than the methods' own invites a false comparison."""
        most = max(row.counts[0] for row in self.rows)
        return self.without_still() if self.still and self.still.counts[0] < most else self

    def row(self, method: str) -> MethodRow | None:
        return next((row for row in self.every_row if row.name == method), None)

    def ranking(self, column: Column) -> list[MethodRow]:
        """The methods that have a place in a column, best first."""
        return _ranking(self.rows, column)


def leaderboard(
    methods: Sequence[MethodResults], columns: Sequence[Column], task: str = ALL, *, seed: int | None = None
) -> Leaderboard:
    """`methods` are of one dataset. Without the bootstrap's `seed`, there are no intervals."""
    listed = _current_list(methods)
    methods = [_on_task(_held_to(stored, listed), task) for stored in methods]
    samples = {entry.sample for entry in listed if task in (ALL, entry.mode)}
    unranked, remarks = _who_is_ranked(methods, samples)
    scores = {stored.manifest.method: _scores(stored, columns, seed) for stored in methods}
    measured = [column for column in columns if any(column.name in own for own in scores.values())]
    empty = [column for column in columns if column not in measured]
    named_notes = with_names({stored.manifest.method: _own_notes(stored, measured, empty) for stored in methods})
    rows = []
    for stored in methods:
        name = stored.manifest.method
        tags, why = method_notes.own_tags(stored), unranked.get(name)
        if why:
            tags.append("not current" if stored.notice else "not ranked")
        row_notes = [why] if why else []
        row_notes += [note for note in named_notes if name in note.methods or not note.methods]
        row_notes += [Note(remark, methods=(name,)) for remark in remarks.get(name, ())]
        rows.append(MethodRow(stored, scores[name], why, tags, row_notes))
    tie_notes = []
    for column in columns:
        tie_notes += _set_ranks(rows, column)
    all_notes = [row.unranked for row in rows if row.unranked] + [note for row in rows for note in row.notes]
    all_notes += tie_notes
    all_notes += method_notes.metric_notes(methods, dict.fromkeys(column.metric for column in columns))
    if still := _still_row(rows, measured, seed):
        all_notes += still.notes
    wanted = [column.name for column in columns]
    return Leaderboard(dataset_of(methods[0]), task, wanted, measured, rows, list(dict.fromkeys(all_notes)), still)


def dataset_of(stored: MethodResults) -> Dataset:
    source = PUBLISHED if stored.manifest.scoring.profile == PUBLISHED else AS_RELEASED
    return Dataset(stored.manifest.suite, stored.manifest.demo, source if stored.released else "")


def by_dataset(methods: Iterable[MethodResults]) -> dict[Dataset, list[MethodResults]]:
    """The methods of each dataset, with the paper's suites first."""
    groups = defaultdict(list)
    for stored in methods:
        groups[dataset_of(stored)].append(stored)
    return dict(sorted(groups.items(), key=lambda item: (item[0].suite not in SUITE_NAMES, item[0])))


def tasks_among(methods: Iterable[MethodResults]) -> list[str]:
    modes = (mode for stored in methods for mode in (*stored.manifest.modes, *stored.stated))
    return [mode for mode in dict.fromkeys(modes) if mode != ALL]


def groups_among(methods: Sequence[MethodResults]) -> list[str]:
    """`all`, and each task. A suite's only task is left out, since it would repeat `all`."""
    tasks = tasks_among(methods)
    only_stated = any(stored.stated and not stored.results for stored in methods)
    return [ALL, *tasks] if len(tasks) > 1 or only_stated else [ALL]


def columns_among(methods: Iterable[MethodResults]) -> dict[str, Column]:
    return {name: column for stored in methods for name, column in stored.manifest.columns.items()}


def digits_of(column: Column) -> int:
    """The paper prints three. A user's metric may have any scale, and keeps its own."""
    return min(column.digits, 3) if column.metric in BUILT_IN else column.digits


def _current_list(methods: Sequence[MethodResults]) -> list[ManifestEntry]:
    """The sample list that all are held to. Where lists differ, it is the commonest that is no part of another."""
    current = [stored for stored in methods if not stored.notice] or methods
    lists = [frozenset(entry.sample for entry in stored.manifest.samples) for stored in current]
    votes = Counter(samples for samples in lists if not any(samples < longer for longer in set(lists)))
    return current[lists.index(votes.most_common(1)[0][0])].manifest.samples


def _held_to(stored: MethodResults, listed: Sequence[ManifestEntry]) -> MethodResults:
    """The listed samples that the method's own list lacks count as missing."""
    own = {entry.sample for entry in stored.manifest.samples}
    more = [entry for entry in listed if entry.sample not in own]
    if not more or (stored.stated and not own):
        return stored
    manifest = stored.manifest.model_copy(update={"samples": [*stored.manifest.samples, *more]})
    return replace(
        stored, manifest=manifest, missing=stored.missing | {entry.sample: method_notes.NOT_RUN for entry in more}
    )


def _on_task(stored: MethodResults, task: str) -> MethodResults:
    if task == ALL:
        return stored
    cut = narrowed(stored, {entry.sample for entry in stored.manifest.samples if entry.mode == task})
    if task not in stored.stated:
        return cut
    return replace(cut, stated={ALL: stored.stated[task]}, stated_counts={ALL: stored.stated_counts.get(task, 0)})


def _who_is_ranked(methods: Sequence[MethodResults], listed: set[str]) -> tuple[dict[str, Note], dict[str, list[str]]]:
    """Why each unranked method is so, and in what the others differ from the rest."""
    # While a run is unfinished, methods that all lack the same samples can be ranked.
    alike = len({frozenset(stored.results) for stored in methods if stored.results and not stored.notice}) == 1
    reasons = {}
    for stored in methods:
        name, lacking = stored.manifest.method, stored.missing.keys() & listed
        if stored.notice:
            reasons[name] = Note("its results are not current.", f"The last run found that {stored.notice}.")
        elif not stored.results and set(stored.missing.values()) == {method_notes.NOT_RUN}:
            reasons[name] = Note("it has not been run.")
        elif lacking and not (alike and stored.results):
            reasons[name] = Note(f"it lacks {len(lacking)} of {len(listed)} samples.")
        elif extra := sorted(stored.results.keys() - listed):
            reasons[name] = Note(f"it has {counted(extra)} that the others' list lacks.")
        elif fault := method_notes.why_unranked(stored):
            reasons[name] = fault
    comparisons = against_largest_group([stored for stored in methods if stored.manifest.method not in reasons])
    for name, comparison in comparisons.items():
        if obstacles := comparison.obstacles:
            reasons[name] = Note(" ".join(obstacle.fact for obstacle in obstacles), obstacles[0].detail)
    unranked = {name: Note(f"{name} is not ranked: {why.fact}", why.detail, (name,)) for name, why in reasons.items()}
    return unranked, {name: comparison.remarks for name, comparison in comparisons.items()}


def _still_row(rows: Sequence[MethodRow], columns: Sequence[Column], seed: int | None) -> MethodRow | None:
    """Each result also holds the still's scores on its sample. A ranked method's were scored like the rest."""
    source = max(rows, key=lambda row: (not row.unranked, sum(result.still is not None for result in row.results)))
    held = {
        result.sample: result.model_copy(
            update={**dict.fromkeys(result.model_extra or ()), **dict(result.still), "camera": None, "seed_flags": []}
        )
        for result in source.results
        if result.still
    }
    name = STILL if all(row.name != STILL for row in rows) else f"{STILL} (frame 0)"
    stored = replace(renamed(source.stored, name), results=held, seeds={}, stated={}, stated_counts={})
    scores = _scores(stored, [column for column in columns if column.kind in ("metric", "phase")], seed)
    if not scores:
        return None
    why = Note(f"{name} is the first frame repeated, which shows what doing nothing scores.", methods=(name,))
    if len(held) < len(source.results):
        covers = f"It covers only the {len(held)} of {len(source.results)} samples with ground truth: compare by task."
        why = replace(why, detail=covers)
    return MethodRow(stored, scores, why, ["not ranked"], [why])


def _own_notes(stored: MethodResults, measured: Sequence[Column], empty: Sequence[Column]) -> list[Note]:
    """Notes are minor if their column is empty, or if the method's videos have a fault that says it all."""
    own = (
        method_notes.own_notes(stored)
        + method_notes.column_notes(stored, measured)
        + method_notes.warning_notes(stored)
    )
    minor = method_notes.column_notes(stored, empty)
    if method_notes.why_unranked(stored):
        own, minor = [], own + minor
    return own + [replace(note, essential=False) for note in minor]


def _scores(stored: MethodResults, columns: Sequence[Column], seed: int | None) -> dict[str, Score]:
    return {column.name: score for column in columns if (score := _score(stored, column, seed))}


def _score(stored: MethodResults, column: Column, seed: int | None) -> Score | None:
    if whole := stored.suite_scores.get(column.name):
        return Score(whole.value, no_interval=SUITE_HAS_NO_INTERVAL, samples=whole.samples)
    if not stored.results:
        stated = stored.stated.get(ALL, {}).get(column.name)
        return None if stated is None else Score(column.shown(stated))
    if (mean := mean_of(stored.results.values(), column)) is None:
        return None
    results = having(stored.results.values(), column)
    score = Score(
        column.shown(mean),
        sd=spread_over_seeds(stored, results, column),
        samples=len(results) if len(results) < len(stored.results) else None,
        with_loading=column.name == "generate_s" and method_notes.times_include_loading(stored),
        unranked=method_notes.why_unranked_in(stored, column),
    )
    if seed is None:
        return score
    floor, ceiling = sorted(map(column.shown, score_range(results, column)))
    values = [column.shown(result.get(column.name)) for result in results]
    interval = estimate(values, list(map(scene_of, results)), seed=seed, floor=floor, ceiling=ceiling)
    return replace(score, low=interval.low, high=interval.high, no_interval=interval.no_interval)


def _ranking(rows: Sequence[MethodRow], column: Column) -> list[MethodRow]:
    rivals = [row for row in rows if not row.unranked and column.name in row.scores]
    rivals = [row for row in rivals if not row.scores[column.name].unranked]
    return sorted(rivals, key=lambda row: -column.shown_sign * row.scores[column.name].value)


def _set_ranks(rows: Sequence[MethodRow], column: Column) -> list[Note]:
    """A method's place is the one after the last of those who beat it. It returns the notes that explain a tie."""
    ranking, places, tie_notes = _ranking(rows, column), list[int](), []
    for index, row in enumerate(ranking):
        beaten_by = [0]
        for better, place in zip(ranking[:index], places, strict=True):
            if _too_close(better.scores[column.name].value, row.scores[column.name].value, column):
                continue
            if column.name == "psnr" and frame_0_decides(better.results, row.results):
                tie_notes.append(Note(frame_0_note(better.name, row.name)))
                continue
            beaten_by.append(place)
        places.append(1 + max(beaten_by))
    if len(ranking) > 1:
        for row, place in zip(ranking, places, strict=True):
            row.scores[column.name] = replace(row.scores[column.name], rank=place)
    return tie_notes


def _too_close(better: float, worse: float, column: Column) -> bool:
    if column.kind == "gain":
        return better - worse <= GAIN_RESOLUTION
    return round(better, digits_of(column)) == round(worse, digits_of(column))
