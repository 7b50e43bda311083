"""The paper's table in LaTeX.

Suites stand side by side if they fit the line, and otherwise one below another in the same table. Columns that still
do not fit go on in a second table, and rows that do not fit the page in a second float.
"""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from memtax.analysis.leaderboard import Leaderboard
from memtax.core.errors import quantity
from memtax.reporting.cells import NO_VALUE, Cell, cells, headings, label_of
from memtax.reporting.latex_text import escape_latex

_PLACES: dict[int | None, str] = {1: r"\textbf{%s}", 2: r"\underline{%s}"}
_SAMPLES = "Samples"
# In letters. About so many fill a line of the article class, which is narrower than any conference's.
_LINE, _LONGEST_NAME, _LONGEST_HEADING = 76, 24, 11
_SMALL_LETTER = 0.72
"""The width of a letter of an interval, which is set smaller and has narrow signs."""
_WIDEST = 1.35 * _LINE
"""A table is shrunk to fit the line up to this width. Any wider, and it would be hard to read."""
_PAGE = 50
"""In lines."""
_FIT_WIDTH = r"\ifdim\wd0>\linewidth\ifdefined\resizebox\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi"
_FIT_HEIGHT = r"\ifdim\ht2>.92\textheight\ifdefined\resizebox\sbox2{\resizebox{!}{.92\textheight}{\usebox2}}\fi\fi"


@dataclass(frozen=True)
class _Row:
    names: list[str]
    """The method, and its form of memory if any method has one."""
    cells: Mapping[tuple[str, str], Cell]
    """By the key of their column. It may lack some."""


@dataclass(frozen=True)
class _Group:
    title: str
    rows: list[_Row]


