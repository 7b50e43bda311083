"""Labelled videos side by side: as a strip of their frames, or as one video."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont
from matplotlib.patches import Rectangle
from PIL import Image, ImageDraw, ImageFont

from memtax.core.protocol import Frame
from memtax.media.write import write_video
from memtax.reporting.clips import ScoredClip, spread
from memtax.reporting.plots import paper_style, save

# The strip, in inches.
_WIDTH, _LABELS, _HEAD, _GAP, _LINE = 7.0, 1.15, 0.34, 0.025, 0.115
_LABEL_LETTERS = 16
_LETTER_WIDTH = 0.06
_DPI = 400
# The video, in pixels.
_TILE, _BORDER, _TEXT = 480, 6, 22
_TILE_LETTERS = 44


@dataclass(frozen=True)
class Panel:
    label: str
    clip: ScoredClip
    scores: Sequence[str] = ()
    colour: str | None = None
    note: str = ""
    """What the mark on its label stands for."""

    @property
    def still(self) -> bool:
        return self.colour is None and len(self.clip.frames) == 1

    def pictures(self, size: tuple[int, int], places: Sequence[int], frames: int) -> Iterator[Image.Image]:
        return self.clip.pictures(size, [spread(place, frames, len(self.clip.frames)) for place in places])


def draw_strip(path: Path, title: str, panels: Sequence[Panel], places: Sequence[int], frames: int) -> None:
    """A row for each video. An input image ends every row, beside the frames that it is compared with."""
    rows, stills = [panel for panel in panels if not panel.still], [panel for panel in panels if panel.still]
    headings = [f"Frame {place}" for place in places] + [panel.label for panel in stills]
    labels = [textwrap.wrap(panel.label, _LABEL_LETTERS) for panel in rows]
    width = min((_WIDTH - _LABELS) / len(headings) - _GAP, 2)
    size = panels[0].clip.fitted(round(width * _DPI))
    ends = [next(panel.clip.pictures(size)) for panel in stills]
    height = width * size[1] / size[0]
    steps = [
        max(height, (len(label) + len(panel.scores)) * _LINE) + _GAP for label, panel in zip(labels, rows, strict=True)
    ]
    whole_width = max(_LABELS + len(headings) * (width + _GAP), _LETTER_WIDTH * len(title))
    notes = _notes(panels, int(whole_width / _LETTER_WIDTH))
    whole = (whole_width, _HEAD + sum(steps) + len(notes) * (_LINE + _GAP))
    with paper_style():
        figure = Figure(whole)
        inches: dict[str, Any] = {"transform": figure.dpi_scale_trans}
        figure.text(_GAP, whole[1] - _GAP, title, va="top", color="#555555", **inches)
        top = whole[1] - _HEAD
        for index, heading in enumerate(headings):
            figure.text(_LABELS + index * (width + _GAP) + width / 2, top + 0.04, heading, ha="center", **inches)
        for panel, label, step in zip(rows, labels, steps, strict=True):
            for index, picture in enumerate([*panel.pictures(size, places, frames), *ends]):
                left = _LABELS + index * (width + _GAP)
                axes = figure.add_axes(
                    (left / whole[0], (top - height) / whole[1], width / whole[0], height / whole[1])
                )
                axes.imshow(picture, interpolation="none", aspect="auto")
                axes.set_axis_off()
            if panel.colour:
                figure.add_artist(Rectangle((_GAP, top - height), 0.035, height, color=panel.colour, lw=0, **inches))
            lines = [*label, *panel.scores]
            for index, line in enumerate(lines):
                y = top - (step - _GAP) / 2 + (len(lines) / 2 - index - 0.75) * _LINE
                figure.text(0.1, y, line, weight="bold" if index < len(label) else "normal", **inches)
            top -= step
        for index, line in enumerate(notes):
            figure.text(_GAP, top - index * (_LINE + _GAP), line, va="top", color="#555555", **inches)
        save(figure, path, _DPI)


def _notes(panels: Sequence[Panel], letters: int) -> list[str]:
    return textwrap.wrap(" ".join(panel.note for panel in panels if panel.note), letters)


def write_teaser(path: Path, title: str, panels: Sequence[Panel], frames: int, fps: Fraction) -> None:
    size = panels[0].clip.fitted(_TILE)
    size = (_TILE, 2 * round(_TILE * size[1] / size[0] / 2))
    across = len(panels) if len(panels) <= 3 else math.ceil(math.sqrt(len(panels)))
    labels = [
        textwrap.wrap(panel.label, _TILE_LETTERS) + textwrap.wrap(" · ".join(panel.scores), _TILE_LETTERS)
        for panel in panels
    ]
    caption = max(map(len, labels)) * _TEXT + _BORDER
    step = (_TILE + _BORDER, size[1] + caption + _BORDER)
    corners = [(_BORDER + n % across * step[0], _BORDER + n // across * step[1] + caption) for n in range(len(panels))]
    notes, bottom = _notes(panels, across * _TILE_LETTERS), corners[-1][1] + size[1] + _BORDER
    whole = (_BORDER + across * step[0], bottom + (len(notes) + 1) * _TEXT + _BORDER)
    font = ImageFont.truetype(findfont("DejaVu Sans"), 17)
    sheet = Image.new("RGB", whole, "white")
    pen = ImageDraw.Draw(sheet)
    for panel, label, (x, y) in zip(panels, labels, corners, strict=True):
        pen.rectangle((x, y - caption + 2, x + 5, y - _BORDER), panel.colour or "black")
        for index, line in enumerate(label):
            pen.text((x + 14, y - caption + index * _TEXT), line, "black", font)
    for index, line in enumerate(notes):
        pen.text((_BORDER, bottom + index * _TEXT), line, "#555555", font)

    def chunks() -> Iterator[Frame]:
        videos = [panel.pictures(size, range(frames), frames) for panel in panels]
        for number, pictures in enumerate(zip(*videos, strict=True)):
            frame = sheet.copy()
            for picture, corner in zip(pictures, corners, strict=True):
                frame.paste(picture, corner)
            ImageDraw.Draw(frame).text((_BORDER, whole[1] - _TEXT - 2), f"{title}, frame {number}", "#555555", font)
            yield np.asarray(frame)[None]

    write_video(path, chunks(), fps=fps, lossless=False)
