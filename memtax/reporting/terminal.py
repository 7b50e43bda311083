"""The whole leaderboard and the comparisons as a terminal shows them, and the whole leaderboard in Markdown."""

from __future__ import annotations

import io
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import replace

from memtax.analysis.compare import CAVEATS, NO_SEEDS, Comparison, Effect, SuiteEffect
from memtax.analysis.forgetting import forgetting_curves
from memtax.analysis.leaderboard import (
    DEMO_NOTE,
    Dataset,
    Leaderboard,
    Score,
    by_dataset,
    columns_among,
    groups_among,
    leaderboard,
)
from memtax.analysis.means import ALL
from memtax.analysis.method_notes import missing_notes
from memtax.analysis.note import Note
from memtax.analysis.rewinding import is_rewinding_caveat
from memtax.analysis.statistics import MIN_SCENES, Estimate
from memtax.core.errors import some
from memtax.metrics.columns import Column, column_named
from memtax.reporting.cells import NO_VALUE, escape_markdown, full_notes, markdown_lines, score_cell
from memtax.store.layout import MethodResults
from memtax.store.released.records import AS_RELEASED, RELEASED_NOTE

_PAPER = {"psnr": "PSNR", "ssim": "SSIM", "lpips": "1-LPIPS"}
_VIEWS = {"input": "the input view", "invented": "the views that it invented"}
_EFFECT_HEADER = (
    *("method", "group", "metric", "samples", "scenes"),
    *("benefit", "tax", "net", "wins", "losses", "ties", "seed noise"),
)
_SEEDS = "Seed noise is the benefit, and the equal tax, that two equal methods would show with this many seeds."
_RELEASED_SEEDS = "Seed noise alone gives some benefit and some tax, and a release has one video for each sample."
_INTERVALS = (
    "Brackets hold 95% intervals from a paired bootstrap over scenes. "
    "A CASM environment counts as one scene, and so does a clip without a scene."
)
_NO_INTERVAL = (
    f"A figure without brackets has too few scenes. An interval needs {MIN_SCENES} that differ; "
    f"benefit needs {MIN_SCENES} with a win, and tax {MIN_SCENES} with a loss."
)


def terminal_table(methods: Sequence[MethodResults]) -> str:
    rows, numbers, notes = _summary(methods)
    return "\n".join([aligned_table(rows, numbers), *notes])


def markdown_table(methods: Sequence[MethodResults]) -> str:
    rows, numbers, notes = _summary(methods)
    return markdown_lines([list(map(escape_markdown, row)) for row in rows], numbers, notes)


def comparison_text(comparisons: Sequence[Comparison], *, by_task: bool, metrics: Sequence[str] = ()) -> str:
    """Without `metrics`, the headline columns are shown."""
    sections = defaultdict(list)
    for comparison in comparisons:
        title = f"{Dataset(comparison.suite, comparison.demo).title}, against {comparison.reference}"
        sections[f"{title}, {AS_RELEASED}" if comparison.released else title].append(comparison)
    lines, effects, printed_caveats = [], [], set[str]()
    for title, members in sections.items():
        shown = [
            (comparison.method, effect) for comparison in members for effect in _shown(comparison, by_task, metrics)
        ]
        effects += [effect for _, effect in shown]
        records = [_effect_cells(*row) for row in shown] + [
            _suite_cells(comparison.method, effect)
            for comparison in members
            for effect in comparison.suite_effects
            if not metrics or effect.metric in metrics
        ]
        lines.append(title)
        if records:
            rows = [[record.get(name, "") for name in _EFFECT_HEADER] for record in records]
            lines.append(aligned_table(without_empty_columns([_EFFECT_HEADER, *rows]), range(3, len(_EFFECT_HEADER))))
        notes = dict.fromkeys(
            note for comparison in members for note in comparison.notes if note not in printed_caveats
        )
        lines += [*(f"- {note}" for note in notes), ""]
        printed_caveats.update(note for note in notes if is_rewinding_caveat(note))
    return "\n".join([*lines, *_comparison_legend(comparisons, effects), *CAVEATS])


def _comparison_legend(comparisons: Sequence[Comparison], effects: Sequence[Effect]) -> list[str]:
    estimates = [part for effect in effects for part in (effect.benefit, effect.tax, effect.net)]
    lines = []
    if any(comparison.demo for comparison in comparisons):
        lines.append(DEMO_NOTE)
    if any(comparison.released for comparison in comparisons):
        lines.append(RELEASED_NOTE)
    if any(not estimate.no_interval for estimate in estimates):
        lines.append(_INTERVALS)
    if any(estimate.no_interval for estimate in estimates):
        lines.append(_NO_INTERVAL)
    if any(effect.seed_noise is not None for effect in effects):
        lines.append(_SEEDS)
    elif all(comparison.released for comparison in comparisons):
        lines.append(_RELEASED_SEEDS)
    else:
        lines.append(NO_SEEDS)
    return lines


def _usual(column: Column) -> bool:
    return column.headline or column.kind == "camera"


