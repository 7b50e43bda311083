"""What each chart holds. The page draws these records in the browser, and `chart_files` draws them for print."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from memtax.analysis.compare import CAVEATS, NO_SEEDS, Comparison, Effect
from memtax.analysis.forgetting import forgetting_curves
from memtax.analysis.leaderboard import Leaderboard, Score, digits_of
from memtax.analysis.note import MARK
from memtax.analysis.statistics import MIN_SCENES
from memtax.core.errors import some
from memtax.core.protocol import CHUNK
from memtax.metrics.columns import Column
from memtax.reporting.styles import GUIDE_STYLE, Style
from memtax.store.schema import Result

Styles = Mapping[str, Style]
Mark = tuple[float, str]
"""A place on the x axis, and its label."""

TIME = "generate_s"
_MINUTES_FROM_S = 300
_TURN_STEP = 15
_NO_INTERVAL = f"An interval needs {MIN_SCENES} scenes that differ, with a win for benefit and with a loss for tax."
_VIEWS = {"input": "Forgetting curve: the input view", "invented": "Forgetting curve: invented views"}


@dataclass(frozen=True)
class Line:
    label: str
    style: Style
    x: list[float]
    y: list[float]
    low: list[float | None] = field(default_factory=list)
    high: list[float | None] = field(default_factory=list)
    samples: list[int] = field(default_factory=list)
    """How many are behind each point, where that varies."""
    remark: str = ""
    """For the CSV. The chart's notes say it too."""
    methods: list[str] = field(default_factory=list)
    """Each point's, where a line joins the methods of a sweep."""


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
    series: list[Line] = field(default_factory=list)
    bars: list[Bar] = field(default_factory=list)
    ticks: list[Mark] = field(default_factory=list)
    """Empty for round numbers that start at 0."""
    phases: list[Mark] = field(default_factory=list)
    """Where each starts."""
    notes: list[str] = field(default_factory=list)
    """Facts, which go wherever the chart goes."""
    advice: list[str] = field(default_factory=list)
    """Only the page shows this."""
    digits: int = 3

    def methods(self) -> set[str]:
        names = {name for line in self.series for name in line.methods or [line.label]}
        return {name.removesuffix(MARK) for name in names | {bar.label for bar in self.bars}}


def forgetting_charts(board: Leaderboard, gain: Column, styles: Styles, seed: int) -> Iterator[Chart]:
    """One for each kind of view that is revisited after absences of several lengths."""
    kinds = defaultdict[str, list[Line]](list)
    for row in board.rows:
        for curve in forgetting_curves(row.stored, seed=seed):
            points = curve.points
            series = Line(
                row.label,
                styles[row.name],
                [point.away for point in points],
                [point.gain.value for point in points],
                [point.gain.low for point in points],
                [point.gain.high for point in points],
                [point.samples for point in points],
                curve.summary,
            )
            kinds[curve.kind].append(series)
    for kind, title in _VIEWS.items():
        if any(len(series.x) > 1 for series in kinds[kind]):
            notes = ["The gain is the share of a view that came back, after all of it had left the picture."]
            notes += [f"{series.label} {series.remark}." for series in kinds[kind]]
            axes = "Frames out of view", gain.title
            yield Chart(f"forgetting-{kind}", title, *axes, kinds[kind], notes=notes, digits=digits_of(gain))


def effects_chart(
    board: Leaderboard, column: Column, styles: Styles, comparisons: Sequence[Comparison]
) -> Chart | None:
    labels = {row.name: row.label for row in board.rows}
    effects = {
        comparison.method: effect
        for comparison in comparisons
        for effect in comparison.effects
        if (effect.group, effect.metric) == (board.task, column.name)
    }
    if not effects:
        return None
    ranked = {row.name for row in board.rows if not row.unranked}
    order = list(effects)
    if not board.has_sweep:
        order.sort(key=lambda name: (name not in ranked, -effects[name].net.value))
    lacking = (part.no_interval for effect in effects.values() for part in (effect.net, effect.benefit, effect.tax))
    notes = [_NO_INTERVAL] if any(lacking) else []
    if absent := [comparison.method for comparison in comparisons if comparison.method not in effects]:
        notes.append(f"Not compared here: {some(absent)}.")
    advice = list(CAVEATS)
    if any(effect.seed_noise is not None for effect in effects.values()):
        notes.append("Seed noise is the benefit, and the equal tax, of two equal methods.")
    elif any(row.stored.manifest.method_info.kind == "generated" for row in board.rows):
        advice.insert(0, NO_SEEDS)
    return Chart(
        "benefit",
        f"Benefit and tax against {labels[comparisons[0].reference]}",
        f"← tax · {column.title} · benefit →",
        bars=[Bar(labels[name], styles[name], effects[name]) for name in order],
        notes=notes,
        advice=advice,
        digits=digits_of(column),
    )


