"""The cells of the paper's table, and how Markdown and CSV write them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from memtax.analysis.summary import Row
from memtax.metrics.columns import Column
from memtax.reporting.overview import escape_markdown
from memtax.reporting.published import csv_name, paper_columns
from memtax.reporting.standings import Score, digits_of, printed

_MARKDOWN_PLACES: dict[int | None, str] = {1: "**%s**", 2: "<ins>%s</ins>"}


@dataclass(frozen=True)
class Entry:
    """One method's part of a block."""

    scores: dict[str, Score | None]
    """By the column's name."""
    ranked: bool = True
    counts: tuple[int, int] | None = None
    """Scored and expected samples. Published figures have none."""
    notes: Sequence[str] = ()
    marks: str = ""
    """† for another footing, and ‡ for camera flags."""
    tags: Sequence[str] = ()


@dataclass(frozen=True)
class Cell:
    text: str
    place: int | None = None
    beside: str = ""
    """What follows a mean, and is neither bold nor underlined."""

    def __str__(self) -> str:
        return self.text + self.beside

    def written(self, escape: Callable[[str], str], places: Mapping[int | None, str]) -> str:
        return f"{places.get(self.place, '%s') % escape(self.text)} {escape(self.beside)}".rstrip()


@dataclass(frozen=True)
class Block:
    """The columns of one dataset or task. Methods are ranked within a block, never across blocks."""

    key: str
    title: str
    entries: dict[str, Entry]
    columns: Sequence[Column]
    intervals: bool = False

    @property
    def counted(self) -> bool:
        return any(entry.counts for entry in self.entries.values())

    @property
    def headings(self) -> list[str]:
        return [column.title + " ↓" * (column.shown_sign < 0) for column in self.columns] + ["Samples"] * self.counted

    def place(self, method: str, column: Column) -> int | None:
        """1 for the best. Scores that print alike share a place, and a method that has no rival has none."""
        scores = {
            name: column.shown_sign * round(score.value, digits_of(column))
            for name, entry in self.entries.items()
            if entry.ranked and (score := entry.scores[column.name])
        }
        if method not in scores or len(scores) < 2:
            return None
        return 1 + len({score for score in scores.values() if score > scores[method]})

    def cells(self, method: str) -> list[Cell]:
        if not (entry := self.entries.get(method)):
            return [Cell("–")] * len(self.headings)
        cells = [self._cell(method, column) for column in self.columns]
        return [*cells, Cell("{}/{}".format(*entry.counts))] if entry.counts else cells

    def _cell(self, method: str, column: Column) -> Cell:
        entry = self.entries[method]
        if not (score := entry.scores[column.name]):
            return Cell("–")
        beside = "" if score.sd is None else f" ± {printed(score.sd, column)}"
        if self.intervals and score.low is not None and score.high is not None:
            beside += f" [{printed(score.low, column)}, {printed(score.high, column)}]"
        beside += "" if score.samples is None else f" (n={score.samples})"
        return Cell(printed(score.value, column) + entry.marks, self.place(method, column), beside)


def legend(blocks: Sequence[Block]) -> str:
    """It explains the signs that the cells use, and no others."""
    words = [heading for block in blocks for heading in block.headings]
    text = " ".join(words + [str(cell) for block in blocks for name in block.entries for cell in block.cells(name)])
    sentences = {
        "": f"Higher is better{', but for ↓' * ('↓' in text)}. Best in bold, second underlined.",
        "†": "† is not ranked.",
        "‡": "‡ has camera flags, and takes no place if most of its videos are frozen.",
        "±": "± is the standard deviation over seeds.",
        " [": "Brackets hold 95% intervals over scenes.",
        "(n=": "n counts the samples that have the score.",
        "Samples": "Samples are scored/expected.",
    }
    return " ".join(sentence for sign, sentence in sentences.items() if sign in text)


def markdown(methods: Mapping[str, str], blocks: Sequence[Block], notes: Sequence[str]) -> str:
    headings = [escape_markdown(f"{block.title} {heading}") for block in blocks for heading in block.headings]
    rows = [["Method", "Memory form", *headings], ["---", "---", *["--:"] * len(headings)]]
    for method, memory in methods.items():
        cells = [Cell(method), Cell(memory), *(cell for block in blocks for cell in block.cells(method))]
        rows.append([cell.written(escape_markdown, _MARKDOWN_PLACES) for cell in cells])
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([*lines, "", *(f"- {escape_markdown(note)}" for note in notes), ""])


def csv_rows(methods: Mapping[str, str], blocks: Sequence[Block]) -> list[Row]:
    """The paper's columns come first, with their ranks, counts and notes, and all others follow."""
    rows = []
    for method, memory in methods.items():
        row: Row = {"method": method, "memory": memory}
        for part in (_paper_part, _other_part):
            for block in blocks:
                values = part(block, method, block.entries.get(method, Entry({})))
                row |= {f"{block.key}_{name}": value for name, value in values.items()}
        rows.append(row)
    return rows


def _paper_part(block: Block, method: str, entry: Entry) -> Row:
    columns = [column for column in block.columns if column in paper_columns()]
    values: Row = {csv_name(column): (score := entry.scores.get(column.name)) and score.value for column in columns}
    values |= {f"{csv_name(column)}_rank": block.place(method, column) for column in columns}
    if block.counted:
        values["scored"], values["expected"] = entry.counts or (None, None)
    return values | {"note": " ".join(entry.notes)}


def _other_part(block: Block, method: str, entry: Entry) -> Row:
    values: Row = {"flags": ", ".join(entry.tags)} if block.counted else {}
    for column in block.columns:
        name, score = csv_name(column), entry.scores.get(column.name)
        values |= {name: score and score.value, f"{name}_rank": block.place(method, column)}
        if any((other := one.scores[column.name]) and other.sd is not None for one in block.entries.values()):
            values[f"{name}_sd"] = score and score.sd
        if block.intervals:
            values |= {f"{name}_low": score and score.low, f"{name}_high": score and score.high}
        if column.partial:
            values[f"{name}_samples"] = score and entry.counts and (score.samples or entry.counts[0])
    return values
