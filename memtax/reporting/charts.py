"""What each chart holds. The page draws these records in the browser, and `chart_files` draws them for print."""

from __future__ import annotations

import json
import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from memtax.analysis.compare import CAVEATS, NO_SEEDS, Comparison, Effect
from memtax.analysis.forgetting import forgetting_curves
from memtax.core.errors import some
from memtax.core.protocol import CHUNK
from memtax.metrics.columns import Column
from memtax.reporting.standings import Score, Standing, digits_of
from memtax.reporting.styles import Style, joining_style
from memtax.store.schema import Result

Styles = Mapping[str, Style]
Mark = tuple[float, str]
"""A place on the x axis, and its label."""

_MINUTES_FROM_S = 300
_WIDE_RANGE = 8
_VIEWS = {"input": "Forgetting curve: the input view", "invented": "Forgetting curve: invented views"}


@dataclass(frozen=True)
class Series:
    label: str
    style: Style
    x: list[float]
    y: list[float]
    low: list[float | None] = field(default_factory=list)
    high: list[float | None] = field(default_factory=list)
    samples: list[int] = field(default_factory=list)
    """How many are behind each point, where that varies."""
    remark: str = ""


@dataclass(frozen=True)
class Bar:
    label: str
    style: Style
    effect: Effect


@dataclass(frozen=True)
class Chart:
    """It has `series` on two axes, or `bars` on one."""

    kind: str
    title: str
    x_title: str
    y_title: str = ""
    series: list[Series] = field(default_factory=list)
    bars: list[Bar] = field(default_factory=list)
    ticks: list[Mark] = field(default_factory=list)
    """Empty for round numbers that start at 0."""
    phases: list[Mark] = field(default_factory=list)
    """Where each starts."""
    notes: list[str] = field(default_factory=list)
    digits: int = 3


def forgetting_charts(standings: Sequence[Standing], gain: Column, styles: Styles) -> Iterator[Chart]:
    """One for each kind of view that is revisited after absences of several lengths."""
    kinds = defaultdict[str, list[Series]](list)
    for one in standings:
        for curve in forgetting_curves(one.stored, gain.name, seed=one.seed):
            points = curve.points
            series = Series(
                one.label,
                styles[one.name],
                [point.away for point in points],
                [point.gain.value for point in points],
                [point.gain.low for point in points],
                [point.gain.high for point in points],
                [point.samples for point in points],
                curve.summary.replace("not reached", "half-life not reached"),
            )
            kinds[curve.kind].append(series)
    notes = ["The gain is the score of two frames at one pose, less that of two that look at different places."]
    for kind, title in _VIEWS.items():
        if any(len(series.x) > 1 for series in kinds[kind]):
            axes = "Frames out of view", gain.title
            yield Chart(f"forgetting-{kind}", title, *axes, kinds[kind], notes=notes, digits=digits_of(gain))


def effects_chart(
    standings: Sequence[Standing], column: Column, styles: Styles, comparisons: Sequence[Comparison], task: str
) -> Iterator[Chart]:
    labels = {one.name: one.label for one in standings}
    effects = {
        one.method: effect
        for one in comparisons
        for effect in one.effects
        if (effect.group, effect.metric) == (task, column.name)
    }
    if not effects:
        return
    ranked = {one.name for one in standings if one.ranked}
    order = sorted(effects, key=lambda name: (name not in ranked, -effects[name].net.value))
    lacking = (part.no_interval for effect in effects.values() for part in (effect.net, effect.benefit, effect.tax))
    notes = [f"No interval: {reason}." for reason in lacking if reason][:1]
    if absent := [one.method for one in comparisons if one.method not in effects]:
        notes.append(f"Not compared here: {some(absent)}.")
    seeded = any(effect.seed_noise is not None for effect in effects.values())
    notes.append("Seed noise is the benefit, and the equal tax, of two equal methods." if seeded else NO_SEEDS)
    yield Chart(
        "benefit",
        f"Benefit and tax against {labels[comparisons[0].reference]}",
        f"← tax · {column.title} · benefit →",
        bars=[Bar(labels[name], styles[name], effects[name]) for name in order],
        notes=[*notes, *CAVEATS],
        digits=digits_of(column),
    )


