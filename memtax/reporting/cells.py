"""How a leaderboard's numbers are printed, in every kind of table."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from memtax.analysis.leaderboard import Leaderboard, MethodRow, Score, digits_of
from memtax.analysis.notes import LOSSY, UNKNOWN_CAMERA
from memtax.metrics.columns import Column

NO_VALUE = "–"
WITH_LOADING = "*"
UNRANKED = "†"
_LEGEND = {
    UNRANKED: f"{UNRANKED} is not ranked.",
    "‡": "‡ has camera flags.",
    "?": "? has a camera that could mostly not be measured.",
    "§": "§ was scored from videos that were stored lossily.",
    WITH_LOADING: f"{WITH_LOADING} includes loading the model.",
    "±": "± is the standard deviation over seeds.",
    "[": "Brackets hold 95% intervals over scenes.",
    "(n=": "n counts the samples that have the score.",
    "/": "Samples are scored/expected.",
}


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


def printed(value: float, digits: int) -> str:
    return f"{value:z.{digits}f}".replace("-", "−")


def score_cell(score: Score | None, digits: int, marks: str = "") -> Cell:
    if not score:
        return Cell(NO_VALUE)
    beside = "" if score.sd is None else f" ± {printed(score.sd, digits)}"
    if score.low is not None and score.high is not None:
        beside += f" [{printed(score.low, digits)}, {printed(score.high, digits)}]"
    if score.samples is not None:
        beside += f" (n={score.samples})"
    if score.unranked and UNRANKED not in marks:
        marks += UNRANKED
    if score.with_loading:
        marks += WITH_LOADING
    return Cell(printed(score.value, digits) + marks, score.rank, beside)


def headings(board: Leaderboard) -> list[str]:
    return [*(_heading(column) for column in board.columns), "Samples"]


def cells(board: Leaderboard, method: str) -> list[Cell]:
    if not (row := board.row(method)):
        return [Cell(NO_VALUE)] * len(headings(board))
    scores = [score_cell(row.scores.get(column.name), digits_of(column), _marks(row)) for column in board.columns]
    return [*scores, Cell("{}/{}".format(*row.counts))]


def legend(boards: Sequence[Leaderboard]) -> str:
    """It explains the signs that the cells use, and no others."""
    text = " ".join(str(cell) for board in boards for row in board.every_row for cell in cells(board, row.name))
    lower = any(column.shown_sign < 0 for board in boards for column in board.columns)
    opening = f"Higher is better{', but for ↓' if lower else ''}. Best in bold, second underlined."
    return " ".join([opening, *(sentence for sign, sentence in _LEGEND.items() if sign in text)])


def joined_notes(notes: Mapping[str, Sequence[str]]) -> list[str]:
    """The notes of several leaderboards, by their names. One that is not true of them all follows that name."""
    everywhere = {note for own in notes.values() for note in own}.intersection(*notes.values())
    found = (note if note in everywhere else f"{name}: {note}" for name, own in notes.items() for note in own)
    return list(dict.fromkeys(found))


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#!])", r"\\\1", " ".join(text.split()))


def markdown_lines(rows: Sequence[Sequence[str]], numbers: range, notes: Sequence[str]) -> str:
    """`rows` are escaped already, and start with the header. The columns in `numbers` are aligned to the right."""
    rules = ["--:" if index in numbers else "---" for index in range(len(rows[0]))]
    lines = [f"| {' | '.join(row)} |" for row in (rows[0], rules, *rows[1:])]
    return "\n".join([*lines, "", *(f"- {escape_markdown(note)}" for note in notes)])


def _heading(column: Column) -> str:
    return f"{column.title} ↓" if column.shown_sign < 0 else column.title


def _marks(row: MethodRow) -> str:
    holds = {
        UNRANKED: row.unranked,
        "‡": row.flags,
        "?": UNKNOWN_CAMERA in row.tags,
        "§": LOSSY in row.tags,
    }
    return "".join(mark for mark, true in holds.items() if true)