def _summary(methods: Sequence[MethodResults]) -> tuple[list[list[str]], range, list[str]]:
    """The header and the rows, the columns that hold numbers, and the notes."""
    suites = []
    for members in by_dataset(methods).values():
        columns = [column for column in columns_among(members).values() if _usual(column)]
        suites.append([leaderboard(members, columns, task) for task in groups_among(members)])
    shown = {column.name: column for boards in suites for board in boards for column in board.columns}
    rows = [["suite", "method", "group", "scored", *map(short_title, shown.values()), "notes"]]
    for boards in suites:
        for method in dict.fromkeys(row.name for board in boards for row in board.every_row):
            for board in boards:
                if (row := board.row(method)) and (board.task == ALL or row.counts[1] or row.scores):
                    name = f"{method} ({AS_RELEASED})" if row.stored.released else method
                    plain = [plain_score(row.scores.get(column.name), column.digits) for column in shown.values()]
                    counts, tags = "{}/{}".format(*row.counts), ", ".join(row.tags)
                    rows.append([board.dataset.suite, name, board.task, counts, *plain, tags])
    notes = []
    if any(stored.manifest.demo for stored in methods):
        notes.append(DEMO_NOTE)
    if any(stored.released for stored in methods):
        notes.append(RELEASED_NOTE)
    if seeds := dict.fromkeys(seed for stored in methods for seed in stored.seeds):
        notes.append(f"± is the standard deviation over the seeds {some(seeds, 10)}.")
    notes += full_notes({suite_name(boards[0]): _with_more_notes(boards[0]) for boards in suites})
    return without_empty_columns(rows), range(3, 4 + len(shown)), notes


def _with_more_notes(board: Leaderboard) -> Leaderboard:
    """With why samples are missing, and how long each method remembers."""
    sentences = [note for row in board.rows for note in missing_notes(row.stored)]
    for row in board.rows:
        for curve in forgetting_curves(row.stored):
            if len(curve.points) > 1:
                sentences.append(f"Of {_VIEWS[curve.kind]}, {row.name} {curve.summary}.")
    return replace(board, notes=[*board.notes, *map(Note, sentences)])


def suite_name(board: Leaderboard) -> str:
    suite, _, source = board.dataset
    return f"{suite} ({source})" if source else suite


def short_title(column: Column) -> str:
    return _PAPER.get(column.name, column.name)


def plain_score(score: Score | None, digits: int) -> str:
    return str(score_cell(score, digits)).replace(NO_VALUE, "-").replace("−", "-")


def _shown(comparison: Comparison, by_task: bool, metrics: Sequence[str]) -> list[Effect]:
    """A task has rows of its own if they were asked for and differ from the pooled ones, or nothing is pooled."""
    if metrics:
        effects = [effect for effect in comparison.effects if effect.metric in metrics]
    else:
        effects = [effect for effect in comparison.effects if _usual(column_named(effect.metric))]
    pooled = {effect.metric for effect in effects if effect.group == ALL}
    by_task = by_task and len({effect.group for effect in comparison.effects}) > 2
    return [effect for effect in effects if by_task or effect.group == ALL or effect.metric not in pooled]


def _effect_cells(method: str, effect: Effect) -> dict[str, str]:
    column = column_named(effect.metric)
    plain = f".{column.digits}f"
    return {
        "method": method,
        "group": effect.group,
        "metric": column.title,
        "samples": str(effect.samples),
        "scenes": str(effect.scenes),
        "benefit": _with_interval(effect.benefit, plain),
        "tax": _with_interval(effect.tax, plain),
        "net": _with_interval(effect.net, f"+{plain}"),
        "wins": str(effect.wins),
        "losses": str(effect.losses),
        "ties": str(effect.ties),
        "seed noise": "" if effect.seed_noise is None else format(effect.seed_noise, plain),
    }


def _suite_cells(method: str, effect: SuiteEffect) -> dict[str, str]:
    names = {"method": method, "group": "whole suite", "metric": effect.metric}
    return names | {"samples": str(effect.samples), "net": f"{effect.net:+.4f}"}


def _with_interval(estimate: Estimate, spec: str) -> str:
    interval = "" if estimate.no_interval else f" [{estimate.low:{spec}}, {estimate.high:{spec}}]"
    return f"{estimate.value:{spec}}{interval}"


def without_empty_columns(rows: Sequence[Sequence[str]]) -> list[list[str]]:
    """Without the columns that are empty under their heading."""
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    return [list(row) for row in zip(*columns, strict=True)]


def aligned_table(rows: Sequence[Sequence[str]], numbers: Container[int], width: int = 1000) -> str:
    """Text that does not fit the width goes on in the next line."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for index, name in enumerate(rows[0]):
        if index in numbers:
            table.add_column(Text(name), justify="right", no_wrap=True)
        else:
            table.add_column(Text(name), overflow="fold")
    for row in rows[1:]:
        table.add_row(*map(Text, row))
    output = io.StringIO()
    Console(file=output, width=width, color_system=None).print(table)
    return "\n".join(line.rstrip() for line in output.getvalue().splitlines())
