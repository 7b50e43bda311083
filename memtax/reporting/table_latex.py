"""The paper's table in LaTeX. What would pass the margin goes on in another panel, or on another page."""

from __future__ import annotations

import re
import textwrap
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from memtax.analysis.leaderboard import Leaderboard
from memtax.reporting.cells import Cell, cells, headings

Names = list[list[str]]
"""The columns of text, each under its heading."""
TitledColumn = tuple[str, list[Cell]]
"""Its leaderboard's title, and its heading and cells."""

_SIGNS = (
    {char: f"\\{char}" for char in "&%$#_{}"}
    # A bracket or a star that opens a row would be read as part of the line break before it.
    | {char: f"{{{char}}}" for char in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "–": "--", "—": "---", "…": r"\dots{}", "\n": r"\allowbreak{}"}
    | {"†": r"$^\dagger$", "‡": r"$^\ddagger$", "§": r"$^\S$", "°": r"$^\circ$", "²": "$^2$", "³": "$^3$"}
    | {"−": "$-$", "×": r"$\times$", "±": r"$\pm$", "·": r"$\cdot$", "∞": r"$\infty$", "µ": r"$\mu$"}
    | {"≥": r"$\geq$", "≤": r"$\leq$", "≠": r"$\neq$", "≈": r"$\approx$", "∆": r"$\Delta$", "ϵ": r"$\epsilon$"}
    | {"↓": r"$\downarrow$", "↑": r"$\uparrow$", "→": r"$\to$", "←": r"$\gets$"}
)
# Greek letters that look like Latin ones have no command.
_SIGNS |= dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True))
_GREEK = re.compile(r"GREEK (SMALL|CAPITAL) LETTER (?:FINAL )?([A-Z]+)")
_READ_AS_THEY_ARE = "ßæÆœŒøØłŁ‘’“”"
_ACCENTS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_COMMANDS = dict(zip(_ACCENTS, "`'^~=u.\"rHvc", strict=True))
_PLACES: dict[int | None, str] = {1: r"\textbf{%s}", 2: r"\underline{%s}"}
_LONG_WORD = re.compile(r"\S{17,}")
_BREAK = re.compile(r"(.{0,15}?[_/-]|.{16})(?=.)")
# In letters. About so many fill a line of the article class, which is narrower than any conference's.
_LINE, _LONGEST_NAME, _LONGEST_HEADING = 76, 24, 11
_PAGE = 50
"""In lines."""
_FIT_WIDTH = r"\ifdim\wd0>\linewidth\ifdefined\resizebox\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi"
_FIT_HEIGHT = r"\ifdim\ht2>.92\textheight\ifdefined\resizebox\sbox2{\resizebox{!}{.92\textheight}{\usebox2}}\fi\fi"


