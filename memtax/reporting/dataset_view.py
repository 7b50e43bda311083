"""The numbers and words behind the top of the page, for each task and metric. The page only draws them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from memtax.analysis.comparability import all_narrowed, shared_samples
from memtax.analysis.compare import Comparison, choose_reference, compare_pair
from memtax.analysis.folders import own_name
from memtax.analysis.leaderboard import (
    DEMO_NOTE,
    Dataset,
    Leaderboard,
    MethodRow,
    columns_among,
    digits_of,
    groups_among,
    leaderboard,
)
from memtax.analysis.means import ALL, mean_left
from memtax.analysis.method_notes import metric_notes, missing_notes
from memtax.analysis.note import MARK
from memtax.analysis.rewinding import gains_on_spin
from memtax.metrics.columns import GAIN, Column
from memtax.metrics.scores import METRICS
from memtax.reporting import charts
from memtax.reporting.chart_files import ChartFiles
from memtax.reporting.charts import Chart, Styles
from memtax.reporting.paths import without_paths
from memtax.reporting.selection import SelectedResults
from memtax.reporting.sweep_charts import sweep_charts
from memtax.reporting.tasks import task_views
from memtax.reporting.terms import meaning_of, tag_meanings
from memtax.reporting.verdict import memory_not_measured, memory_verdict, verdict
from memtax.store.layout import MethodResults
from memtax.store.released.records import RELEASED_NOTE

Json = dict[str, Any]


@dataclass(frozen=True)
class ChartRequest:
    """Which charts are written as files, besides those that each suite opens on."""

    everything: bool
    tasks: Sequence[str]
    columns: Sequence[str]
    shared: bool

    def covers(self, task: str, column: str, *, opening_column: str, shared: bool) -> bool:
        asked = task in (ALL, *self.tasks) and column in (opening_column, *self.columns) and (self.shared or not shared)
        return self.everything or asked


def dataset_view(
    selection: SelectedResults,
    whole: Leaderboard,
    reference: str | None,
    seed: int,
    files: ChartFiles,
    request: ChartRequest,
) -> Json:
    """`boards` holds each task's. `shared` holds them again on the samples that all methods have, if that differs."""
    dataset, columns = whole.dataset, whole.columns
    methods, shown = [row.stored for row in whole.rows], [column.name for column in whole.columns]
    against, why = _reference(selection, methods, reference)
    spin_gains = gains_on_spin(selection.stored)
    opening_column = GAIN if GAIN in shown else next(iter(shown), "")

    def boards(methods: Sequence[MethodResults], shared: bool) -> Json:
        theirs = next(stored for stored in methods if stored.manifest.method == against)
        comparisons = [
            compare_pair(stored, theirs, seed=seed, only=shown) for stored in methods if stored is not theirs
        ]
        views: Json = {}
        for task in groups_among(methods):
            board = whole if task == ALL and not shared else leaderboard(methods, columns, task, seed=seed)
            ending, subject = (["shared"], f"{board.title}, shared samples") if shared else ([], board.title)
            views[task] = _board(board, columns, seed, spin_gains) | {"charts": {}}
            # The opening column comes first, so that the others find the files of the charts that they share with it.
            for column in sorted(board.columns, key=lambda column: column.name != opening_column):
                as_files = request.covers(task, column.name, opening_column=opening_column, shared=shared)
                views[task]["charts"][column.name] = [
                    files.add(chart, [dataset.key, task, plotted, chart.kind, *ending], subject, as_files=as_files)
                    for plotted, chart in _charts_with_marks(board, column, selection.styles, comparisons, seed)
                ]
        return views

    common = shared_samples(methods)
    differs = common and any(stored.results and stored.results.keys() != common for stored in methods)
    metrics = dict.fromkeys([*METRICS, *(name for stored in methods for name in stored.manifest.scoring.unmeasured)])
    notes = [*metric_notes(methods, (name for name in metrics if name not in shown)), selection.left_out]
    return {
        "key": dataset.key,
        "name": dataset.title,
        "banner": _banner(dataset),
        "columns": [_column(column) for column in columns],
        "tasks": list(map(asdict, task_views(methods))),
        "notes": [str(note) for note in notes if note],
        "reference": against,
        "whyReference": why,
        "boards": boards(methods, shared=False),
        "shared": boards(all_narrowed(methods, common), shared=True) if differs else None,
    }


