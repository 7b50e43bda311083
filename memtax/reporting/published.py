"""The table that the paper printed."""

from __future__ import annotations

import csv
from functools import cache

from memtax.config.scaffold import scaffold_root
from memtax.metrics.columns import Column, column_named
from memtax.metrics.scores import METRICS

PUBLISHED_NOTE = (
    "Published figures are from Memory Tax (He et al., 2026, arXiv 2610.34073). They were not measured here, "
    "and their sample list and scoring may differ."
)


@cache
def published_rows() -> dict[str, dict[str, str]]:
    """Each baseline's memory form, and its figures under `{suite}_{csv_name}`, in the paper's order."""
    with (scaffold_root() / "fixtures" / "paper.csv").open(encoding="utf-8", newline="") as file:
        return {row["method"]: row for row in csv.DictReader(file)}


def paper_columns() -> list[Column]:
    row = next(iter(published_rows().values()))
    return [column for column in map(column_named, METRICS) if f"casm_{csv_name(column)}" in row]


def csv_name(column: Column) -> str:
    """The name of the value that tables show."""
    return f"one_minus_{column.name}" if column.complemented else column.name
