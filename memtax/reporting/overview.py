"""The summary as people read it: a table for the terminal, and the same in Markdown."""

from __future__ import annotations

import io
import re
from collections import defaultdict
from collections.abc import Sequence

from memtax.analysis.forgetting import forgetting_curves
from memtax.analysis.summary import (
    MIXED_REFERENCES,
    Row,
    mixed_environments,
    mixes_references,
    summary_rows,
    unlike_stated,
)
from memtax.core.errors import some
from memtax.metrics.columns import Column, column_named
from memtax.metrics.scores import FLAGS
from memtax.store.layout import MethodResults
from memtax.store.released.records import AS_RELEASED, RELEASED_NOTE

_PAPER = {"psnr": "PSNR", "ssim": "SSIM", "lpips": "1-LPIPS"}


def terminal_table(methods: Sequence[MethodResults]) -> str:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    header, *rows = _cells(methods)
    for index, name in enumerate(header):
        table.add_column(Text(name), justify="right" if 3 <= index < len(header) - 1 else "left")
    for cells in rows:
        table.add_row(*map(Text, cells))
    output = io.StringIO()
    Console(file=output, width=1000, color_system=None).print(table)
    return "\n".join([*(line.rstrip() for line in output.getvalue().splitlines()), *_remarks(methods)])


def markdown_table(methods: Sequence[MethodResults]) -> str:
    header, *rows = ([escape_markdown(cell) for cell in cells] for cells in _cells(methods))
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * 3 + ["--:"] * (len(header) - 4) + ["---"], *rows)]
    return "\n".join([*lines, "", *(f"- {escape_markdown(remark)}" for remark in _remarks(methods))])


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#!])", r"\\\1", " ".join(text.split()))


def _cells(methods: Sequence[MethodResults]) -> list[list[str]]:
    """The header, then the rows."""
    rows = [(stored, row) for stored in methods for row in summary_rows(stored)]
    columns = {name: column_named(name) for name in _PAPER}
    for stored, row in rows:
        own = stored.manifest.columns.items()
        columns |= {name: one for name, one in own if one.headline and row[name] is not None}
    header = ["suite", "method", "group", "scored", *(_PAPER.get(name, name) for name in columns), "camera flags"]
    return [header] + [
        [
            *(stored.manifest.suite, stored.manifest.method + f" ({AS_RELEASED})" * stored.released),
            *(row["group"], f"{row['scored']}/{row['expected']}"),
            *(_number(row, column) for column in columns.values()),
            ", ".join(f"{row[flag]} {flag}" for flag in FLAGS if row[flag]),
        ]
        for stored, row in rows
    ]


def _number(row: Row, column: Column) -> str:
    if row.get(column.name) is None:
        return "-"
    spread, count = row.get(f"{column.name}_sd"), row.get(column.count_name, row["scored"])
    text = f"{column.shown(row[column.name]):z.{column.digits}f}"
    text += "" if spread is None else f" ± {spread:.{column.digits}f}"
    return text if count == row["scored"] else f"{text} (n={count})"


def _remarks(methods: Sequence[MethodResults]) -> list[str]:
    """What a reader must know before quoting the table."""
    remarks = [RELEASED_NOTE] * any(stored.released for stored in methods)
    warned = defaultdict[tuple[str, str], list[str]](list)
    for stored in methods:
        manifest = stored.manifest
        name = f"{manifest.suite} {manifest.method}"
        if manifest.demo:
            remarks.append("These scores are on the demo world, not on CASM or MemoBench.")
        if manifest.absent:
            remarks.append(f"{manifest.suite}: {len(manifest.absent)} listed samples are absent from the download.")
        if mixes_references(stored.results.values()):
            remarks.append(f"{name}: {MIXED_REFERENCES}.")
        if stored.seeds:
            remarks.append(f"± is the standard deviation over the seeds {some(stored.seeds, 10)}.")
        if mixed := mixed_environments(stored.every_result()):
            remarks.append(f"{name}: {mixed}.")
        if stored.notice:
            remarks.append(f"{name} is not current: {stored.notice}.")
        if stored.stated and not stored.results:
            remarks.append(f"{name}: no sample has a score, so these means are those of its own summary.")
        remarks += [*(f"{name}: {text}." for text in unlike_stated(stored)[:3]), *stored.faults]
        curves = [f"{curve.kind} view: {curve.summary}" for curve in forgetting_curves(stored) if len(curve.points) > 1]
        remarks += [f"{name}: {'; '.join(curves)}."] * bool(curves)
        for warning in _warnings(stored)[:5]:
            warned[manifest.suite, warning].append(manifest.method)
        by_reason = stored.missing_by_reason()
        remarks += [f"{name} lacks {some(samples)}: {reason}" for reason, samples in list(by_reason.items())[:5]]
        if len(by_reason) > 5:
            remarks.append(f"{name} lacks {len(stored.missing)} samples in all.")
    remarks += [f"WARNING: {suite} {some(names, 10)}: {warning}" for (suite, warning), names in warned.items()]
    return list(dict.fromkeys(remarks))


def _warnings(stored: MethodResults) -> list[str]:
    samples = defaultdict(list)
    for result in stored.results.values():
        for warning in result.warnings:
            samples[warning].append(result.sample)
    return [f"{warning} [{some(names, 3)}]" for warning, names in samples.items()]
