"""Methods in order of memory, as `memtax rank` prints it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence

from memtax.analysis.comparability import counted
from memtax.analysis.leaderboard import Leaderboard, MethodRow, columns_among, digits_of, leaderboard
from memtax.analysis.means import mean_left, mean_of
from memtax.analysis.notes import missing_notes
from memtax.metrics.columns import GAIN, GAIN_COLUMN
from memtax.metrics.memory import GAIN_WITHOUT_MEMORY
from memtax.reporting.cells import score_cell
from memtax.reporting.terminal import aligned_table, without_empty_columns
from memtax.reporting.verdict import closeness_column, verdict
from memtax.store.layout import MethodResults
from memtax.store.schema import SCORED_WITHOUT, Result

_LEGEND = (
    "left is the share of the first view that left the picture, and revisit_gain the share of that which came back.\n"
    "aligned_ssim is how faithfully the view came back."
)
_WITHOUT_A_PATH = "Without --poses or --truth, a video that looks away less can gain as much as one that remembers."
_MAY_RETRACE = "A video that plays its way out backwards can gain as much as one that remembers. `spin` settles that."


def ranking_text(methods: Sequence[MethodResults], seed: int) -> str:
    results = [result for stored in methods for result in stored.results.values()]
    names = [GAIN, "aligned_ssim"]
    if any(result.camera and result.camera.command for result in results):
        names.append("rot_err")
    if any(result.comparison == "all" for result in results):
        names += ["psnr", "ssim"]
    known = columns_among(methods)
    board = leaderboard(methods, [known[name] for name in names], seed=seed)
    columns = board.columns
    ranked = _in_order(board)
    table = [["place", "model", "videos", "left", *(column.name for column in columns), "notes"]]
    for row in [*ranked, *(row for row in board.rows if row not in ranked)]:
        place = str(row.scores[GAIN].rank or 1) if row in ranked else "-"
        scores = [str(score_cell(row.scores.get(column.name), digits_of(column))) for column in columns]
        left = mean_left(row.results)
        table.append(
            [
                place,
                row.name,
                "{}/{}".format(*row.counts),
                "" if left is None else f"{left:.0%}",
                *scores,
                ", ".join(row.tags),
            ]
        )

    lead = verdict(board, GAIN_COLUMN, seed)
    notes = [
        note for note in board.notes if note not in lead.details and not (board.still and note in board.still.notes)
    ]
    notes += [*_sample_notes(results), *(note for row in board.rows for note in missing_notes(row.stored))]
    if "rot_err" not in names:
        notes.append(_WITHOUT_A_PATH)
    # Poses tell whether a path retraces itself, and the leaderboard then says so.
    if not any(result.camera and result.camera.command == "poses" for result in results):
        notes.append(_MAY_RETRACE)
    if any(row.stored.missing for row in board.rows):
        notes.append("The report's switch “Shared samples only” ranks all models on the videos that they share.")
    table = without_empty_columns(table)
    numbers = range(2, len(table[0]) - (table[0][-1] == "notes"))
    parts = [aligned_table(table, numbers), "\n".join([lead.headline, *lead.details]), "\n".join([_LEGEND, *notes])]
    return "\n\n".join(parts)


def _in_order(board: Leaderboard) -> list[MethodRow]:
    """By place. Within a place, the more faithful memory comes first."""
    aligned = closeness_column(board)

    def order(row: MethodRow) -> tuple[int, float]:
        gain = row.scores[GAIN]
        if not aligned or gain.value <= GAIN_WITHOUT_MEMORY:
            return gain.rank or 1, math.inf
        return gain.rank or 1, -aligned.sign * (mean_of(row.results, aligned) or 0)

    return sorted(board.ranking(GAIN_COLUMN), key=order)


def _sample_notes(results: Sequence[Result]) -> list[str]:
    """What holds for a sample whatever the method: that it has no gain, or that a file of it could not be used."""
    samples = defaultdict[str, dict[str, None]](dict)
    for result in results:
        for note in result.notes:
            if note.startswith(SCORED_WITHOUT):
                samples[note.rstrip(".")][result.sample] = None
        if result.revisits and not result.revisits.pairs:
            samples[f"there is no gain, because {result.revisits.reason}"][result.sample] = None
    return [f"On {counted(list(names))}, {note}." for note, names in samples.items()]
