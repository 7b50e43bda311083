"""The summary as people read it: a table for the terminal, and the same in Markdown."""

from __future__ import annotations

import io
import re
from collections.abc import Sequence

from memtax.analysis.summary import MIXED_REFERENCES, mixes_references, summary_rows
from memtax.core.errors import some
from memtax.metrics.scores import FLAGS
from memtax.store.layout import MethodResults

_HEADER = ("suite", "method", "group", "scored", "PSNR", "SSIM", "1-LPIPS", "camera flags")
_NUMBERS = {"psnr": ".2f", "ssim": ".4f", "one_minus_lpips": ".4f"}


def terminal_table(methods: Sequence[MethodResults]) -> str:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for index, name in enumerate(_HEADER):
        table.add_column(name, justify="right" if 3 <= index <= 6 else "left")
    for cells in _cells(methods):
        table.add_row(*map(Text, cells))
    output = io.StringIO()
    Console(file=output, width=1000, color_system=None).print(table)
    return "\n".join([*(line.rstrip() for line in output.getvalue().splitlines()), *_remarks(methods)])


def markdown_table(methods: Sequence[MethodResults]) -> str:
    rows = [_HEADER, ("---",) * 3 + ("--:",) * 4 + ("---",)]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    lines += [f"| {' | '.join(map(escape_markdown, cells))} |" for cells in _cells(methods)]
    return "\n".join([*lines, "", *(f"- {escape_markdown(remark)}" for remark in _remarks(methods))])


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#!])", r"\\\1", " ".join(text.split()))


def _cells(methods: Sequence[MethodResults]) -> list[list[str]]:
    return [
        [
            stored.manifest.suite,
            stored.manifest.method,
            row["group"],
            f"{row['scored']}/{row['expected']}",
            *("-" if row[name] is None else format(row[name], spec) for name, spec in _NUMBERS.items()),
            ", ".join(f"{row[flag]} {flag}" for flag in FLAGS if row[flag]),
        ]
        for stored in methods
        for row in summary_rows(stored)
    ]


def _remarks(methods: Sequence[MethodResults]) -> list[str]:
    """What a reader must know before quoting the table."""
    remarks = []
    for stored in methods:
        manifest = stored.manifest
        name = f"{manifest.suite} {manifest.method}"
        if manifest.demo:
            remarks.append("These scores are on the demo world, not on CASM or MemoBench.")
        if manifest.absent:
            remarks.append(f"{manifest.suite}: {len(manifest.absent)} listed samples are absent from the download.")
        if mixes_references(stored.results.values()):
            remarks.append(f"{name}: {MIXED_REFERENCES}.")
        by_reason = stored.missing_by_reason()
        remarks += [f"{name} lacks {some(samples)}: {reason}" for reason, samples in list(by_reason.items())[:5]]
        if len(by_reason) > 5:
            remarks.append(f"{name} lacks {len(stored.missing)} samples in all.")
    return list(dict.fromkeys(remarks))
