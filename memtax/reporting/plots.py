"""Charts for print, about as wide as one column of a paper."""

from __future__ import annotations

import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from memtax.analysis.statistics import Estimate
from memtax.core.files import atomic
from memtax.reporting.charts import Bar, Chart, Line

_SETTINGS: dict[str, Any] = {
    # Like Times, and three times as quick to embed as the font that stands in for the letters that it lacks.
    "font.family": ["STIXGeneral", "DejaVu Sans"],
    "font.size": 8,
    "text.parse_math": False,
    # Many publishers refuse Type 3 fonts.
    "pdf.fonttype": 42,
    "svg.hashsalt": "memtax",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
}
_UNDATED = {".pdf": {"CreationDate": None}, ".svg": {"Date": None}}
# In inches. Laying out by hand takes half the time that measuring every label would.
_WIDTH, _LEFT, _RIGHT, _PLOT, _AXIS, _LINE = 3.4, 0.55, 0.12, 1.7, 0.42, 0.14
_LEGEND_LINE = 0.165
_LETTERS = 54
_NOTE_SIZE, _NOTE_LINE, _NOTE_LETTERS = 7, 0.12, 70
_MOST_MARKERS = 12
_GREY = "#555555"


@contextmanager
def paper_style() -> Iterator[None]:
    """The caller's own matplotlib settings do not reach a figure, and are left as they were."""
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def save(figure: Figure, path: Path, dpi: float = 200) -> None:
    suffix = path.suffix.lower()
    with atomic(path) as partial:
        figure.savefig(partial, format=suffix[1:], dpi=dpi, metadata=_UNDATED.get(suffix))


def draw_chart(chart: Chart, subject: str, paths: Sequence[Path]) -> None:
    title = [(line, "black") for line in textwrap.wrap(chart.title, _LETTERS)]
    title += [(line, _GREY) for line in textwrap.wrap(subject, _LETTERS)]
    labels = [textwrap.fill(line.label, _LETTERS - 8) for line in chart.series]
    across = max(1, min(3, _LETTERS // (5 + max(map(len, labels), default=0))))
    legend = math.ceil(sum(label.count("\n") + 1 for label in labels) / across) * _LEGEND_LINE
    plot = _PLOT if chart.series else len(chart.bars) * _bar_height(chart)
    above = (len(title) + 1 + bool(chart.phases)) * _LINE
    notes = [line for note in chart.notes for line in textwrap.wrap(note, _NOTE_LETTERS)]
    below = len(notes) * _NOTE_LINE + 0.05
    height = above + plot + _AXIS + legend + below
    left = _LEFT if chart.series else _RIGHT
    with paper_style():
        figure = Figure((_WIDTH, height))
        for index, (line, colour) in enumerate(title, 1):
            figure.text(0.02, 1 - index * _LINE / height, line, color=colour)
        for index, line in enumerate(notes, 1):
            figure.text(0.02, (below - index * _NOTE_LINE) / height, line, color=_GREY, size=_NOTE_SIZE)
        axes = figure.add_axes(
            (left / _WIDTH, 1 - (above + plot) / height, 1 - (left + _RIGHT) / _WIDTH, plot / height)
        )
        axes.set_xlabel(chart.x_title)
        if chart.series:
            handles = _draw_series(axes, chart)
            place: dict[str, Any] = {
                "loc": "upper center",
                "bbox_to_anchor": (0.5, (legend + below) / height),
                "borderaxespad": 0,
            }
            key = figure.legend(
                handles,
                labels,
                ncols=across,
                frameon=False,
                labelspacing=0.35,
                handlelength=2.5,
                columnspacing=1,
                handletextpad=0.5,
                **place,
            )
            for text in key.get_texts():
                text.set_linespacing(1.15)
        else:
            _draw_bars(axes, chart)
        for path in paths:
            save(figure, path)


def _draw_series(axes: Axes, chart: Chart) -> list[Any]:
    handles = [_draw_line(axes, line, index) for index, line in enumerate(chart.series)]
    axes.set_ylabel(chart.y_title)
    axes.grid(axis="y")
    if chart.ticks:
        axes.set_xticks([place for place, _ in chart.ticks], [textwrap.fill(word, 12) for _, word in chart.ticks])
    else:
        axes.update_datalim([(0, chart.series[0].y[0])])
        axes.autoscale_view()
    starts = sorted(chart.phases)
    for index, (start, name) in enumerate(starts):
        end = starts[index + 1][0] if index + 1 < len(starts) else max(chart.series[0].x)
        axes.text((start + end) / 2, 1.02, name, ha="center", color=_GREY, transform=axes.get_xaxis_transform())
        if index:
            axes.axvline(start, color="#999999", linewidth=0.6)
    return handles


def _draw_line(axes: Axes, series: Line, index: int) -> Any:
    style, count = series.style, len(series.x)
    every = 1 if count <= _MOST_MARKERS else count // 6
    stroke: Any = (0, style.dash) if style.dash else "-"
    (line,) = axes.plot(
        series.x,
        series.y,
        color=style.colour,
        linestyle="none" if count == 1 else stroke,
        marker=style.marker,
        # Staggered, so that the markers of lines that coincide do not hide one another.
        markevery=((index * every * 2 // 7) % every, every),
    )
    spans = [span for span in zip(series.x, series.low, series.high, strict=False) if span[1] is not None]
    if spans:
        axes.vlines(*zip(*spans, strict=True), color=style.colour, linewidth=0.7)
    return line


def _bar_height(chart: Chart) -> float:
    return (2.4 + max(len(_words(bar, chart.digits)) for bar in chart.bars)) * _LINE


def _words(bar: Bar, digits: int) -> list[str]:
    effect = bar.effect
    facts = f"net {effect.net.value:+z.{digits}f}, wins {effect.wins}:{effect.losses} of {effect.samples}"
    if effect.seed_noise is not None:
        facts += f", seed noise {effect.seed_noise:.{digits}f}"
    return textwrap.wrap(f"{bar.label}: {facts.replace('-', '−')}", _LETTERS)


def _draw_bars(axes: Axes, chart: Chart) -> None:
    """One unit of y is a line of text. A row ends with its bars, and under them the net value."""

    def whisker(estimate: Estimate, sign: int, y: float) -> None:
        if estimate.low is not None and estimate.high is not None:
            axes.plot([sign * estimate.low, sign * estimate.high], [y, y], color="black", linewidth=0.7)

    step = _bar_height(chart) / _LINE
    for row, bar in enumerate(chart.bars, 1):
        effect, y, colour = bar.effect, row * step - 1.5, bar.style.colour
        white = {"facecolor": "white", "linewidth": 0, "pad": 0.5}
        for index, line in enumerate(reversed(_words(bar, chart.digits))):
            axes.text(0, y - 0.8 - index, line, transform=axes.get_yaxis_transform(), bbox=white)
        axes.barh(y, effect.benefit.value, 0.85, color=colour)
        axes.barh(y, -effect.tax.value, 0.85, facecolor="white", edgecolor=colour, hatch="//////", linewidth=0.6)
        axes.plot(effect.net.value, y + 0.85, color="black", marker="o", markersize=3)
        for estimate, sign, at in ((effect.benefit, 1, y), (effect.tax, -1, y), (effect.net, 1, y + 0.85)):
            whisker(estimate, sign, at)
    axes.use_sticky_edges = False
    axes.axvline(0, color="#777777", linewidth=0.6)
    axes.set(ylim=(len(chart.bars) * step, 0), yticks=[])
    axes.locator_params(axis="x", nbins=6)
    axes.spines["left"].set_visible(False)