@dataclass(frozen=True)
class _Grid:
    """One tabular."""

    name_headings: list[str]
    columns: list[tuple[str, str]]
    """The title over several columns, which may be empty, and the column's own heading."""
    groups: list[_Group]

    @property
    def rows(self) -> list[_Row]:
        return [row for group in self.groups for row in group.rows]

    def only(self, columns: Sequence[tuple[str, str]]) -> _Grid:
        groups = [group for group in self.groups if any(key in row.cells for row in group.rows for key in columns)]
        return replace(self, columns=list(columns), groups=groups)

    def width(self) -> float:
        names = zip(self.name_headings, *(row.names for row in self.rows), strict=True)
        width = sum(min(max(map(len, column)), _LONGEST_NAME) + 1 for column in names)
        by_title = dict.fromkeys((title for title, _ in self.columns), 0.0)
        for key in self.columns:
            title, heading = key
            own = [_cell_width(row.cells[key]) for row in self.rows if key in row.cells]
            by_title[title] += 1 + max([*own, *map(len, _heading_lines(heading))])
        return width + sum(max(len(title) + 1, columns) for title, columns in by_title.items())

    def height(self) -> int:
        """Long names wrap, and the headings and rules take about five lines more."""
        lines = 5 + 2 * sum(bool(group.title) for group in self.groups)
        for row in self.rows:
            has_intervals = any(row.cells[key].interval for key in self.columns if key in row.cells)
            lines += 1 + max(has_intervals, (max(map(len, row.names)) - 1) // _LONGEST_NAME)
        return lines


def latex(
    methods: Mapping[str, str], boards: Sequence[Leaderboard], caption: str, label: str, notes: Sequence[str]
) -> str:
    """`methods` has each row's form of memory."""
    grid = _side_by_side(methods, boards)
    if grid.width() > _LINE:
        grid = _one_below_another(methods, boards)
    parts = [(_tabular(piece), piece.height()) for panel in _panels(grid) for piece in _page_sized(panel)]
    texts = [note.replace("`", "") for note in notes]
    note_lines = [r"\raggedright\scriptsize", *(rf"{escape_latex(text)}\par" for text in texts)]
    parts.append((note_lines, sum(len(text) // int(_LINE / _SMALL_LETTER) + 1 for text in texts)))
    lines = [r"% Needs \usepackage{booktabs,graphicx}. Without graphicx it compiles, but cannot shrink to fit."]
    first_page, *later_pages = _pages(parts)
    lines += _float(rf"\caption{{{escape_latex(caption)}}}\label{{{label}}}", first_page)
    for page in later_pages:
        lines += _float(rf"Table~\ref{{{label}}}, continued.\par", page)
    return "\n".join([*lines, ""])


def _pages(parts: Sequence[tuple[list[str], int]]) -> list[list[str]]:
    """Each part is some lines of LaTeX, with the height that they take in print."""
    pages: list[list[str]] = []
    room = 0
    for lines, height in parts:
        if not pages or height > room:
            pages.append([])
            room = _PAGE
        pages[-1] += lines
        room -= height
    return pages


def _float(heading: str, page: Sequence[str]) -> list[str]:
    lines = [r"\begin{table}\centering", heading, r"\smallskip"]
    lines += [r"\sbox2{\begin{minipage}[b]{\linewidth}\centering\footnotesize\setlength{\tabcolsep}{3pt}", *page]
    return [*lines, r"\end{minipage}}%", _FIT_HEIGHT, r"\usebox2", r"\end{table}"]


def _side_by_side(methods: Mapping[str, str], boards: Sequence[Leaderboard]) -> _Grid:
    rows = []
    for method in methods:
        own = {
            (board.title, heading): cell
            for board in boards
            if board.row(method)
            for heading, cell in zip(headings(board), cells(board, method), strict=True)
        }
        if own:
            rows.append(_Row(_names(methods, method, boards), own))
    columns = [(board.title, heading) for board in boards for heading in headings(board)]
    return _Grid(_name_headings(methods), columns, [_Group("", rows)])


def _one_below_another(methods: Mapping[str, str], boards: Sequence[Leaderboard]) -> _Grid:
    """Where every method has all of a suite's samples, their number moves to the suite's title."""
    groups = []
    for board in boards:
        by_method = {
            method: dict(zip(headings(board), cells(board, method), strict=True))
            for method in methods
            if board.row(method)
        }
        title = board.title
        (scored, expected), *other_counts = {row.counts for row in board.every_row}
        if scored == expected and not other_counts:
            title += f": {quantity(scored, 'sample')}"
            for own in by_method.values():
                del own[_SAMPLES]
        rows = [
            _Row(_names(methods, method, [board]), {("", heading): cell for heading, cell in own.items()})
            for method, own in by_method.items()
        ]
        groups.append(_Group(title, rows))
    columns = dict.fromkeys(key for group in groups for row in group.rows for key in row.cells)
    return _Grid(_name_headings(methods), sorted(columns, key=lambda key: key[1] == _SAMPLES), groups)


def _name_headings(methods: Mapping[str, str]) -> list[str]:
    return ["Method", "Memory form"] if any(methods.values()) else ["Method"]


def _names(methods: Mapping[str, str], method: str, boards: Sequence[Leaderboard]) -> list[str]:
    label = label_of(method, boards)
    return [label, methods[method]] if any(methods.values()) else [label]


def _panels(grid: _Grid) -> Iterator[_Grid]:
    """The whole grid, or else as many of its columns at a time as fit the line."""
    if grid.width() <= _WIDEST:
        yield grid
        return
    columns: list[tuple[str, str]] = []
    for key in grid.columns:
        # The count of samples stays with the last score.
        if columns and key[1] != _SAMPLES and grid.only([*columns, key]).width() > _LINE:
            yield grid.only(columns)
            columns = []
        columns.append(key)
    yield grid.only(columns)


def _page_sized(grid: _Grid) -> Iterator[_Grid]:
    """As many of its suites at a time as fit a page."""
    groups: list[_Group] = []
    for group in grid.groups:
        if groups and replace(grid, groups=[*groups, group]).height() > _PAGE:
            yield replace(grid, groups=groups)
            groups = []
        groups.append(group)
    yield replace(grid, groups=groups)


def _cell_width(cell: Cell) -> float:
    return max(len(cell.text) + _SMALL_LETTER * len(cell.spread + cell.count), _SMALL_LETTER * len(cell.interval))


def _heading_lines(heading: str) -> list[str]:
    return textwrap.wrap(heading, _LONGEST_HEADING, break_long_words=False)


def _tabular(grid: _Grid) -> list[str]:
    wraps = [max(map(len, column)) > _LONGEST_NAME for column in zip(*(row.names for row in grid.rows), strict=True)]
    kinds = "".join("p{12em}" if wrap else "l" for wrap in wraps) + "c" * len(grid.columns)
    stacked = [r"\\".join(map(escape_latex, _heading_lines(heading))) for _, heading in grid.columns]
    lines = [rf"\sbox0{{\begin{{tabular}}{{{kinds}}}", r"\toprule", *_titles(grid)]
    lines.append(_line([*grid.name_headings, *(rf"\shortstack{{{heading}}}" for heading in stacked)]))
    for group in grid.groups:
        lines.append(r"\midrule")
        if group.title:
            title = rf"\emph{{{escape_latex(group.title)}}}"
            lines.append(_line([rf"\multicolumn{{{len(wraps) + len(grid.columns)}}}{{l}}{{{title}}}"]))
        lines += [_row_line(row, grid.columns, wraps) for row in group.rows]
    return [*lines, r"\bottomrule", r"\end{tabular}}%", _FIT_WIDTH, r"\usebox0\par\medskip"]


def _titles(grid: _Grid) -> list[str]:
    """The line of titles over the columns, and their rules."""
    titles = [title for title, _ in grid.columns]
    if not any(titles):
        return []
    spans, rules = [""] * len(grid.name_headings), ""
    for title in dict.fromkeys(titles):
        first, count = len(grid.name_headings) + titles.index(title) + 1, titles.count(title)
        spans.append(rf"\multicolumn{{{count}}}{{c}}{{{escape_latex(title)}}}")
        rules += rf"\cmidrule(lr){{{first}-{first + count - 1}}}"
    return [_line(spans), rules]


def _row_line(row: _Row, columns: Sequence[tuple[str, str]], wraps: Sequence[bool]) -> str:
    names = [
        (r"\raggedright " if wrap else "") + escape_latex(name) for name, wrap in zip(row.names, wraps, strict=True)
    ]
    return _line([*names, *(_entry(row.cells.get(key, Cell(NO_VALUE))) for key in columns)])


def _entry(cell: Cell) -> str:
    """An interval stands under its mean."""
    mean = _PLACES.get(cell.place, "%s") % escape_latex(cell.text)
    if beside := f"{cell.spread} {cell.count}".strip():
        mean += rf"\,{_small(beside)}"
    if not cell.interval:
        return mean
    return rf"\begin{{tabular}}[t]{{@{{}}c@{{}}}}{mean}\\[-2pt]{_small(cell.interval)}\\[2pt]\end{{tabular}}"


def _small(text: str) -> str:
    return rf"{{\scriptsize {escape_latex(text)}}}"


def _line(entries: Sequence[str]) -> str:
    return " & ".join(entries) + r" \\"
