"""The paper's table, filled with the stored results."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from memtax.analysis.footing import DEMO_NOTE, SUITE_NAMES, by_dataset, dataset_name, on_shared_samples
from memtax.analysis.summary import Row, write_csv
from memtax.core.errors import ConfigError
from memtax.core.files import write_text
from memtax.metrics.columns import Column
from memtax.metrics.scores import METRICS
from memtax.reporting import table_formats, table_latex
from memtax.reporting.overview import escape_markdown
from memtax.reporting.published import PUBLISHED_NOTE, csv_name, paper_columns, published_rows
from memtax.reporting.standings import POOLED, Score, Standing, column_notes, standings, tasks_among
from memtax.reporting.study import Study, check_names, columns_among, read_study
from memtax.reporting.table_formats import Block, Entry
from memtax.store.layout import MethodResults
from memtax.store.released.records import RELEASED_NOTE

CAPTION = "The scores of each method."
LABEL = "tab:memtax"


@dataclass(frozen=True)
class PaperTable:
    """The mean scores of each method on each suite."""

    methods: dict[str, str]
    """Each row's method, with its form of memory."""
    blocks: list[Block]
    notes: list[str]
    caption: str = CAPTION
    label: str = LABEL

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w:./-]+", self.label, re.ASCII):
            raise ConfigError(f"'{self.label}' cannot be a LaTeX label. Use letters, digits and _:./- as in {LABEL}.")

    @property
    def legend(self) -> str:
        return table_formats.legend(self.blocks)

    def markdown(self) -> str:
        return table_formats.markdown(self.methods, self.blocks, [self.legend, *self.notes])

    def latex(self) -> str:
        return table_latex.latex(self.methods, self.blocks, self.caption, self.label, [self.legend, *self.notes])

    def rows(self) -> list[Row]:
        """The CSV's rows, at full precision."""
        return table_formats.csv_rows(self.methods, self.blocks)

    def write(self, folder: str | Path) -> None:
        """Write table.md, table.csv and table.tex."""
        # Nothing but a byte order mark tells a browser that a text file is UTF-8.
        write_text(Path(folder, "table.md"), f"\ufeff{escape_markdown(self.caption)}\n\n{self.markdown()}")
        write_csv(Path(folder, "table.csv"), self.rows())
        write_text(Path(folder, "table.tex"), self.latex())


def paper_table(
    results: str | Path,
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
    """The table for a results folder. `published` adds the paper's own figures, in columns of their own.

    `metrics`, `tasks` and `methods` choose and order its columns and rows, and a suite's name among the `tasks` means
    its pooled mean. `names` gives display names. `shared` takes only the samples that all methods have.
    """
    study = read_study(results, methods=methods, names=names, metrics=metrics, published=published)
    blocks, notes = table_blocks(study, published=published, tasks=tasks, intervals=intervals, shared=shared, seed=seed)
    return PaperTable(study.memory, blocks, notes, caption, label)


def table_blocks(
    study: Study, *, published: bool, tasks: Sequence[str], intervals: bool, shared: bool, seed: int
) -> tuple[list[Block], list[str]]:
    """The blocks, and the notes on them."""
    datasets = by_dataset(study.stored)
    check_names(study.folder, "suite or task", tasks, [*(one.suite for one in datasets), *tasks_among(study.stored)])
    notes = [DEMO_NOTE] * any(one.demo for one in datasets) + [RELEASED_NOTE] * any(one.released for one in datasets)
    notes += ["Only the samples that all methods have are counted."] * shared
    blocks, by_title = [], dict[str, list[str]]()
    for word in dict.fromkeys(tasks) or [None]:
        for dataset, methods in datasets.items():
            task = POOLED if word in (None, dataset.suite) else word
            if task not in (POOLED, *tasks_among(methods)):
                continue
            apart = dataset.released and dataset._replace(released=False) in datasets
            key = "_".join(["demo"] * dataset.demo + ["released"] * apart + [dataset.suite] + [task] * (task != POOLED))
            title = dataset_name(*dataset) + f", {task}" * (task != POOLED)
            columns = _columns(study, methods)
            rows = standings(on_shared_samples(methods) if shared else methods, task, seed)
            blocks.append(Block(key, title, {row.name: _entry(row, columns) for row in rows}, columns, intervals))
            own = [note for row in rows for note in row.notes]
            own += column_notes(methods, dict.fromkeys(column.metric for column in columns))
            by_title.setdefault(title, []).extend(own)
    for title, own in by_title.items():
        everywhere = set(own).intersection(*by_title.values()) if len(by_title) > 1 else set()
        notes += [note if note in everywhere else f"{title}: {note}" for note in own]
    if published:
        blocks += _published(study, [suite for suite in SUITE_NAMES if suite in (tasks or SUITE_NAMES)])
        notes.append(PUBLISHED_NOTE)
    return blocks, list(dict.fromkeys(notes))


def _columns(study: Study, methods: Sequence[MethodResults]) -> list[Column]:
    """Unless others are asked for: the paper's, measured or not, and each headline that the paper did not have."""
    if study.asked:
        return [columns_among(study.stored)[name] for name in study.asked]
    return paper_columns() + [column for column in study.columns(methods) if column.name not in METRICS]


def _entry(row: Standing, columns: Sequence[Column]) -> Entry:
    scores = {column.name: row.score(column) for column in columns}
    marks = "†" * (not row.comparable) + "‡" * bool(row.flags)
    notes = ["As released."] * row.stored.released + row.notes
    return Entry(scores, row.ranked, (len(row.results), row.expected), notes, marks, row.tags)


def _published(study: Study, suites: Sequence[str]) -> Iterator[Block]:
    columns = [column for column in paper_columns() if column.name in (study.asked or [column.name])]
    for suite in suites if columns else ():
        entries = {
            study.names[name]: Entry(
                {column.name: Score(float(row[f"{suite}_{csv_name(column)}"])) for column in columns},
                notes=[PUBLISHED_NOTE],
            )
            for name, row in published_rows().items()
            if name in study.names
        }
        yield Block(f"published_{suite}", f"{SUITE_NAMES[suite]}, published", entries, columns)
