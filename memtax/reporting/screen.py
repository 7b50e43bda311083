"""The one screen that ends a run: the methods in order of place, who remembers best, and what changes the reading."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Mapping, Sequence

from memtax.analysis.leaderboard import (
    DEMO_NOTE,
    Leaderboard,
    MethodRow,
    by_dataset,
    columns_among,
    digits_of,
    leaderboard,
)
from memtax.analysis.means import mean_left, mean_of
from memtax.analysis.note import MARK
from memtax.analysis.rewinding import gains_on_spin
from memtax.core.errors import listed
from memtax.metrics.columns import GAIN, GAIN_COLUMN, Column
from memtax.metrics.memory import GAIN_WITHOUT_MEMORY
from memtax.reporting.cells import LOWER_IS_BETTER, facts
from memtax.reporting.terminal import aligned_table, plain_score, short_title, suite_name
from memtax.reporting.verdict import closeness_column, memory_verdict
from memtax.store.layout import MethodResults

WIDTH = 120
_MOST_FACTS = 6
_SEED = 0
"""The bootstrap's, as on the page."""
_LEFT = "left"
_MEANINGS = {
    GAIN: "revisit_gain measures memory: of the view that left the picture, the share that came back, from 0 to 1.",
    _LEFT: "left is the share of the first view that left the picture.",
    f"rot_err{LOWER_IS_BETTER}": "rot_err is how many degrees the camera is off its path.",
}


def screen(
    methods: Sequence[MethodResults], also_known: Sequence[MethodResults] = (), *, names_a_winner: bool = True
) -> str:
    """`also_known` are results of other suites. They get no row, but those of `spin` bear on the verdict.

    Without `names_a_winner` there is no verdict and no place, as for a run that may not know all of the rivals.
    """
    boards = _boards(methods)
    table, headings = _table(boards, with_places=names_a_winner)
    legend = [meaning for name, meaning in _MEANINGS.items() if name in headings]
    if any(heading.endswith(LOWER_IS_BETTER) for heading in headings):
        legend.append(f"{LOWER_IS_BETTER} marks columns where lower is better.")
    if any(stored.seeds for stored in methods):
        legend.append("± is the standard deviation over seeds.")
    notes = facts({suite_name(board): board for board in boards})
    verdict = _answer(boards, gains_on_spin([*methods, *also_known])) if names_a_winner else []
    notes = [note for note in notes if note.removeprefix(f"{MARK} ") not in verdict]
    if len(notes) > _MOST_FACTS:
        notes[_MOST_FACTS - 1 :] = [f"`memtax summarize` has {len(notes) - _MOST_FACTS + 1} more notes."]
    if any(board.dataset.demo for board in boards):
        notes.append(DEMO_NOTE)
    paragraphs = [[table, *wrapped([*legend[:1], " ".join(legend[1:])])], wrapped(verdict), wrapped(notes)]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def answer(methods: Sequence[MethodResults], also_known: Sequence[MethodResults] = ()) -> list[str]:
    """The screen's sentences on who remembers best."""
    return _answer(_boards(methods), gains_on_spin([*methods, *also_known]))


def wrapped(sentences: Iterable[str]) -> list[str]:
    """No name or path is split, unless it has a space."""
    wrapper = textwrap.TextWrapper(WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
    return [line for sentence in sentences for line in wrapper.wrap(sentence)]


def _boards(methods: Sequence[MethodResults]) -> list[Leaderboard]:
    boards = []
    for members in by_dataset(methods).values():
        columns = [column for column in columns_among(members).values() if column.headline and column.kind != "phase"]
        boards.append(leaderboard(members, columns).without_still())
    return boards


def _answer(boards: Sequence[Leaderboard], spin_gains: Mapping[str, float]) -> list[str]:
    """In full for the suite that the page opens on. Another suite gets a line of its own only if it disagrees."""
    leads = {suite_name(board): memory_verdict(board, _SEED, spin_gains) for board in boards}
    measured = [suite_name(board) for board in boards if any(column.name == GAIN for column in board.columns)]
    first, *others = measured or list(leads)
    lead = leads[first]
    sentences = [f"{first}: {lead.headline}" if len(leads) > 1 else lead.headline, *lead.details]
    contested = [suite_name(board) for board in boards if len(board.ranking(GAIN_COLUMN)) > 1]
    agreeing = [name for name in others if name in contested and lead.leaders and leads[name].leaders == lead.leaders]
    if agreeing:
        is_first = "is" if len(lead.leaders) == 1 else "are"
        sentences.append(f"{listed(lead.leaders)} {is_first} also first on {listed(agreeing)}.")
    sentences += [f"{name}: {other.headline}" for name, other in leads.items() if name not in (first, *agreeing)]
    caveats = [leads[name].caveat for name in (first, *others)]
    return sentences + [caveat for caveat in caveats if caveat][:1]


def _table(boards: Sequence[Leaderboard], *, with_places: bool) -> tuple[str, list[str]]:
    """The table and its headings. Its last columns give way where it would be too wide."""
    columns = {column.name: column for board in boards for column in board.columns}
    in_order = sorted(columns.values(), key=_importance)
    # Without a path that they were all told to follow, the methods may have looked away by different amounts.
    has_own_paths = any(task.returns for board in boards for task in board.rows[0].stored.manifest.tasks.values())
    has_left = has_own_paths and GAIN in columns
    headings = ["suite", "place", "method", "scored", *map(_heading, in_order)]
    if has_left:
        headings.insert(5, _LEFT)
    lines = [headings]
    for board in boards:
        rows = _in_order_of_place(board) if with_places else [("-", row) for row in board.rows]
        for place, row in rows:
            line = [suite_name(board), place, row.label, "{}/{}".format(*row.counts)]
            line += [plain_score(row.scores.get(column.name), digits_of(column)) for column in in_order]
            if has_left:
                left = mean_left(row.results)
                line.insert(5, "-" if left is None else f"{left:.0%}")
            lines.append(line)
    widths = [max(map(len, column)) + 2 for column in zip(*lines, strict=True)]
    while len(widths) > 5 and sum(widths) - 2 > WIDTH:
        widths.pop()
    lines = [line[: len(widths)] for line in lines]
    return aligned_table(lines, [1, *range(3, len(widths))], WIDTH), lines[0]


def _heading(column: Column) -> str:
    return short_title(column) + (LOWER_IS_BETTER if column.shown_sign < 0 else "")


def _importance(column: Column) -> tuple[bool, bool, bool]:
    return column.name != GAIN, column.kind == "camera", column.kind == "aligned"


def _in_order_of_place(board: Leaderboard) -> list[tuple[str, MethodRow]]:
    """Each row with its place by memory. Where memory was not measured, nobody has a place."""
    gain = next((column for column in board.columns if column.name == GAIN), None)
    ranked = board.ranking(gain) if gain else []
    # Within a place, the more faithful memory comes first, unless that would shuffle a sweep.
    aligned = None if board.has_sweep else closeness_column(board)

    def order(row: MethodRow) -> tuple[int, float]:
        score = row.scores[GAIN]
        if not aligned or score.value <= GAIN_WITHOUT_MEMORY:
            return score.rank or 1, 0
        return score.rank or 1, -aligned.sign * (mean_of(row.results, aligned) or 0)

    names = {row.name for row in ranked}
    placed = sorted((row for row in board.rows if row.name in names), key=order)
    rest = sorted((row for row in board.rows if row.name not in names), key=lambda row: bool(row.unranked))
    return [(str(row.scores[GAIN].rank or 1), row) for row in placed] + [("-", row) for row in rest]