def _banner(dataset: Dataset) -> str | None:
    if dataset.demo:
        return DEMO_NOTE
    return RELEASED_NOTE if dataset.source else None


def _reference(selection: SelectedResults, methods: Sequence[MethodResults], asked: str | None) -> tuple[str, str]:
    """The reference's display name, and a sentence on it unless it is the one that was asked for."""
    own_names = {shown: name for name, shown in selection.names.items()}
    name = choose_reference({own_names[stored.manifest.method]: stored for stored in methods}, asked)
    shown = selection.names[name]
    if asked is None:
        return shown, "`--reference` chooses another method to compare against."
    if asked in (name, own_name(name)):
        return shown, ""
    return shown, f"{selection.names.get(asked, asked)} has no results here, so {shown} is the reference."


def _column(column: Column) -> Json:
    shown = {"name": column.name, "title": column.title, "digits": digits_of(column), "sign": column.shown_sign}
    return shown | {"meaning": meaning_of(column), "ofMemory": column.name == GAIN}


def _board(board: Leaderboard, columns: Sequence[Column], seed: int, spin_gains: Mapping[str, float]) -> Json:
    unranked = [row.unranked for row in board.rows if row.unranked]
    notes = sorted((note for note in board.notes if note not in unranked), key=lambda note: not note.essential)
    verdicts = {
        column.name: memory_verdict(board, seed, spin_gains) if column.name == GAIN else verdict(board, column, seed)
        for column in columns
    }
    no_memory = memory_not_measured(board)
    return {
        "rows": list(map(_row, board.rows)),
        "still": _row(board.still) if board.still else None,
        "unranked": list(map(str, unranked)),
        "notes": list(map(str, notes)) + [note for row in board.rows for note in missing_notes(row.stored)],
        "terms": tag_meanings(tag for row in board.rows for tag in row.tags),
        "verdicts": {name: asdict(lead) for name, lead in verdicts.items()},
        "noMemory": asdict(no_memory) if no_memory else None,
    }


def _row(row: MethodRow) -> Json:
    return {
        "method": row.name,
        "ranked": not row.unranked,
        "tags": row.tags,
        "scored": row.counts[0],
        "expected": row.counts[1],
        "scores": {name: asdict(score) for name, score in row.scores.items()},
        "left": mean_left(row.results),
        "unchecked": sum(not result.camera or result.camera.flag == "unknown" for result in row.results),
    }


def _charts_with_marks(
    board: Leaderboard, column: Column, styles: Styles, comparisons: Sequence[Comparison], seed: int
) -> Iterator[tuple[str, Chart]]:
    """Each chart carries the facts on the methods that it shows, since it may be used without the page."""
    for plotted, chart in _charts(board, column, styles, comparisons, seed):
        shown = chart.methods() | ({comparisons[0].reference} if chart.bars else set())
        facts = [f"{MARK} {note.fact}" for note in board.notes if note.essential and shown.intersection(note.methods)]
        yield plotted, replace(chart, notes=without_paths([*chart.notes, *facts]))


def _charts(
    board: Leaderboard, column: Column, styles: Styles, comparisons: Sequence[Comparison], seed: int
) -> Iterator[tuple[str, Chart]]:
    """Each with the name of the column that it plots. The gain and SSIM come with the forgetting curves."""
    # Each chart makes the page larger, so these columns have none, or only on the whole suite.
    if column.kind == "cost" or (column.kind in ("camera", "aligned") and board.task != ALL):
        return
    gain = columns_among(row.stored for row in board.rows).get(GAIN)
    if gain and column.name in (GAIN, "ssim"):
        yield from ((gain.name, chart) for chart in charts.forgetting_charts(board, gain, styles, seed))
    of_column = [
        *sweep_charts(board, column, styles),
        charts.effects_chart(board, column, styles, comparisons),
        charts.frames_chart(board, column, styles),
    ]
    if board.task == ALL:
        of_column.append(charts.time_chart(board, column, styles))
    yield from ((column.name, chart) for chart in of_column if chart)
    if turns := charts.turn_chart(board, styles):
        yield "camera", turns
