"""The numbers and words behind the top of the page, for each task and metric. The page only draws them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from memtax.analysis.comparability import narrowed, shared_samples
from memtax.analysis.compare import DEFAULT_REFERENCE, Comparison, compare_pair
from memtax.analysis.folders import own_name
from memtax.analysis.leaderboard import (
    DEMO_NOTE,
    Leaderboard,
    MethodRow,
    columns_among,
    digits_of,
    groups_among,
    leaderboard,
)
from memtax.analysis.means import ALL
from memtax.analysis.notes import metric_notes, missing_notes
from memtax.metrics.columns import GAIN, Column
from memtax.metrics.scores import METRICS
from memtax.reporting import charts
from memtax.reporting.charts import Chart, Styles
from memtax.reporting.selection import ResultSelection
from memtax.reporting.tasks import task_views
from memtax.reporting.terms import meaning_of, tag_meanings
from memtax.reporting.verdict import verdict
from memtax.store.layout import MethodResults
from memtax.store.released.records import RELEASED_NOTE

Json = dict[str, Any]
FileChart = Callable[[Chart, Sequence[str], str], Json]
"""Takes a chart, the parts of its files' name, and what it is of. Gives the chart as the page takes it."""

_DEMO_REFERENCE = "forget"


def dataset_view(
    selection: ResultSelection, whole: Leaderboard, reference: str | None, seed: int, file: FileChart
) -> Json:
    """`boards` holds each task's. `shared` holds them again on the samples that all methods have, if that differs."""
    dataset, columns = whole.dataset, whole.columns
    methods = [row.stored for row in whole.rows]
    base, why = _reference(selection, methods, reference)

    def boards(methods: Sequence[MethodResults], shared: bool) -> Json:
        shown, against = [column.name for column in columns], methods[base]
        comparisons = [compare_pair(one, against, seed=seed, only=shown) for one in methods if one is not against]
        found = {}
        for task in groups_among(methods):
            board = whole if task == ALL and not shared else leaderboard(methods, columns, task, seed=seed)
            ending, subject = (["shared"], f"{board.title}, shared samples") if shared else ([], board.title)
            found[task] = _board(board, columns, seed)
            found[task]["charts"] = {
                column.name: [
                    file(chart, [dataset.key, task, plotted, chart.kind, *ending], subject)
                    for plotted, chart in _charts(board, column, selection.styles, comparisons, seed)
                ]
                for column in board.columns
            }
        return found

    common = shared_samples(methods)
    differs = common and any(one.results and one.results.keys() != common for one in methods)
    metrics = dict.fromkeys([*METRICS, *(name for one in methods for name in one.manifest.scoring.unmeasured)])
    return {
        "key": dataset.key,
        "name": dataset.title,
        "banner": DEMO_NOTE if dataset.demo else RELEASED_NOTE if dataset.source else None,
        "columns": [_column(column) for column in columns],
        "tasks": list(map(asdict, task_views(methods))),
        "notes": metric_notes(methods, (name for name in metrics if name not in [one.name for one in columns])),
        "reference": methods[base].manifest.method,
        "whyReference": why,
        "boards": boards(methods, shared=False),
        "shared": boards([narrowed(one, common) if one.results else one for one in methods], True) if differs else None,
    }


def _reference(selection: ResultSelection, methods: Sequence[MethodResults], asked: str | None) -> tuple[int, str]:
    """Which of the methods it is, and why, if it is not the one that was wanted."""
    wanted = asked or DEFAULT_REFERENCE
    names = {shown: name for name, shown in selection.names.items()}

    def merit(index: int) -> tuple[bool, bool, bool, bool, int]:
        stored = methods[index]
        name = names.get(stored.manifest.method, "")
        is_wanted = wanted in (name, own_name(name))
        return bool(stored.results), is_wanted, not stored.notice, name == _DEMO_REFERENCE, len(stored.results)

    base = max(range(len(methods)), key=merit)
    if merit(base)[1]:
        return base, ""
    wanted, name = selection.names.get(wanted, wanted), methods[base].manifest.method
    return base, f"{wanted} has no results here, so {name} is the reference (--reference chooses)."


def _column(column: Column) -> Json:
    shown = {"name": column.name, "title": column.title, "digits": digits_of(column), "sign": column.shown_sign}
    return shown | {"meaning": meaning_of(column), "ofMemory": column.name == GAIN}


def _board(board: Leaderboard, columns: Sequence[Column], seed: int) -> Json:
    unranked = [row.unranked for row in board.rows if row.unranked]
    notes = [note for note in board.notes if note not in unranked]
    return {
        "rows": list(map(_row, board.rows)),
        "still": board.still and _row(board.still),
        "unranked": unranked,
        "notes": notes + [note for row in board.rows for note in missing_notes(row.stored)],
        "terms": tag_meanings(tag for row in board.rows for tag in row.tags),
        "verdicts": {column.name: asdict(verdict(board, column, seed)) for column in columns},
    }


def _row(row: MethodRow) -> Json:
    return {
        "method": row.name,
        "ranked": not row.unranked,
        "tags": row.tags,
        "scored": row.counts[0],
        "expected": row.counts[1],
        "scores": {name: asdict(score) for name, score in row.scores.items()},
        "unchecked": sum(not result.camera or result.camera.flag == "unknown" for result in row.results),
    }


def _charts(
    board: Leaderboard, column: Column, styles: Styles, comparisons: Sequence[Comparison], seed: int
) -> Iterator[tuple[str, Chart]]:
    """Each with the name of the column that it plots. The gain and SSIM come with the forgetting curves."""
    # Each chart takes a while to draw as files, so these columns have none, or only on the whole suite.
    if column.kind == "cost" or (column.kind in ("camera", "aligned") and board.task != ALL):
        return
    gain = columns_among(row.stored for row in board.rows).get(GAIN)
    if gain and column.name in (GAIN, "ssim"):
        yield from ((gain.name, chart) for chart in charts.forgetting_charts(board, gain, styles, seed))
    own = [
        *charts.sweep_charts(board, column, styles),
        *charts.effects_chart(board, column, styles, comparisons),
        *charts.frames_chart(board, column, styles),
        *(charts.time_chart(board, column, styles) if board.task == ALL else ()),
    ]
    yield from ((column.name, chart) for chart in own)
    yield from (("camera", chart) for chart in charts.turn_chart(board, styles))
