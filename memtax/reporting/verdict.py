"""Who leads, and whether the lead is outside the noise, in words."""

from __future__ import annotations

from dataclasses import dataclass

from memtax.analysis.leaderboard import SUITE_HAS_NO_INTERVAL, Leaderboard, MethodRow, digits_of
from memtax.analysis.notes import RETRACE_NOTE, retraces
from memtax.analysis.statistics import estimate, scene_of
from memtax.core.errors import some
from memtax.metrics.columns import GAIN, Column
from memtax.reporting.cells import printed

_GAIN_WITHOUT_MEMORY = 0.05
"""The most that models without memory were seen to gain."""


@dataclass(frozen=True)
class Lead:
    headline: str
    details: list[str]
    clear: bool | None = None
    """Whether the lead is outside the noise. None where that cannot be told."""


def verdict(board: Leaderboard, column: Column, seed: int) -> Lead:
    if not (ranking := board.ranking(column)):
        return Lead(f"No method is ranked on {column.title}.", [])
    leader, *others = ranking
    means = {row.name: row.scores[column.name].value for row in board.rows if column.name in row.scores}
    best = printed(means[leader.name], digits_of(column))
    above = [name for name, mean in means.items() if column.shown_sign * (mean - means[leader.name]) > 0]
    aside = [f"Scoring better, and taking no place: {some(above)}."] if above else []
    still = board.still.scores.get(column.name) if board.still and board.still.counts == leader.counts else None
    if still and column.shown_sign * (still.value - means[leader.name]) > 0:
        held = printed(still.value, digits_of(column))
        aside.append(f"Doing nothing scores better than any ranked method: the first frame, held still, gets {held}.")
    if retraces(leader.results, [column]):
        aside.append(RETRACE_NOTE)
    if column.name == GAIN and means[leader.name] <= _GAIN_WITHOUT_MEMORY:
        detail = f"The best revisit gain is {leader.label}'s {best}. Without memory, it can be {_GAIN_WITHOUT_MEMORY}."
        return Lead("No ranked method shows memory here.", [detail, *aside])
    if not others:
        return Lead(f"{leader.label} is the only method ranked on {column.title}, with {best}.", aside)
    if others[0].scores[column.name].rank == 1:
        return Lead(f"{leader.label} and {others[0].label} tie on {column.title}, with {best}.", aside, False)
    leads = "remembers best: its revisit gain is" if column.name == GAIN else f"leads on {column.title}, with"
    detail, clear = _gap(leader, others[0], column, seed)
    return Lead(f"{leader.label} {leads} {best}.", [detail, *aside], clear)


def _gap(leader: MethodRow, second: MethodRow, column: Column, seed: int) -> tuple[str, bool | None]:
    gaps, scenes, digits = [], [], digits_of(column)
    for sample in sorted(leader.stored.results.keys() & second.stored.results.keys()):
        result = leader.stored.results[sample]
        ours, theirs = result.get(column.name), second.stored.results[sample].get(column.name)
        if ours is not None and theirs is not None:
            gaps.append(column.sign * (ours - theirs))
            scenes.append(scene_of(result))
    if not gaps:
        why = SUITE_HAS_NO_INTERVAL if column.kind == "suite" else "no sample has this score for both"
        return f"Whether its lead over {second.label} is noise cannot be told: {why}.", None
    gap = estimate(gaps, scenes, seed=seed)
    samples = "1 sample" if len(gaps) == 1 else f"{len(gaps)} samples"
    lead = f"Its lead over {second.label} is {printed(gap.value, digits)}, on {samples}"
    if gap.low is None or gap.high is None:
        return f"{lead}. Whether that is noise cannot be told ({gap.no_interval}).", None
    interval = f"the 95% interval runs from {printed(gap.low, digits)} to {printed(gap.high, digits)}"
    return f"{lead}. That is {'outside' if gap.low > 0 else 'within'} the noise: {interval}.", gap.low > 0
