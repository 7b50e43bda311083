"""Where each method stands on some samples. The page, the charts and the table all take their figures from here."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from memtax.analysis.compare import scene_of
from memtax.analysis.footing import footings, narrowed, ranking_notes
from memtax.analysis.statistics import estimate
from memtax.analysis.summary import having, mean_of, spread_over_seeds
from memtax.core.errors import some
from memtax.metrics.catalog import BUILT_IN
from memtax.metrics.columns import Column, column_named
from memtax.store.layout import MethodResults
from memtax.store.schema import Result

POOLED = "all"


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
    """How many have the column, where some lack it."""


@dataclass(frozen=True)
class Standing:
    stored: MethodResults
    comparable: bool
    """Whether its means are on the footing of the rest."""
    flags: dict[str, int]
    notes: list[str]
    seed: int
    _scores: dict[str, Score | None] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.stored.manifest.method

    @property
    def results(self) -> list[Result]:
        return list(self.stored.results.values())

    @property
    def expected(self) -> int:
        return len(self.stored.results) + len(self.stored.missing)

    @property
    def frozen(self) -> bool:
        return 2 * self.flags.get("frozen", 0) > len(self.stored.results)

    @property
    def ranked(self) -> bool:
        """Standing still wins the closure tasks, so a method that mostly does takes no place."""
        return self.comparable and not self.frozen

    @property
    def tags(self) -> list[str]:
        """The words that go wherever its score goes."""
        tags = [f"{count} {flag.replace('_', ' ')}" for flag, count in self.flags.items()]
        return tags + ["not current" if self.stored.notice else "not ranked"] * (not self.comparable)

    @property
    def label(self) -> str:
        return f"{self.name} ({', '.join(self.tags)})" if self.tags else self.name

    def score(self, column: Column) -> Score | None:
        if column.name not in self._scores:
            self._scores[column.name] = self._score(column)
        return self._scores[column.name]

    def _score(self, column: Column) -> Score | None:
        if not self.stored.results:
            stated = self.stored.stated.get(POOLED, {}).get(column.name)
            return None if stated is None else Score(column.shown(stated))
        if (mean := mean_of(self.results, column)) is None:
            return None
        results = having(self.results, column)
        floor, ceiling = sorted(
            column.shown(sign * math.inf if end is None else end)
            for sign, end in zip((-1, 1), column.limits, strict=True)
        )
        values = [column.shown(result.get(column.name)) for result in results]
        found = estimate(values, list(map(scene_of, results)), seed=self.seed, floor=floor, ceiling=ceiling)
        spread = spread_over_seeds(self.stored, results, column)
        count = len(results) if len(results) < len(self.stored.results) else None
        return Score(column.shown(mean), found.low, found.high, found.no_interval, spread, count)


def standings(methods: Sequence[MethodResults], task: str, seed: int) -> list[Standing]:
    """The methods of one dataset, on the samples of one task or on all."""
    if task != POOLED:
        samples = {entry.sample for stored in methods for entry in stored.manifest.samples if entry.mode == task}
        methods = [
            replace(narrowed(stored, samples), stated={POOLED: stored.stated[task]} if task in stored.stated else {})
            for stored in methods
        ]
    found = footings(methods)
    return [
        Standing(stored, not own.obstacles, _flags(stored.results.values()), ranking_notes(stored, own), seed)
        for stored, own in zip(methods, found.values(), strict=True)
    ]


def tasks_among(methods: Iterable[MethodResults]) -> list[str]:
    modes = (mode for stored in methods for mode in (*stored.manifest.modes, *stored.stated))
    return [mode for mode in dict.fromkeys(modes) if mode != POOLED]


def digits_of(column: Column) -> int:
    """The paper prints three. A user's metric may have any scale, and keeps its own."""
    return min(column.digits, 3) if column.metric in BUILT_IN else column.digits


def printed(value: float, column: Column, sign: str = "") -> str:
    return f"{value:{sign}z.{digits_of(column)}f}".replace("-", "−")


def column_notes(methods: Sequence[MethodResults], names: Iterable[str]) -> list[str]:
    """Why each of these metrics is missing for some methods, or what fools it."""
    notes = []
    for name in names:
        metric, lacking = BUILT_IN.get(name), defaultdict(list)
        for stored in methods:
            if name not in stored.manifest.scoring.metrics:
                usual = "the release does not give it" if stored.released else "it is not in the config's `metrics`"
                lacking[stored.manifest.scoring.unmeasured.get(name, usual)].append(stored.manifest.method)
        title = metric.title if metric else column_named(name).title
        for reason, who in lacking.items():
            whom = "" if len(who) == len(methods) else f" for {some(who)}"
            notes.append(f"{title} was not measured{whom}: {reason.rstrip('.')}.")
        if metric and metric.caveat:
            notes.append(metric.caveat)
    return notes


def _flags(results: Iterable[Result]) -> dict[str, int]:
    """`unknown` is no evidence against a camera."""
    flags = Counter(result.camera.flag for result in results if result.camera)
    return {flag: count for flag, count in flags.most_common() if flag and flag != "unknown"}
