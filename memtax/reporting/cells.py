"""How a leaderboard's numbers are printed, in every kind of table."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from memtax.analysis.leaderboard import SUITE_HAS_NO_INTERVAL, Leaderboard, Score, digits_of
from memtax.analysis.note import MARK, Note
from memtax.analysis.statistics import MIN_SCENES, SAME_IN_EVERY_SCENE
from memtax.core.errors import listed
from memtax.metrics.columns import Column

NO_VALUE = "–"
WITH_LOADING = "*"
LOWER_IS_BETTER = "↓"
_MARKDOWN_PLACES: dict[int | None, str] = {1: "**%s**", 2: "<ins>%s</ins>"}


@dataclass(frozen=True)
class Cell:
    text: str
    place: int | None = None
    """1 is bold, and 2 underlined."""
    spread: str = ""
    """Over seeds. Neither this nor what follows is bold or underlined."""
    interval: str = ""
    count: str = ""

    @property
    def beside(self) -> str:
        return "".join(f" {part}" for part in (self.spread, self.interval, self.count) if part)

    def __str__(self) -> str:
        return self.text + self.beside

    def markdown(self) -> str:
        text = _MARKDOWN_PLACES.get(self.place, "%s") % escape_markdown(self.text)
        return f"{text} {escape_markdown(self.beside)}".rstrip()


def printed(value: float, digits: int) -> str:
    return f"{value:z.{digits}f}".replace("-", "−")


def score_cell(score: Score | None, digits: int, place: int | None = None) -> Cell:
    if not score:
        return Cell(NO_VALUE)
    interval = ""
    if score.low is not None and score.high is not None:
        interval = f"[{printed(score.low, digits)}, {printed(score.high, digits)}]"
    return Cell(
        text=printed(score.value, digits) + (WITH_LOADING if score.with_loading else ""),
        place=place,
        spread="" if score.sd is None else f"± {printed(score.sd, digits)}",
        interval=interval,
        count="" if score.samples is None else f"(n={score.samples})",
    )


def heading(column: Column) -> str:
    return f"{column.title} {LOWER_IS_BETTER}" if column.shown_sign < 0 else column.title


def headings(board: Leaderboard) -> list[str]:
    return [*map(heading, board.columns), "Samples"]


def cells(board: Leaderboard, method: str) -> list[Cell]:
    if not (row := board.row(method)):
        return [Cell(NO_VALUE)] * len(headings(board))
    scores = []
    for column in board.columns:
        score = row.scores.get(column.name)
        place = _place_to_show(board, column, score) if score else None
        scores.append(score_cell(score, digits_of(column), place))
    return [*scores, Cell("{}/{}".format(*row.counts))]


def _place_to_show(board: Leaderboard, column: Column, score: Score) -> int | None:
    """Only a place that is ahead of another. A cost depends on the machine and on what else ran there."""
    last = max((row.scores[column.name].rank or 1 for row in board.ranking(column)), default=1)
    if column.kind == "cost" or score.rank == last:
        return None
    return score.rank


def label_of(method: str, boards: Sequence[Leaderboard]) -> str:
    """A method's name, with the mark if any of these leaderboards gives it one."""
    labels = [row.label for board in boards if (row := board.row(method))]
    return max(labels, key=len, default=method)


def legend(boards: Sequence[Leaderboard]) -> str:
    """It explains the signs that the cells use, and no others."""
    shown = [cell for board in boards for row in board.every_row for cell in cells(board, row.name)]
    scores = [score for board in boards for row in board.rows for score in row.scores.values()]
    why_no_interval = {score.no_interval for score in scores} - {None, SUITE_HAS_NO_INTERVAL}
    places, has_intervals = {cell.place for cell in shown}, any(cell.interval for cell in shown)
    columns = [column for board in boards for column in board.columns]
    lower_is_better = any(column.shown_sign < 0 for column in columns)
    kinds, phases = {column.kind for column in columns}, {column.name.partition("_")[0] for column in columns}
    sentences = {
        "Revisit gain is the share of a view that came back after it left the picture.": "gain" in kinds,
        "Aligned scores forgive a small miss in aim.": "aligned" in kinds,
        "“reappear” counts the frames after the subject's return.": "phase" in kinds and "reappear" in phases,
        "“back” counts the frames of the way back.": "phase" in kinds and "back" in phases,
        "Higher is better.": not lower_is_better,
        f"{LOWER_IS_BETTER} marks columns where lower is better.": lower_is_better,
        "The best is bold, and the second underlined." if 2 in places else "The best is bold.": 1 in places,
        "± is the standard deviation over seeds.": any(cell.spread for cell in shown),
        "Brackets hold 95% intervals over scenes.": has_intervals,
        f"An interval needs {MIN_SCENES} scenes.": bool(why_no_interval - {SAME_IN_EVERY_SCENE}),
        "A score that is the same in every scene has no interval.": SAME_IN_EVERY_SCENE in why_no_interval,
        "Samples are scored/expected.": any(row.counts[0] < row.counts[1] for board in boards for row in board.rows),
        "n counts the samples that have the score.": any(cell.count for cell in shown),
        f"{WITH_LOADING} includes loading the model.": any(score.with_loading for score in scores),
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def facts(boards: Mapping[str, Leaderboard], *, marked: bool = True) -> list[str]:
    """What changes how to read these leaderboards, which are given by name: a line for each fact, and no advice."""
    essential = {
        name: [replace(note, detail="") for note in board.notes if note.essential] for name, board in boards.items()
    }
    return [f"{MARK} {note}" if marked and note.methods else str(note) for note in _joined(essential, boards)]


def full_notes(boards: Mapping[str, Leaderboard]) -> list[str]:
    return list(map(str, _joined({name: board.notes for name, board in boards.items()}, boards)))


def _joined(notes: Mapping[str, Sequence[Note]], boards: Mapping[str, Leaderboard]) -> Iterator[Note]:
    """Each note once. It names its leaderboards, unless it holds on all that have its methods."""
    places = defaultdict[Note, dict[str, None]](dict)
    for name, own in notes.items():
        for note in own:
            places[note][name] = None
    for note, names in places.items():
        concerned = [board for board in boards.values() if all(map(board.row, note.methods))]
        if len(names) >= len(concerned):
            yield note
        else:
            yield replace(note, fact=f"{note.fact.removesuffix('.')}, on {listed(names)}.")


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#!])", r"\\\1", " ".join(text.split()))


def markdown_lines(rows: Sequence[Sequence[str]], numbers: range, notes: Sequence[str]) -> str:
    """`rows` are escaped already, and start with the header. The columns in `numbers` are aligned to the right."""
    rules = ["--:" if index in numbers else "---" for index in range(len(rows[0]))]
    lines = [f"| {' | '.join(row)} |" for row in (rows[0], rules, *rows[1:])]
    return "\n".join([*lines, "", *(f"- {escape_markdown(note)}" for note in notes)])
