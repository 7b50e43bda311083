"""The `charts` folder beside the page: each chart as PDF and SVG, with its data as CSV."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from itertools import zip_longest
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from memtax.analysis.note import MARK
from memtax.analysis.summary import Row, write_csv
from memtax.core.files import write_json
from memtax.core.progress import progress
from memtax.core.version import __version__
from memtax.reporting.charts import Chart
from memtax.reporting.styles import GUIDE_STYLE
from memtax.store.digests import key_of

_SUFFIXES = (".csv", ".pdf", ".svg")
_INDEX = TypeAdapter(dict[str, str])
_CHART = TypeAdapter(Chart)


class ChartFiles:
    """Drawing is slow, so an index of what each file shows spares the charts that have not changed."""

    def __init__(self, page_folder: Path) -> None:
        self._folder = page_folder / "charts"
        self._index = self._folder / ".drawn.json"
        self._wanted: dict[str, tuple[Chart, str, str]] = {}

    def add(self, chart: Chart, words: Sequence[str], subject: str, *, as_files: bool) -> dict[str, Any]:
        """The chart as the page takes it. Two views may show the same one."""
        name = re.sub(r"[^\w.-]+", "_", "-".join(words), flags=re.ASCII)
        content = _CHART.dump_python(chart, mode="json")
        if as_files:
            self._wanted[name] = chart, subject, key_of([content, subject, __version__])
        return content | {"file": f"{self._folder.name}/{name}" if name in self._wanted else None}

    def write(self) -> None:
        drawn: dict[str, str] = {}
        with suppress(OSError, ValidationError):
            drawn = _INDEX.validate_json(self._index.read_bytes())
        for path in self._folder.glob("*"):
            if path.suffix in _SUFFIXES and path.stem in drawn.keys() - self._wanted.keys():
                path.unlink()
        drawn = {
            name: key
            for name, (_, _, key) in self._wanted.items()
            if drawn.get(name) == key and all(path.exists() for path in self._files(name))
        }
        stale = [name for name in self._wanted if name not in drawn]
        try:
            with progress("Drawing the charts") as update:
                for done, name in enumerate(stale, 1):
                    chart, subject, key = self._wanted[name]
                    draw(chart, subject, *self._files(name))
                    drawn[name] = key
                    update(done, len(stale))
        finally:
            write_json(self._index, dict.fromkeys(self._wanted, "") | drawn)

    def _files(self, name: str) -> list[Path]:
        return [self._folder / f"{name}{suffix}" for suffix in _SUFFIXES]


def draw(chart: Chart, subject: str, data: Path, *pictures: Path) -> None:
    from memtax.reporting.plots import draw_chart

    write_csv(data, [{"dataset": subject, **row, "note": " ".join(chart.notes)} for row in _rows(chart)])
    draw_chart(chart, subject, pictures)


def _rows(chart: Chart) -> list[Row]:
    rows: list[Row] = []
    for bar in chart.bars:
        row = {"method": bar.label.removesuffix(MARK), **asdict(bar.effect)}
        for part in ("benefit", "tax", "net"):
            found = row.pop(part)
            row |= {part: found["value"], f"{part}_low": found["low"], f"{part}_high": found["high"]}
        rows.append(row)
    # A sweep's places are not its values.
    values: dict[Any, Any] = dict(chart.ticks)
    for line in chart.series:
        if line.style == GUIDE_STYLE:
            continue
        methods = line.methods or [line.label.removesuffix(MARK)] * len(line.x)
        for method, x, y, low, high, samples in zip_longest(methods, line.x, line.y, line.low, line.high, line.samples):
            row = {"method": method, chart.x_title: values.get(x, x), chart.y_title: y, "low": low, "high": high}
            rows.append(row | {"samples": samples, "remark": line.remark} if line.samples else row)
    return rows
