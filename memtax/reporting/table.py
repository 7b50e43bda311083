"""The paper's table, filled with the stored results."""

from __future__ import annotations

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from memtax.analysis.footing import DEMO_NOTE, SUITE_NAMES, by_dataset, dataset_name, footings, ranking_notes
from memtax.analysis.summary import Row, summary_rows, write_csv
from memtax.config.scaffold import scaffold_root
from memtax.core.files import user_path, write_text
from memtax.reporting import table_formats
from memtax.reporting.table_formats import COLUMNS, Block, Entry
from memtax.store.layout import MethodResults, read_results

PUBLISHED_NOTE = (
    "Published figures are from Memory Tax (He et al., 2026, arXiv 2610.34073). They were not measured here, "
    "and their sample list and scoring may differ."
)


@dataclass(frozen=True)
class PaperTable:
    """SSIM and 1−LPIPS of each method on each suite."""

    methods: dict[str, str]
    """Each row's method, with its form of memory."""
    blocks: list[Block]
    notes: list[str]

    def markdown(self) -> str:
        return table_formats.markdown(self.methods, self.blocks, self.notes)

    def latex(self) -> str:
        return table_formats.latex(self.methods, self.blocks, self.notes)

    def rows(self) -> list[Row]:
        """The CSV's rows, at full precision."""
        return table_formats.csv_rows(self.methods, self.blocks)

    def write(self, folder: str | Path) -> None:
        """Write table.md, table.csv and table.tex."""
        write_text(Path(folder, "table.md"), self.markdown())
        write_csv(Path(folder, "table.csv"), self.rows())
        write_text(Path(folder, "table.tex"), self.latex())


def paper_table(results: str | Path, *, published: bool = False) -> PaperTable:
    """The table for a results folder. `published` adds the paper's own figures, in columns of their own."""
    return build_table(read_results(user_path(results).absolute()), published=published)


def build_table(stored: Sequence[MethodResults], *, published: bool) -> PaperTable:
    with (scaffold_root() / "fixtures" / "paper.csv").open(encoding="utf-8", newline="") as file:
        paper = {row["method"]: row for row in csv.DictReader(file)}
    memory = {name: row["memory"] for name, row in paper.items() if published}
    for one in stored:
        name = one.manifest.method
        memory[name] = one.manifest.method_info.labels.memory or memory.get(name, "")
    order = [name for name in paper if name in memory] + sorted(memory.keys() - paper.keys())

    blocks = []
    notes = [DEMO_NOTE] if any(one.manifest.demo for one in stored) else []
    for (suite, demo), methods in by_dataset(stored).items():
        block = _measured(suite, demo, methods)
        blocks.append(block)
        notes += [f"{block.title}: {note}" for entry in block.entries.values() for note in entry.notes]
    if published:
        blocks += [_published(suite, paper) for suite in SUITE_NAMES]
        notes.append(PUBLISHED_NOTE)
    return PaperTable({name: memory[name] for name in order}, blocks, list(dict.fromkeys(notes)))


def _measured(suite: str, demo: bool, methods: Sequence[MethodResults]) -> Block:
    standing = footings(methods)
    entries = {}
    for stored in methods:
        name, pooled = stored.manifest.method, summary_rows(stored)[0]
        scores = {column: pooled[column] for column in COLUMNS}
        notes = ranking_notes(stored, standing[name])
        entries[name] = Entry(scores, not standing[name].obstacles, (pooled["scored"], pooled["expected"]), notes)
    return Block(f"demo_{suite}" if demo else suite, dataset_name(suite, demo), entries)


def _published(suite: str, paper: dict[str, dict[str, str]]) -> Block:
    entries = {
        name: Entry({column: float(row[f"{suite}_{column}"]) for column in COLUMNS}, notes=[PUBLISHED_NOTE])
        for name, row in paper.items()
    }
    return Block(f"published_{suite}", f"{SUITE_NAMES[suite]}, published", entries)
