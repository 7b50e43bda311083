"""The paper's table in LaTeX. Columns that would pass the margin go on in another panel, under the first."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from itertools import groupby

from memtax.analysis.leaderboard import Leaderboard
from memtax.reporting.cells import NO_VALUE, Cell, cells, headings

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
_LINE, _LONGEST_NAME = 76, 24
_FIT_WIDTH = r"\ifdim\wd0>\linewidth\ifdefined\resizebox\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi"
_FIT_HEIGHT = r"\ifdim\ht2>.85\textheight\ifdefined\resizebox\sbox2{\resizebox{!}{.85\textheight}{\usebox2}}\fi\fi"


def latex(names: list[list[str]], boards: Sequence[Leaderboard], caption: str, label: str, notes: Sequence[str]) -> str:
    """`names` are the columns of text: the methods, and perhaps their forms of memory."""
    lines = [r"% Needs \usepackage{booktabs,graphicx}. Without graphicx it compiles, but cannot shrink to fit."]
    lines += [r"\begin{table}", rf"\caption{{{escape_latex(caption)}}}\label{{{label}}}\smallskip\centering"]
    lines.append(r"\sbox2{\begin{minipage}[b]{\linewidth}\centering\footnotesize\setlength{\tabcolsep}{3pt}")
    for index, panel in enumerate(_panels(names, boards)):
        lines += [*_tabular(names[:1] if index else names, panel), _FIT_WIDTH, r"\usebox0\par\medskip"]
    lines += [rf"\raggedright\scriptsize {escape_latex(' '.join(notes))}\par", r"\end{minipage}}%"]
    return "\n".join([*lines, _FIT_HEIGHT, r"\usebox2", r"\end{table}", ""])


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


def _panels(names: list[list[str]], boards: Sequence[Leaderboard]) -> list[list[TitledColumn]]:
    """A leaderboard is split only where it would not fit a panel of its own."""
    panels: list[list[TitledColumn]] = [[]]

    def fits(more: Sequence[TitledColumn]) -> bool:
        width = sum(min(max(map(len, column)), _LONGEST_NAME) + 1 for column in (names[:1] if panels[1:] else names))
        for title, members in groupby([*panels[-1], *more], key=lambda column: column[0]):
            width += max(len(title) + 1, sum(max(len(str(cell)) for cell in column) + 1 for _, column in members))
        return width <= _LINE

    for board in boards:
        rows = [list(map(Cell, headings(board))), *(cells(board, method) for method in names[0][1:])]
        columns = [(board.title, list(column)) for column in zip(*rows, strict=True)]
        # The count of samples stays with the last score.
        pieces = [*([column] for column in columns[:-2]), columns[-2:]]
        for index, piece in enumerate(pieces):
            if panels[-1] and not fits(piece if index else columns):
                panels.append([])
            panels[-1] += piece
    return [panel for panel in panels if panel]


def _tabular(names: list[list[str]], panel: Sequence[TitledColumn]) -> list[str]:
    kinds, columns = "", []
    for column in names:
        wraps = max(map(len, column)) > _LONGEST_NAME
        kinds += "p{12em}" if wraps else "l"
        columns.append([rf"\raggedright {escape_latex(text)}" if wraps else escape_latex(text) for text in column])
    titles, rules = [""] * len(names), ""
    for title, members in groupby(panel, key=lambda column: column[0]):
        own = [[cell.written(escape_latex, _PLACES) for cell in column] for _, column in members]
        titles.append(rf"\multicolumn{{{len(own)}}}{{c}}{{{escape_latex(title)}}}")
        rules += rf"\cmidrule(lr){{{len(columns) + 1}-{len(columns) + len(own)}}}"
        columns += own
    rows = [row for row in zip(*columns, strict=True) if set(row[len(names) :]) != {escape_latex(NO_VALUE)}]
    title, heading, *body = (" & ".join(row) + r" \\" for row in (titles, *rows))
    opening = rf"\sbox0{{\begin{{tabular}}{{{kinds}{'r' * len(panel)}}}"
    return [opening, r"\toprule", title, rules, heading, r"\midrule", *body, r"\bottomrule", r"\end{tabular}}%"]
