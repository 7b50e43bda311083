"""A score against a swept option, such as a training run's checkpoints."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from memtax.analysis.leaderboard import Leaderboard, MethodRow, digits_of
from memtax.metrics.columns import Column
from memtax.reporting.charts import Chart, Line, Mark, Styles, point_of
from memtax.reporting.sweeps import value_labels

_WIDE_RANGE = 8
_CLOSEST_TICKS = 1 / 12
"""Of the axis's length. Any closer, and their labels would overlap."""


def sweep_charts(board: Leaderboard, column: Column, styles: Styles) -> Iterator[Chart]:
    """One for each swept option. A line joins the ranked methods that differ in that option alone."""
    sweeps = defaultdict(list)
    for row in board.rows:
        if (sweep := row.stored.manifest.method_info.sweep) and column.name in row.scores:
            sweeps[sweep.of, tuple(sweep.values)].append((row, sweep.values))
    for (name, options), members in sweeps.items():
        words = {option: value_labels([values[option] for _, values in members]) for option in options}
        for option in options:
            if len(set(words[option])) == 1:
                continue
            places, ticks = _axis([values[option] for _, values in members], words[option])
            joined, apart = defaultdict(list), []
            for index in sorted(range(len(members)), key=places.__getitem__):
                row, place = members[index][0], places[index]
                if row.unranked:
                    point = point_of(row.label, styles[row.name], place, row.scores[column.name])
                    apart.append(replace(point, methods=[row.name]))
                else:
                    others = [f"{other} = {words[other][index]}" for other in options if other != option]
                    joined[", ".join([name, *others])].append((place, row))
            lines = [_line(label, points, column, styles) for label, points in joined.items()]
            titles = f"sweep-{name}-{option}", f"{name}: score against {option}", option, column.title
            yield Chart(*titles, lines + apart, ticks=ticks, digits=digits_of(column))


def _line(label: str, points: Sequence[tuple[float, MethodRow]], column: Column, styles: Styles) -> Line:
    """It is drawn like its first method."""
    rows = [row for _, row in points]
    scores = [row.scores[column.name] for row in rows]
    return Line(
        label,
        styles[rows[0].name],
        x=[place for place, _ in points],
        y=[score.value for score in scores],
        low=[score.low for score in scores],
        high=[score.high for score in scores],
        methods=[row.name for row in rows],
    )


def _axis(values: Sequence[Any], words: Sequence[str]) -> tuple[list[float], list[Mark]]:
    """Where each value goes, and the axis's ticks."""
    if all(type(value) in (int, float) for value in values):
        if 0 < min(values) <= max(values) / _WIDE_RANGE:
            logarithms = list(map(math.log, values))
            if _are_apart(logarithms):
                return logarithms, sorted(set(zip(logarithms, words, strict=True)))
        return _to_scale(values)
    if numbers := _numbers_in(words):
        return _to_scale(numbers)
    distinct = list(dict.fromkeys(words))
    return [distinct.index(word) for word in words], list(enumerate(distinct))


def _to_scale(numbers: Sequence[float]) -> tuple[list[float], list[Mark]]:
    """Each number has a tick, if there is room. If not, the axis gets round ones."""
    ticks = [(number, str(number)) for number in sorted(set(numbers))]
    return list(numbers), ticks if _are_apart(numbers) else []


def _are_apart(places: Sequence[float]) -> bool:
    ordered = sorted(set(places))
    least = _CLOSEST_TICKS * (ordered[-1] - ordered[0])
    return all(after - before >= least for before, after in pairwise(ordered))


def _numbers_in(words: Sequence[str]) -> list[int] | None:
    """The numbers of names that differ in nothing else, such as `checkpoint-20` and `checkpoint-300`.

    Where several numbers differ, as in `epoch=1-step=500`, it is the last one that tells all the names apart.
    """
    if len({re.sub("[0-9]+", "0", word) for word in words}) > 1:
        return None
    # The decimals of a loss or a rate count nothing.
    whole_numbers = [re.findall(r"(?<![0-9])(?<![0-9]\.)[0-9]+(?![0-9]|\.[0-9])", word) for word in words]
    for digits in reversed(list(zip(*whole_numbers, strict=True))):
        numbers = list(map(int, digits))
        if len(set(numbers)) == len(set(words)):
            return numbers
    return None
