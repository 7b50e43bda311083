"""A release's summary.csv and per_sample.csv, whose columns are not known beforehand."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from memtax.core.protocol import TASKS, modes_of
from memtax.datasets.tables import read_header, read_table
from memtax.metrics.scores import METRICS
from memtax.store.released.keys import Cell, Figure, scores_in, words_of

Line = dict[str, float | str]
"""A row by its headers. A column of scores holds numbers, and any other the text as it was written."""

_POOLED = {"all", "overall", "total", "pooled", "mean", "avg", "average"}
_SPREADS = {"std", "sd", "stdev", "min", "max", "median", "count", "n"}
_ID_WORDS = {"sample", "clip", "id", "name", "video", "folder", "method", "metric"}
_COUNTS = {"n", "count", "samples", "num samples", "n samples", "clips", "num clips"}
_TASK_WORDS = {"a": "A", "ov": "OV", "d": "D", "synthetic": "synthetic", "syn": "synthetic", "real": "real"}


def read_lines(path: Path) -> list[Line]:
    names = read_header(path, _is_header)
    # pandas leaves the header of its index, the first column, empty.
    columns = {name: (name,) for name in names if name or (names.count("") == 1 and names[0] == "")}
    if not any(columns):
        return []
    lines: list[Line] = []
    for row in read_table(path, columns):
        row.check_width()
        scored = {name: row.number(name) for name in columns if _names_a_metric(name) or _is_value(name)}
        lines.append({**row.cells, **{name: number for name, number in scored.items() if number is not None}})
    numbered = [line.get("") for line in lines] == [str(number) for number in range(len(lines))]
    return [{name: cell for name, cell in line.items() if name or not numbered} for line in lines]


def is_aggregate(label: str) -> bool:
    """Whether a row of this name stands for many samples, as `mean`, `A` and `real_mean` do."""
    return set(words_of(label)) <= {*_POOLED, *_SPREADS, *_TASK_WORDS, *METRICS, "complement"}


def means_in(lines: Sequence[Line], suite: str, where: Path) -> dict[str, dict[str, Figure]]:
    """The means of `all` and of each task. A row or a column may name the task, and either may name the metric."""
    groups = defaultdict[str, list[Cell]](list)
    for group, key, value in _stated(lines, suite):
        if not isinstance(value, str):
            groups[group].append((key, value))
    by_group = {
        group: scores_in(cells, f"{where}, {group}", closure=TASKS[group].closure if group in TASKS else None)
        for group, cells in groups.items()
    }
    return {group: scores for group, scores in by_group.items() if scores}


def counts_in(lines: Sequence[Line], suite: str) -> dict[str, int]:
    """How many samples `all` and each task are said to have."""
    counts = {}
    for group, key, value in _stated(lines, suite):
        name = " ".join(word for word in key.split() if word not in _POOLED)
        if name in _COUNTS and (whole := re.fullmatch(r"([0-9]{1,9})([.,]0*)?", str(value))):
            counts[group] = int(whole[1])
    return counts


def _stated(lines: Sequence[Line], suite: str) -> Iterator[tuple[str, str, float | str]]:
    """Each cell of the rows that stand for many samples, with its group and the other words of its row and column."""
    modes = {word: mode for word, mode in _TASK_WORDS.items() if mode in modes_of(suite)}
    for line in lines:
        texts = [text for text in line.values() if isinstance(text, str) and words_of(text)]
        labels = [text for text in texts if is_aggregate(text) or _names_a_metric(text)]
        # Any other row is of a group that memtax does not have, such as a field of view.
        if labels or len(lines) == 1:
            for column, value in line.items():
                words = [word for text in (*labels, column) for word in words_of(text) if word != "total"]
                group = next((modes[word] for word in words if word in modes), "all")
                yield group, " ".join(word for word in words if word not in modes), value


def _is_header(text: str) -> bool:
    return _names_a_metric(text) or _is_value(text) or bool(_ID_WORDS.intersection(words_of(text)))


def _names_a_metric(text: str) -> bool:
    return not set(METRICS).isdisjoint(words_of(text))


def _is_value(header: str) -> bool:
    """In a table with a row for each metric, whether this column may hold its mean."""
    return bool(words_of(header)) and set(words_of(header)) <= {"value", "score", *_POOLED, *_TASK_WORDS}
