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


def _score(row: MethodRow | None, column: str) -> Row:
    """The fields of a method's score. Empty where it has none."""
    return vars(row.scores[column]) if row and column in row.scores else {}


def _paper_part(board: Leaderboard, row: MethodRow | None) -> Row:
    scores = {_name(column_named(name)): _score(row, name) for name in PAPER_COLUMNS if name in board.wanted}
    values: Row = {name: score.get("value") for name, score in scores.items()}
    values |= {f"{name}_rank": score.get("rank") for name, score in scores.items()}
    if board.dataset.source != PUBLISHED:
        values["scored"], values["expected"] = row.counts if row else (None, None)
    notes = without_paths(list(map(str, row.notes))) if row else []
    if row and board.dataset.source == AS_RELEASED:
        notes.insert(0, "As released.")
    return values | {"note": " ".join(notes)}


def _other_part(board: Leaderboard, row: MethodRow | None, intervals: bool) -> Row:
    scored = row.counts[0] if row else None
    values: Row = {"scored": scored, "flags": ", ".join(row.tags) if row else None}
    for column in board.columns:
        name, score = _name(column), _score(row, column.name)
        values |= {name: score.get("value"), f"{name}_rank": score.get("rank")}
        if any(_score(rival, column.name).get("sd") is not None for rival in board.rows):
            values[f"{name}_sd"] = score.get("sd")
        if intervals and board.dataset.source != PUBLISHED:
            values |= {f"{name}_low": score.get("low"), f"{name}_high": score.get("high")}
        if column.partial:
            values[f"{name}_samples"] = (score["samples"] or scored) if score else None
    return values
