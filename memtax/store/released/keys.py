"""Which of a file's numbers are the scores, judged by the words of their keys."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from statistics import fmean, median_high

from memtax.core.errors import InputError
from memtax.metrics.scores import METRICS

_MEAN = {"mean", "avg", "average"}
_CLOSURE = {"closure", "loop", "revisit", "first", "last", "final"}
_PLAIN = {
    *("metric", "metrics", "score", "scores", "result", "results", "value", "values", "summary", "eval", "evaluation"),
    *("quality", "all", "overall", "pooled", "gt", "vs", "db", "rgb", "alex", "alexnet", "per", "frame", "frames"),
    *("list", *_MEAN),
}
_ANOTHER_QUANTITY = {
    *("std", "stdev", "stddev", "sd", "se", "sem", "var", "variance", "ci", "min", "max", "median", "best", "worst"),
    *("n", "num", "count", "time", "timings", "seconds", "ms", "chunk", "chunks", "delta", "gain", "diff", "drop"),
    *("visible", "disappeared", "reappear", "o", "h", "r", "d", "phase", "phases", "turnaround", "baseline", "pct"),
    *("inv", "inverse", "sim", "similarity", "minus", "config", "args", "settings", "threshold", "cap", "window"),
    *("definitions", "net", "backbone", "size", "version", "weight", "enabled", "available"),
}
_RANGES = {"psnr": (0, math.inf), "ssim": (-1, 1), "lpips": (0, 2)}
_FEWEST_DECIMALS = {"psnr": 1, "ssim": 2, "lpips": 2}
_NAME = "|".join(METRICS)
_WORD = re.compile(rf"{_NAME}|[a-z]+?(?={_NAME})|[a-z]+|[0-9]+")
_ONE_MINUS = re.compile(r"(?<![^\W_])(?:1|one)[\W_]*(?:minus|m)?[\W_]*lpips")

Cell = tuple[str, object]
"""A key, with those of the objects around it, and its value."""


@dataclass(frozen=True)
class Figure:
    """A released score. LPIPS is LPIPS itself, whichever way it was written."""

    value: float
    key: str
    curve: list[float] | None = None
    """Its value at each frame."""
    unusual: bool = False
    """Whether its key has a word of unknown meaning."""


@lru_cache(maxsize=4096)
def words_of(key: str) -> tuple[str, ...]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", key).casefold()
    return tuple(_WORD.findall(_ONE_MINUS.sub(" complement lpips", spaced)))


def cells_of(value: object, key: str = "") -> Iterator[Cell]:
    """The leaves of a JSON value. A list of objects gives a list for each of their keys."""
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        value = {name: [item.get(name) for item in value] for name in value[0]}
    if isinstance(value, dict) and key.count(".") < 8:
        for name, item in value.items():
            yield from cells_of(item, f"{key}.{name}" if key else name)
    else:
        yield key, value


def scores_in(cells: Iterable[Cell], where: object, *, closure: bool | None) -> dict[str, Figure]:
    """The scores among the cells. `closure` is None where they may pool both kinds of task.

    A number under a plain key goes before the mean of a list, and that before a key with an unknown word.
    """
    known = _PLAIN | {"complement"} | (_CLOSURE if closure else set())
    others = _ANOTHER_QUANTITY | (set() if closure else _CLOSURE)
    candidates = defaultdict(list)
    for key, value in cells:
        words = set(words_of(key))
        if len(named := words.intersection(METRICS)) != 1 or words & others or any(map(str.isdigit, words)):
            continue
        # Neither the mean over a closure task's frames nor its first frame alone is its score.
        many = isinstance(value, list) and len(value) > 1
        if not (closure and (many or words & {"first", "last", "final"} == {"first"})):
            rank = (bool(words - named - known), isinstance(value, list))
            candidates[named.pop()].append((rank, key, value))

    scores = {}
    for metric, found in candidates.items():
        if closure_keys := {key for _, key, _ in found if _CLOSURE.intersection(words_of(key))}:
            found = [
                (rank, key, value)
                for rank, key, value in found
                if key in closure_keys or _MEAN.isdisjoint(words_of(key))
            ]
        best = min(rank for rank, _, _ in found)
        read = [(rank, _figure(key, value, unusual=rank[0])) for rank, key, value in found]
        if figures := [figure for rank, figure in read if figure and rank == best]:
            score = agreed(metric, figures, where)
            curves = [figure.curve for _, figure in read if figure and figure.curve and not figure.unusual]
            scores[metric] = Figure(score.value, score.key, curves[0] if len(curves) == 1 else None, score.unusual)
    return scores


def agreed(metric: str, figures: list[Figure], where: object) -> Figure:
    """The most precise of several figures for one score, which may differ only by rounding."""
    best = max(figures, key=lambda figure: _decimals(figure.value))
    for other in figures:
        if abs(other.value - best.value) > rounding(metric, [other.value]) + 1e-5:
            first, second = sorted((best, other), key=figures.index)
            raise InputError(
                f"{where}: {first.key} gives {metric.upper()} {first.value:g} and {second.key} gives {second.value:g}. "
                "Either could be the score, so neither is used."
            )
    low, high = _RANGES[metric]
    if not low - 1e-5 <= best.value <= high + 1e-5:
        raise InputError(f"{where}: {best.key} gives {metric.upper()} {best.value:g}, which is out of its range.")
    return best


def rounding(metric: str, values: Iterable[float]) -> float:
    """How far rounding may have moved these figures. One that ended in 0 looks coarser, so the usual one counts."""
    return 0.5 * 10 ** -max(median_high(map(_decimals, values)), _FEWEST_DECIMALS[metric])


def _figure(key: str, value: object, *, unusual: bool) -> Figure | None:
    numbers = [_number(item) for item in (value if isinstance(value, list) else [value])]
    complement = "complement" in words_of(key)
    values = [float(1 - Decimal(repr(number))) if complement else number for number in numbers if number is not None]
    if not values or len(values) < len(numbers):
        return None
    return Figure(fmean(values), key, values if isinstance(value, list) else None, unusual)


def _number(value: object) -> float | None:
    try:
        number = float(value) if type(value) in (int, float, str) else math.nan  # type: ignore[arg-type]
    except (ValueError, OverflowError):
        return None
    return number if abs(number) < 1e9 else None


def _decimals(value: float) -> int:
    return -int(Decimal(repr(value)).as_tuple().exponent)
