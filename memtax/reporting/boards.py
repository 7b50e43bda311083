"""The numbers and words behind the top of the page, for each task and metric. The page only draws them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from memtax.analysis.compare import DEFAULT_REFERENCE, Comparison, compare_pair
from memtax.analysis.footing import DEMO_NOTE, Dataset, dataset_name, on_shared_samples
from memtax.core.errors import some
from memtax.metrics.columns import Column, gain_name
from memtax.metrics.scores import METRICS
from memtax.reporting.charts import (
    Chart,
    Styles,
    effects_chart,
    forgetting_charts,
    frames_chart,
    mean_time,
    sweep_charts,
    time_chart,
)
from memtax.reporting.standings import POOLED, Standing, column_notes, digits_of, standings, tasks_among
from memtax.reporting.study import Study, columns_among
from memtax.reporting.tasks import task_views
from memtax.reporting.verdict import verdict
from memtax.store.layout import MethodResults
from memtax.store.released.records import RELEASED_NOTE

Json = dict[str, Any]
FileChart = Callable[[Chart, Sequence[str], str], Json]
"""Takes a chart, the parts of its files' name, and what it is of. Gives the chart as the page takes it."""

_DEMO_REFERENCE = "forget"
_MOST_REASONS = 3


def dataset_view(
    study: Study, dataset: Dataset, methods: Sequence[MethodResults], reference: str | None, seed: int, file: FileChart
) -> Json:
    """`boards` holds each task's. `shared` holds them again on the samples that all methods have, if that differs."""
    key = "_".join(["demo"] * dataset.demo + ["released"] * dataset.released + [dataset.suite])
    name, columns, modes = dataset_name(*dataset), study.columns(methods), tasks_among(methods)
    base, why = _reference(study, methods, reference)

    def boards(methods: Sequence[MethodResults], shared: bool) -> Json:
        shown, against = [column.name for column in columns], methods[base]
        comparisons = [compare_pair(one, against, seed=seed, only=shown) for one in methods if one is not against]
        found = {}
        for task in [POOLED, *modes * (len(modes) > 1)]:
            rows = standings(methods, task, seed)
            subject = ", ".join([name, *[f"task {task}"] * (task != POOLED), *["shared samples"] * shared])
            found[task] = _board(rows, columns)
            found[task]["charts"] = {
                column.name: [
                    file(chart, [key, task, of.name, chart.kind, *["shared"] * shared], subject)
                    for of, chart in _charts(rows, column, study.styles, comparisons, task)
                ]
                for column in columns
            }
        return found

    cut = on_shared_samples(methods)
    differs = any(one.results for one in cut) and any(
        a.results.keys() != b.results.keys() for a, b in zip(cut, methods, strict=True)
    )
    metrics = dict.fromkeys([*METRICS, *(metric for one in methods for metric in one.manifest.scoring.metrics)])
    metrics |= dict.fromkeys(metric for one in methods for metric in one.manifest.scoring.unmeasured)
    return {
        "key": key,
        "name": name,
        "banner": DEMO_NOTE if dataset.demo else RELEASED_NOTE if dataset.released else None,
        "columns": [_column(column) for column in columns],
        "tasks": list(map(asdict, task_views(methods))),
        "notes": column_notes(methods, metrics),
        "reference": methods[base].manifest.method,
        "whyReference": why,
        "boards": boards(methods, shared=False),
        "shared": boards(cut, shared=True) if differs else None,
    }


def _reference(study: Study, methods: Sequence[MethodResults], asked: str | None) -> tuple[int, str]:
    """Which of the methods it is, and why, if it is not the one that was wanted."""
    wanted, second = (study.names.get(name, name) for name in (asked or DEFAULT_REFERENCE, _DEMO_REFERENCE))

    def merit(index: int) -> tuple[bool, bool, bool, bool, int]:
        stored = methods[index]
        name = stored.manifest.method
        return bool(stored.results), name == wanted, not stored.notice, name == second, len(stored.results)

    base = max(range(len(methods)), key=merit)
    if (name := methods[base].manifest.method) == wanted:
        return base, ""
    return base, f"{wanted} has no results here, so {name} is the reference (--reference chooses)."


def _column(column: Column) -> Json:
    return {"name": column.name, "title": column.title, "digits": digits_of(column), "sign": column.shown_sign}


def _board(rows: Sequence[Standing], columns: Sequence[Column]) -> Json:
    notes = [note for row in rows for note in row.notes] + [note for row in rows for note in _missing(row.stored)]
    return {
        "rows": [_row(row, columns) for row in rows],
        "notes": list(dict.fromkeys(notes)),
        "verdicts": {column.name: asdict(verdict(rows, column)) for column in columns},
    }


def _charts(
    rows: Sequence[Standing], column: Column, styles: Styles, comparisons: Sequence[Comparison], task: str
) -> list[tuple[Column, Chart]]:
    """Each with the column that it plots. A metric comes with the forgetting curves of its gain."""
    gain = columns_among(row.stored for row in rows).get(gain_name(column.metric))
    curves = (
        [(gain, chart) for chart in forgetting_charts(rows, gain, styles)] if gain and column.kind != "phase" else []
    )
    own = [
        *sweep_charts(rows, column, styles),
        *effects_chart(rows, column, styles, comparisons, task),
        *frames_chart(rows, column, styles),
        *(time_chart(rows, column, styles) if task == POOLED else ()),
    ]
    return curves + [(column, chart) for chart in own]


def _row(row: Standing, columns: Sequence[Column]) -> Json:
    checks = [result.camera for result in row.results if result.camera]
    return {
        "method": row.name,
        "comparable": row.comparable,
        "ranked": row.ranked,
        "tags": row.tags,
        "scored": len(row.results),
        "expected": row.expected,
        "scores": {column.name: (score := row.score(column)) and asdict(score) for column in columns},
        "checked": sum(check.flag != "unknown" for check in checks),
        "seconds": mean_time(row),
    }


def _missing(stored: MethodResults) -> list[str]:
    by_reason = stored.missing_by_reason()
    commonest = sorted(by_reason, key=lambda reason: -len(by_reason[reason]))[:_MOST_REASONS]
    return [f"{stored.manifest.method} lacks {some(by_reason[reason], 3)}: {reason}" for reason in commonest]
