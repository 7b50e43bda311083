"""The paper's table, filled with the stored results."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from memtax.analysis.comparability import all_narrowed, shared_samples
from memtax.analysis.folders import Folders
from memtax.analysis.leaderboard import (
    DEMO_NOTE,
    SUITE_NAMES,
    Leaderboard,
    by_dataset,
    columns_among,
    leaderboard,
    tasks_among,
)
from memtax.analysis.means import ALL
from memtax.analysis.note import Note
from memtax.analysis.summary import Row, write_csv
from memtax.core.errors import ConfigError, some
from memtax.core.files import write_text
from memtax.metrics.columns import Column, column_named
from memtax.metrics.scores import METRICS
from memtax.reporting.cells import Cell, cells, escape_markdown, facts, headings, label_of, legend, markdown_lines
from memtax.reporting.paths import without_paths
from memtax.reporting.published import (
    PAPER_COLUMNS,
    PUBLISHED_DIGITS,
    PUBLISHED_NOTE,
    published_results,
    published_rows,
)
from memtax.reporting.selection import SelectedResults, select
from memtax.reporting.table_csv import csv_rows
from memtax.reporting.table_latex import latex
from memtax.store.layout import MethodResults
from memtax.store.released.records import RELEASED_NOTE

CAPTION = "The mean scores of each method."
LABEL = "tab:memtax"
SHARED_NOTE = "Only the samples that all methods have are counted."


@dataclass(frozen=True)
class PaperTable:
    """The mean scores of each method on each suite."""

    methods: dict[str, str]
    """Each row's method, with its form of memory."""
    blocks: list[Leaderboard]
    """As they are printed."""
    csv_blocks: list[Leaderboard]
    """The same, with the columns and rows that print has no room for."""
    notes: list[str]
    shared: bool = False
    intervals: bool = False
    caption: str = CAPTION
    label: str = LABEL

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w:./-]+", self.label, re.ASCII):
            raise ConfigError(f"'{self.label}' cannot be a LaTeX label. Use letters, digits and _:./- as in {LABEL}.")

    @property
    def legend(self) -> str:
        return legend(self.blocks)

    def markdown(self) -> str:
        methods = [method for method in self.methods if any(block.row(method) for block in self.blocks)]
        names = [["Method", *(label_of(method, self.blocks) for method in methods)]]
        if any(self.methods.values()):
            names.append(["Memory form", *(self.methods[method] for method in methods)])
        columns = [[Cell(text) for text in column] for column in names]
        for block in self.blocks:
            titles = [Cell(f"{block.title} {heading}") for heading in headings(block)]
            columns += map(list, zip(titles, *(cells(block, method) for method in methods), strict=True))
        rows = [[cell.markdown() for cell in row] for row in zip(*columns, strict=True)]
        return markdown_lines(rows, range(len(names), len(columns)), [self.legend, *self.notes]) + "\n"

    def latex(self) -> str:
        return latex(self.methods, self.blocks, self.caption, self.label, [self.legend, *self.notes])

    def rows(self) -> list[Row]:
        """The CSV's rows, at full precision."""
        return csv_rows(self.methods, self.csv_blocks, intervals=self.intervals)

    def write(self, folder: str | Path) -> None:
        """Write table.md, table.csv and table.tex."""
        # Nothing but a byte order mark tells a browser that a text file is UTF-8.
        write_text(Path(folder, "table.md"), f"\ufeff{escape_markdown(self.caption)}\n\n{self.markdown()}")
        write_csv(Path(folder, "table.csv"), self.rows())
        write_text(Path(folder, "table.tex"), self.latex())


def paper_table(
    results: Folders,
    *,
    published: bool = False,
    metrics: Sequence[str] = (),
    tasks: Sequence[str] = (),
    methods: Sequence[str] = (),
    names: Mapping[str, str] | None = None,
    intervals: bool = False,
    shared: bool = False,
    caption: str = CAPTION,
    label: str = LABEL,
    seed: int = 0,
) -> PaperTable:
    """The table for one results folder or several. `published` adds the paper's figures, in columns of their own.

    `metrics`, `tasks` and `methods` choose and order its columns and rows, and a suite's name among the `tasks` means
    its pooled mean. `names` gives display names. `shared` takes only the samples that all methods have.
    """
    selection = select(results, methods=methods, names=names, metrics=metrics, published=published)
    table = table_of(selection, published=published, tasks=tasks, shared=shared, seed=seed if intervals else None)
    return replace(table, caption=caption, label=label)


