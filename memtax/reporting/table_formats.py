"""The cells of the paper's table, and how Markdown, LaTeX and CSV write them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from memtax.analysis.summary import Row
from memtax.reporting.overview import escape_markdown

COLUMNS = {"ssim": "SSIM", "one_minus_lpips": "1−LPIPS"}
LEGEND = "Higher is better. Best in bold, second underlined; † is not ranked. Samples are scored/expected."

_DIGITS = 3
_LATEX = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    # A bracket or a star that opens a row would be read as part of the line break before it.
    | {char: f"{{{char}}}" for char in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "−": "$-$", "†": r"$^\dagger$", "–": "--", "×": r"$\times$"}
)


@dataclass(frozen=True)
class Entry:
    """One method's part of a block."""

    scores: dict[str, float | None]
    ranked: bool = True
    counts: tuple[int, int] | None = None
    """Scored and expected samples. Published figures have none."""
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Cell:
    text: str
    place: int | None = None


@dataclass(frozen=True)
class Block:
    """The columns of one dataset. Methods are ranked within a block, never across blocks."""

    key: str
    title: str
    entries: dict[str, Entry]

    @property
    def headings(self) -> list[str]:
        counted = any(entry.counts for entry in self.entries.values())
        return [*COLUMNS.values(), *["Samples"] * counted]

    def place(self, method: str, column: str) -> int | None:
        """1 for the best. Scores that print alike share a place, and a method that has no rival has none."""
        scores = {
            name: round(score, _DIGITS)
            for name, entry in self.entries.items()
            if entry.ranked and (score := entry.scores[column]) is not None
        }
        if method not in scores or len(scores) < 2:
            return None
        return 1 + len({score for score in scores.values() if score > scores[method]})

    def cells(self, method: str) -> list[Cell]:
        if not (entry := self.entries.get(method)):
            return [Cell("–")] * len(self.headings)
        mark = "" if entry.ranked else "†"
        cells = [
            Cell("–" if score is None else f"{score:.{_DIGITS}f}{mark}", self.place(method, column))
            for column, score in entry.scores.items()
        ]
        return [*cells, Cell("{}/{}".format(*entry.counts))] if entry.counts else cells


def markdown(methods: Mapping[str, str], blocks: Sequence[Block], notes: Sequence[str]) -> str:
    headings = [f"{escape_markdown(block.title)} {heading}" for block in blocks for heading in block.headings]
    rows = [["Method", "Memory form", *headings], ["---", "---", *["--:"] * len(headings)]]
    rows += _body(methods, blocks, escape_markdown, {1: "**%s**", 2: "<ins>%s</ins>"})
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([*lines, "", *(f"- {escape_markdown(note)}" for note in (LEGEND, *notes)), ""])


def latex(methods: Mapping[str, str], blocks: Sequence[Block], notes: Sequence[str]) -> str:
    titles, rules, headings = ["", ""], [], ["Method", "Memory form"]
    for block in blocks:
        titles.append(rf"\multicolumn{{{len(block.headings)}}}{{c}}{{{escape_latex(block.title)}}}")
        rules.append(rf"\cmidrule(lr){{{len(headings) + 1}-{len(headings) + len(block.headings)}}}")
        headings += map(escape_latex, block.headings)
    body = _body(methods, blocks, escape_latex, {1: r"\textbf{%s}", 2: r"\underline{%s}"})
    lines = [
        *(r"% Needs \usepackage{booktabs}.", r"\begin{table}", r"\centering\small"),
        rf"\begin{{tabular}}{{ll{'r' * (len(headings) - 2)}}}",
        *(r"\toprule", _latex_row(titles), "".join(rules), _latex_row(headings), r"\midrule"),
        *map(_latex_row, body),
        *(r"\bottomrule", r"\end{tabular}"),
        rf"\caption{{{escape_latex(' '.join([LEGEND, *notes]))}}}",
        r"\end{table}",
    ]
    return "\n".join([*lines, ""])


def csv_rows(methods: Mapping[str, str], blocks: Sequence[Block]) -> list[Row]:
    rows = []
    for method, memory in methods.items():
        row: Row = {"method": method, "memory": memory}
        for block in blocks:
            entry = block.entries.get(method, Entry({}))
            values: Row = {column: entry.scores.get(column) for column in COLUMNS}
            values |= {f"{column}_rank": block.place(method, column) for column in COLUMNS}
            if "Samples" in block.headings:
                values["scored"], values["expected"] = entry.counts or (None, None)
            values["note"] = " ".join(entry.notes)
            row |= {f"{block.key}_{name}": value for name, value in values.items()}
        rows.append(row)
    return rows


def escape_latex(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX)


def _body(
    methods: Mapping[str, str], blocks: Sequence[Block], escape: Callable[[str], str], styles: Mapping[int | None, str]
) -> list[list[str]]:
    return [
        [
            escape(method),
            escape(memory),
            *(styles.get(cell.place, "%s") % escape(cell.text) for block in blocks for cell in block.cells(method)),
        ]
        for method, memory in methods.items()
    ]


def _latex_row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"