def frames_chart(standings: Sequence[Standing], column: Column, styles: Styles) -> Iterator[Chart]:
    """Each method's mean score at each frame. Shorter videos are stretched to the longest."""
    replays = [
        (one, results)
        for one in standings
        if (results := [r for r in one.results if r.comparison == "all" and r.per_frame.get(column.name)])
    ]
    if not replays:
        return
    everything = [result for _, results in replays for result in results]
    frames = max(result.frames for result in everything)
    starts = defaultdict(list)
    for result in everything:
        for name, phase in result.phases.items():
            starts[name].append(phase.first * (frames - 1) / max(result.frames - 1, 1))
    counts = sorted({len(results) for _, results in replays})
    notes = [f"The mean over the samples with ground truth (n = {' or '.join(map(str, counts))})."]
    notes += ["Phases are marked at their median start."] * bool(starts)
    notes += [f"Shorter videos are stretched to {frames} frames."] * any(one.frames < frames for one in everything)
    yield Chart(
        "frames",
        "Score against frame",
        "Frame",
        column.title,
        [
            Series(one.label, styles[one.name], list(range(frames)), _mean_curve(results, column, frames))
            for one, results in replays
        ],
        ticks=[(frame, str(frame)) for frame in (*range(0, frames - CHUNK // 3, CHUNK), frames - 1)] * (frames > CHUNK),
        phases=[(statistics.median(found), name) for name, found in starts.items()],
        notes=notes,
        digits=digits_of(column),
    )


def time_chart(standings: Sequence[Standing], column: Column, styles: Styles) -> Iterator[Chart]:
    timed = [(one, seconds, score) for one in standings if (seconds := mean_time(one)) and (score := one.score(column))]
    if not timed:
        return
    unit, name = (60, "Minutes") if any(seconds > _MINUTES_FROM_S for _, seconds, _ in timed) else (1, "Seconds")
    notes = ["Times leave out loading and scoring."]
    if untimed := [one.name for one in standings if not mean_time(one)]:
        notes.append(f"No generation time: {some(untimed)}.")
    series = [_point(one.label, styles[one.name], seconds / unit, score) for one, seconds, score in timed]
    title = "Score against generation time"
    yield Chart(
        "time", title, f"{name} to generate a sample", column.title, series, notes=notes, digits=digits_of(column)
    )


def sweep_charts(standings: Sequence[Standing], column: Column, styles: Styles) -> Iterator[Chart]:
    """One for each swept option. A line joins the ranked methods that differ in that option alone."""
    sweeps = defaultdict(list)
    for one in standings:
        if (sweep := one.stored.manifest.method_info.sweep) and (score := one.score(column)):
            for option in sweep.values:
                sweeps[sweep.of, option].append((one, sweep.values, score))
    for (name, option), members in sweeps.items():
        places = _places([values[option] for _, values, _ in members])
        if len(places) < 2:
            continue
        lines, points = defaultdict(list), []
        for one, values, score in sorted(members, key=lambda member: places[_word(member[1][option])]):
            place = places[_word(values[option])]
            points.append(_point(one.label, styles[one.name], place, score))
            if one.ranked:
                others = [f"{key} = {_word(value)}" for key, value in values.items() if key != option]
                lines[", ".join([name, *others])].append((place, score.value))
        joined = [
            Series(label, joining_style(index), [x for x, _ in line], [y for _, y in line])
            for index, (label, line) in enumerate(lines.items())
        ]
        ticks = [(place, word) for word, place in places.items()]
        title = f"{name}: score against {option}"
        yield Chart(
            f"sweep-{name}-{option}",
            title,
            option,
            column.title,
            joined + points,
            ticks=ticks,
            digits=digits_of(column),
        )


def mean_time(standing: Standing) -> float | None:
    seconds = [one.timings.generate_s for one in standing.stored.every_result() if one.timings.generate_s is not None]
    return statistics.fmean(seconds) if seconds else None


def _point(label: str, style: Style, x: float, score: Score) -> Series:
    return Series(label, style, [x], [score.value], [score.low], [score.high])


def _mean_curve(results: Sequence[Result], column: Column, frames: int) -> list[float]:
    total = np.zeros(frames)
    for result in results:
        values = result.per_frame.get(column.name) or []
        whole = len(values) == frames
        total += (
            values if whole else np.interp(np.linspace(0, result.frames - 1, frames), result.per_frame.frame, values)
        )
    return column.shown(total / len(results)).round(column.digits + 2).tolist()


def _places(values: Sequence[Any]) -> dict[str, float]:
    """Where each value goes: numbers to scale, or by their logarithm if they span much, and words evenly."""
    if not all(type(value) in (int, float) for value in values):
        return {word: place for place, word in enumerate(dict.fromkeys(map(_word, values)))}
    wide = 0 < min(values) <= max(values) / _WIDE_RANGE
    return {_word(value): math.log(value) if wide else value for value in sorted(values)}


def _word(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