def table_of(
    selection: SelectedResults, *, published: bool, tasks: Sequence[str], shared: bool, seed: int | None
) -> PaperTable:
    """It has intervals if it is given their `seed`."""
    datasets = by_dataset(selection.stored)
    selection.check("suite or task", tasks, [*(dataset.suite for dataset in datasets), *tasks_among(selection.stored)])
    blocks, csv_blocks = [], []
    for suite_or_task in dict.fromkeys(tasks or [ALL]):
        for dataset, methods in datasets.items():
            task = ALL if suite_or_task == dataset.suite else suite_or_task
            if task not in (ALL, *tasks_among(methods)):
                continue
            members = _on_shared_samples(methods, dataset.title) if shared else methods
            columns = _columns(selection, methods, published)
            board = leaderboard(members, columns, task, seed=seed)
            csv_blocks.append(board)
            printed_columns = columns if selection.asked else [column for column in columns if column.headline]
            if printed_columns != columns:
                # A leaderboard's notes depend on its columns, so one with fewer cannot be cut from the first.
                board = leaderboard(members, printed_columns, task, seed=seed)
            blocks.append(board.without_partial_still())
    notes = without_paths(facts({block.title: block for block in blocks}))
    if any(dataset.demo for dataset in datasets):
        notes.append(DEMO_NOTE)
    if any(dataset.source for dataset in datasets):
        notes.append(Note.of_message(RELEASED_NOTE).fact)
    if shared:
        notes.append(SHARED_NOTE)
    if published:
        notes.append(PUBLISHED_NOTE)
        figures = list(_published(selection, [suite for suite in SUITE_NAMES if suite in (tasks or SUITE_NAMES)]))
        blocks, csv_blocks = blocks + figures, csv_blocks + figures
    stills = {block.still.name: "" for block in csv_blocks if block.still and block.still.name not in selection.memory}
    return PaperTable(selection.memory | stills, blocks, csv_blocks, notes, shared, seed is not None)


def _columns(selection: SelectedResults, methods: Sequence[MethodResults], published: bool) -> list[Column]:
    """Unless others are asked for: the paper's, and each usual one that the paper did not have."""
    if selection.asked:
        return [columns_among(selection.stored)[name] for name in selection.asked]
    paper = METRICS if published else PAPER_COLUMNS
    return [*map(column_named, paper), *(column for column in selection.columns(methods) if column.name not in METRICS)]


def _on_shared_samples(methods: Sequence[MethodResults], title: str) -> list[MethodResults]:
    shared, scored = shared_samples(methods), [stored for stored in methods if stored.results and not stored.notice]
    if scored and not shared:
        culprits = []
        for stored in scored:
            if shared_samples([other for other in scored if other is not stored]):
                culprits.append(stored)
        names = some(stored.manifest.method for stored in culprits or scored)
        raise ConfigError(
            f"--shared: no sample of {title} has a result from every method, because of {names}. "
            "Choose the methods with --methods, or leave out --shared."
        )
    return all_narrowed(methods, shared)


def _published(selection: SelectedResults, suites: Sequence[str]) -> Iterator[Leaderboard]:
    names = [name for name in selection.asked or METRICS if name in METRICS]
    baselines = {name: shown for name, shown in selection.names.items() if name in published_rows()}
    if not (names and baselines):
        return
    for suite in suites:
        columns = [replace(column_named(name), digits=PUBLISHED_DIGITS[suite][name]) for name in names]
        board = leaderboard([published_results(suite, *pair) for pair in baselines.items()], columns)
        notes = [Note(PUBLISHED_NOTE)]
        yield replace(board, rows=[replace(row, notes=notes) for row in board.rows], notes=notes)