def latex(
    methods: Mapping[str, str], boards: Sequence[Leaderboard], caption: str, label: str, notes: Sequence[str]
) -> str:
    """`methods` has each row's form of memory."""
    parts = [(_tabular(*panel), _height(panel[0])) for panel in _panels(methods, boards)]
    text = " ".join(notes).replace("`", "")
    parts.append(([rf"\raggedright\scriptsize {escape_latex(text)}\par"], len(text) // _LINE + 1))
    pages: list[list[str]] = []
    room = 0
    for lines, height in parts:
        if not pages or height > room:
            pages.append([])
            room = _PAGE
        pages[-1] += lines
        room -= height
    lines = [r"% Needs \usepackage{booktabs,graphicx}. Without graphicx it compiles, but cannot shrink to fit."]
    for number, page in enumerate(pages):
        first, later = (
            rf"\caption{{{escape_latex(caption)}}}\label{{{label}}}",
            rf"Table~\ref{{{label}}}, continued.\par",
        )
        lines += [r"\begin{table}\centering", later if number else first, r"\smallskip"]
        lines += [r"\sbox2{\begin{minipage}[b]{\linewidth}\centering\footnotesize\setlength{\tabcolsep}{3pt}", *page]
        lines += [r"\end{minipage}}%", _FIT_HEIGHT, r"\usebox2", r"\end{table}"]
    return "\n".join([*lines, ""])


def escape_latex(text: str) -> str:
    """A long word, such as a sample's id, may be broken."""
    words = unicodedata.normalize("NFC", " ".join(text.split()))
    return "".join(map(_character, _LONG_WORD.sub(lambda word: _BREAK.sub(r"\1\n", word[0]), words)))


def _character(char: str) -> str:
    if char in _SIGNS or char.isascii() or char in _READ_AS_THEY_ARE:
        return _SIGNS.get(char, char)
    if "Α" <= char <= "ω" and (greek := _GREEK.fullmatch(unicodedata.name(char, ""))):
        name = greek[2].replace("LAMDA", "LAMBDA")
        return f"$\\{name.lower() if greek[1] == 'SMALL' else name.title()}$"
    parts = unicodedata.normalize("NFD", char)
    if parts[0].isalpha() and parts[0].isascii() and parts[1:] in _COMMANDS:
        return f"\\{_COMMANDS[parts[1:]]}{{{parts[0]}}}"
    # XeLaTeX and LuaLaTeX set any character. It would stop pdfLaTeX, which gets its number.
    return rf"\ifdefined\Umathchar{{}}{char}\else{{}}(U+{ord(char):04X})\fi\allowbreak{{}}"


def _panels(methods: Mapping[str, str], boards: Sequence[Leaderboard]) -> Iterator[tuple[Names, list[TitledColumn]]]:
    """Leaderboards with the same rows share a panel. One is split only where it would not fit a panel of its own."""
    explained: set[str] = set()
    for rows, alike in groupby(boards, key=lambda board: [method for method in methods if board.row(method)]):
        names = [["Method", *rows]]
        if any(methods[method] for method in set(rows) - explained):
            names.append(["Memory form", *(methods[method] for method in rows)])
            explained.update(rows)
        panel: list[TitledColumn] = []
        for board in alike:
            table = [list(map(Cell, headings(board))), *(cells(board, method) for method in rows)]
            columns = [(board.title, list(column)) for column in zip(*table, strict=True)]
            # The count of samples stays with the last score.
            for index, piece in enumerate([*([column] for column in columns[:-2]), columns[-2:]]):
                if panel and _width(names, panel + (piece if index else columns)) > _LINE:
                    yield names, panel
                    names, panel = names[:1], []
                panel += piece
        yield names, panel


def _width(names: Names, panel: Sequence[TitledColumn]) -> int:
    width = sum(min(max(map(len, column)), _LONGEST_NAME) + 1 for column in names)
    for title, members in groupby(panel, key=lambda column: column[0]):
        texts = [[*_heading_lines(heading), *map(str, rest)] for _, (heading, *rest) in members]
        width += max(len(title) + 1, sum(max(map(len, column)) + 1 for column in texts))
    return width


def _height(names: Names) -> int:
    """Long names wrap, and the titles and rules take about five lines more."""
    return 5 + sum(1 + (max(map(len, row)) - 1) // _LONGEST_NAME for row in zip(*names, strict=True))


def _heading_lines(heading: Cell) -> list[str]:
    return textwrap.wrap(heading.text, _LONGEST_HEADING, break_long_words=False)


def _tabular(names: Names, panel: Sequence[TitledColumn]) -> list[str]:
    kinds, columns = "", []
    for column in names:
        wraps = max(map(len, column)) > _LONGEST_NAME
        kinds += "p{12em}" if wraps else "l"
        columns.append([rf"\raggedright {escape_latex(text)}" if wraps else escape_latex(text) for text in column])
    titles, rules = [""] * len(names), ""
    for title, members in groupby(panel, key=lambda column: column[0]):
        first = len(columns) + 1
        for _, (heading, *rest) in members:
            stacked = r"\\".join(map(escape_latex, _heading_lines(heading)))
            columns.append([rf"\shortstack[r]{{{stacked}}}", *(cell.written(escape_latex, _PLACES) for cell in rest)])
        titles.append(rf"\multicolumn{{{len(columns) + 1 - first}}}{{c}}{{{escape_latex(title)}}}")
        rules += rf"\cmidrule(lr){{{first}-{len(columns)}}}"
    top, head, *body = (" & ".join(row) + r" \\" for row in (titles, *zip(*columns, strict=True)))
    lines = [rf"\sbox0{{\begin{{tabular}}{{{kinds}{'r' * len(panel)}}}", r"\toprule", top, rules, head, r"\midrule"]
    return [*lines, *body, r"\bottomrule", r"\end{tabular}}%", _FIT_WIDTH, r"\usebox0\par\medskip"]
