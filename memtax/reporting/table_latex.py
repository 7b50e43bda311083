"""The paper's table in LaTeX. Columns that would pass the margin go on in a second panel, under the first."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from memtax.reporting.table_formats import Block, Cell

_SIGNS = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    # A bracket or a star that opens a row would be read as part of the line break before it.
    | {char: f"{{{char}}}" for char in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "−": "$-$", "–": "--", "×": r"$\times$", "±": r"$\pm$"}
    | {"†": r"$^\dagger$", "‡": r"$^\ddagger$", "↓": r"$\downarrow$", "→": r"$\to$", "°": r"$^\circ$"}
)
_PLACES: dict[int | None, str] = {1: r"\textbf{%s}", 2: r"\underline{%s}"}
# In points, at \footnotesize. The line is that of the article class, which is narrower than any conference's.
_LINE, _GAP, _WIDEST_NAME = 345, 6, 95
_WIDTHS = {2.7: " .,:;'!|[]fijl", 3.6: "()-rtI†‡", 6.8: "−±=+%&mwABCDEFGHKLNOPQRTUVXYZ", 8.6: "MW"}
_LETTER = 4.6
_LONG_WORD = re.compile(r"\S{17,}")
_BREAK = re.compile(r"(.{0,15}?[_/-]|.{16})(?=.)")
_FIT = r"\ifdim\wd0>\linewidth\ifdefined\resizebox\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi\usebox0\par\medskip"


@dataclass(frozen=True)
class _Part:
    """Some neighbouring columns under one title. Each column is its heading and then its cells."""

    title: str
    columns: list[list[Cell]]

    @property
    def width(self) -> float:
        own = sum(_widest(map(str, column)) + _GAP for column in self.columns)
        return max(own, _widest([self.title]) + _GAP)


def latex(methods: Mapping[str, str], blocks: Sequence[Block], caption: str, label: str, notes: Sequence[str]) -> str:
    names = [["Method", *methods], ["Memory form", *methods.values()]]
    lines = [r"% Needs \usepackage{booktabs}. With graphicx too, it shrinks to fit a narrower column."]
    lines += [r"\begin{table}", rf"\caption{{{escape_latex(caption)}}}\label{{{label}}}\smallskip"]
    lines.append(r"\centering\footnotesize\setlength{\tabcolsep}{3pt}")
    for index, panel in enumerate(_panels(names, blocks)):
        lines += _tabular(names[:1] if index else names, panel)
    return "\n".join([*lines, rf"\raggedright {escape_latex(' '.join(notes))}\par", r"\end{table}", ""])


def escape_latex(text: str) -> str:
    """A long word, such as a sample's id, may be broken."""
    pieces = _LONG_WORD.sub(lambda word: _BREAK.sub(r"\1\n", word[0]), " ".join(text.split()))
    return pieces.translate(_SIGNS).replace("\n", r"\allowbreak{}")


def _panels(names: list[list[str]], blocks: Sequence[Block]) -> list[list[_Part]]:
    """A block is split only where it would not fit a panel of its own."""
    first, second = (min(_widest(column), _WIDEST_NAME) + _GAP for column in names)
    panels: list[list[_Part]] = [[]]

    def fits(part: _Part) -> bool:
        return first + second * (len(panels) == 1) + sum(one.width for one in [*panels[-1], part]) <= _LINE

    for block in blocks:
        rows = [list(map(Cell, block.headings)), *map(block.cells, names[0][1:])]
        columns = [list(column) for column in zip(*rows, strict=True)]
        while columns:
            if panels[-1] and not fits(_Part(block.title, columns)):
                panels.append([])
            count = max([n for n in range(1, len(columns) + 1) if fits(_Part(block.title, columns[:n]))], default=1)
            panels[-1].append(_Part(block.title, columns[:count]))
            columns = columns[count:]
    return panels


def _tabular(names: list[list[str]], parts: Sequence[_Part]) -> list[str]:
    wrapped = [_widest(column) > _WIDEST_NAME for column in names]
    columns = [
        [rf"\raggedright {escape_latex(text)}" if wraps else escape_latex(text) for text in column]
        for column, wraps in zip(names, wrapped, strict=True)
    ]
    titles, rules = [""] * len(names), ""
    for part in parts:
        titles.append(rf"\multicolumn{{{len(part.columns)}}}{{c}}{{{escape_latex(part.title)}}}")
        rules += rf"\cmidrule(lr){{{len(columns) + 1}-{len(columns) + len(part.columns)}}}"
        columns += [[cell.written(escape_latex, _PLACES) for cell in one] for one in part.columns]
    kinds = "".join(f"p{{{_WIDEST_NAME}pt}}" if wraps else "l" for wraps in wrapped) + "r" * (len(columns) - len(names))
    rows = [row for row in zip(*columns, strict=True) if set(row[len(names) :]) != {escape_latex("–")}]
    title, heading, *body = (" & ".join(row) + r" \\" for row in (titles, *rows))
    return [
        *(rf"\sbox0{{\begin{{tabular}}{{{kinds}}}", r"\toprule", title, rules, heading, r"\midrule"),
        *(*body, r"\bottomrule", r"\end{tabular}}", _FIT),
    ]


def _widest(texts: Iterable[str]) -> float:
    """An estimate that errs on the wide side, so that it holds for bold figures too."""
    return max(sum(next((w for w, chars in _WIDTHS.items() if c in chars), _LETTER) for c in text) for text in texts)
