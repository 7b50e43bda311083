"""The paper's table as CSV. Programs read it, so the paper's columns are there even where they are empty."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from memtax.analysis.leaderboard import PUBLISHED, Leaderboard, MethodRow
from memtax.analysis.means import ALL
from memtax.analysis.summary import Row
from memtax.metrics.columns import Column, column_named
from memtax.reporting.paths import without_paths
from memtax.reporting.published import PAPER_COLUMNS
from memtax.store.released.records import AS_RELEASED


def csv_rows(methods: Mapping[str, str], boards: Sequence[Leaderboard], *, intervals: bool) -> list[Row]:
    """The paper's columns come first, with their ranks, counts and notes, and all others follow."""
    rows = []
    for method, memory in methods.items():
        first: Row = {"method": method, "memory": memory}
        rest: Row = {}
        for board in boards:
            key, row = _key(board, boards), board.row(method)
            first |= {f"{key}_{name}": value for name, value in _paper_part(board, row).items()}
            rest |= {f"{key}_{name}": value for name, value in _other_part(board, row, intervals).items()}
        rows.append(first | rest)
    return rows


def _key(board: Leaderboard, boards: Sequence[Leaderboard]) -> str:
    """A release's columns have the plain names, unless measured ones have taken those."""
    dataset, plain = board.dataset, board.dataset._replace(source="")
    if dataset.source == AS_RELEASED and all(other.dataset != plain for other in boards):
        dataset = plain
    return dataset.key if board.task == ALL else f"{dataset.key}_{board.task}"


def _name(column: Column) -> str:
    return f"one_minus_{column.name}" if column.complemented else column.name


def _paper_part(board: Leaderboard, row: MethodRow | None) -> Row:
    scores = {_name(column_named(name)): row and row.scores.get(name) for name in PAPER_COLUMNS if name in board.wanted}
    values: Row = {name: score and score.value for name, score in scores.items()}
    values |= {f"{name}_rank": score and score.rank for name, score in scores.items()}
    if board.dataset.source != PUBLISHED:
        values["scored"], values["expected"] = row.counts if row else (None, None)
    notes = without_paths(list(map(str, row.notes))) if row else []
    if row and board.dataset.source == AS_RELEASED:
        notes.insert(0, "As released.")
    return values | {"note": " ".join(notes)}


def _other_part(board: Leaderboard, row: MethodRow | None, intervals: bool) -> Row:
    values: Row = {"scored": row and row.counts[0], "flags": row and ", ".join(row.tags)}
    for column in board.columns:
        name, score = _name(column), row.scores.get(column.name) if row else None
        values |= {name: score and score.value, f"{name}_rank": score and score.rank}
        if any(other.scores[column.name].sd is not None for other in board.rows if column.name in other.scores):
            values[f"{name}_sd"] = score and score.sd
        if intervals and board.dataset.source != PUBLISHED:
            values |= {f"{name}_low": score and score.low, f"{name}_high": score and score.high}
        if column.partial:
            values[f"{name}_samples"] = row and score and (score.samples or row.counts[0])
    return values