def frames_chart(board: Leaderboard, column: Column, styles: Styles) -> Chart | None:
    """Each method's mean score at each frame. Shorter videos are stretched to the longest."""
    replays = []
    for row in board.rows:
        results = [result for result in row.results if result.comparison == "all" and result.per_frame.get(column.name)]
        if results:
            replays.append((row, results))
    if not replays:
        return None
    everything = [result for _, results in replays for result in results]
    frames = max(result.frames for result in everything)
    starts = defaultdict(list)
    for result in everything:
        for name, phase in result.phases.items():
            starts[name].append(phase.first * (frames - 1) / max(result.frames - 1, 1))
    counts = sorted({len(results) for _, results in replays})
    notes = [f"The mean over the samples with ground truth (n = {' or '.join(map(str, counts))})."]
    if starts:
        notes.append("Phases are marked at their median start.")
    if any(result.frames < frames for result in everything):
        notes.append(f"Shorter videos are stretched to {frames} frames.")
    ticks = [*range(0, frames - CHUNK // 3, CHUNK), frames - 1] if frames > CHUNK else []
    return Chart(
        "frames",
        "Score against frame",
        "Frame",
        column.title,
        [
            Line(row.label, styles[row.name], list(range(frames)), _mean_curve(results, column, frames))
            for row, results in replays
        ],
        ticks=[(frame, str(frame)) for frame in ticks],
        phases=[(statistics.median(firsts), name) for name, firsts in starts.items()],
        notes=notes,
        digits=digits_of(column),
    )


def time_chart(board: Leaderboard, column: Column, styles: Styles) -> Chart | None:
    times = {row.name: row.scores[TIME] for row in board.rows if TIME in row.scores}
    timed = [row for row in board.rows if row.name in times and column.name in row.scores]
    if not timed:
        return None
    unit, name = (60, "Minutes") if any(time.value > _MINUTES_FROM_S for time in times.values()) else (1, "Seconds")
    notes = ["Times leave out scoring and loading the model."]
    if scripts := [row.name for row in timed if times[row.name].with_loading]:
        notes = [f"Times leave out scoring. They include loading the model only for {some(scripts)}."]
    if untimed := [row.name for row in board.rows if row.name not in times]:
        notes.append(f"No generation time: {some(untimed)}.")
    series = [
        point_of(row.label, styles[row.name], times[row.name].value / unit, row.scores[column.name]) for row in timed
    ]
    axes = f"{name} to generate a sample", column.title
    return Chart("time", "Score against generation time", *axes, series, notes=notes, digits=digits_of(column))


def turn_chart(board: Leaderboard, styles: Styles) -> Chart | None:
    """Each sample's widest measured turn against the commanded one. Samples with nearly one command share a point."""
    series, unmeasured = [], []
    for row in board.rows:
        turns = defaultdict(list)
        for camera in (result.camera for result in row.results if result.camera):
            if camera.peak_turn_deg is not None and camera.commanded_turn_deg is not None:
                # A turn the wrong way is negative, whichever way was commanded.
                measured = camera.peak_turn_deg * math.copysign(1, camera.commanded_turn_deg)
                commanded = abs(camera.commanded_turn_deg)
                turns[round(commanded / _TURN_STEP)].append((commanded, measured))
        groups = [turns[step] for step in sorted(turns)]
        counts = list(map(len, groups))
        if groups:
            x, y = np.transpose([np.mean(group, axis=0) for group in groups]).round(1).tolist()
            series.append(Line(row.label, styles[row.name], x, y, samples=counts))
        if sum(counts) < len(row.results):
            unmeasured.append(f"{row.name} ({len(row.results) - sum(counts)})")
    if not series:
        return None
    ends = [0, max(line.x[-1] for line in series)]
    notes = [f"The widest turn of each video. Those commanded within about {_TURN_STEP}° of one another share a point."]
    if unmeasured:
        notes.append(f"Videos without a measured turn: {some(unmeasured)}.")
    titles = "Measured against commanded turn", "Commanded turn (°)", "Measured turn (°)"
    return Chart("turn", *titles, [Line("as commanded", GUIDE_STYLE, ends, ends), *series], notes=notes, digits=1)


def point_of(label: str, style: Style, x: float, score: Score) -> Line:
    return Line(label, style, [x], [score.value], [score.low], [score.high])


def _mean_curve(results: Sequence[Result], column: Column, frames: int) -> list[float]:
    total = np.zeros(frames)
    for result in results:
        values = result.per_frame.get(column.name) or []
        if len(values) == frames:
            total += values
        else:
            total += np.interp(np.linspace(0, result.frames - 1, frames), result.per_frame.frame, values)
    return column.shown(total / len(results)).round(column.digits + 2).tolist()
