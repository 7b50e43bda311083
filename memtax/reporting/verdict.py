"""Who leads, and whether the lead is outside the noise, in words."""

from __future__ import annotations

from dataclasses import dataclass

from memtax.analysis.frame_0 import frame_0_decides, frame_0_note
from memtax.analysis.leaderboard import (
    SUITE_HAS_NO_INTERVAL,
    Leaderboard,
    MethodRow,
    columns_among,
    digits_of,
    leaderboard,
)
from memtax.analysis.means import mean_left
from memtax.analysis.notes import RETRACE_NOTE, retraces
from memtax.analysis.statistics import estimate, scene_of
from memtax.core.errors import some
from memtax.metrics.columns import GAIN, Column, aligned_name
from memtax.metrics.memory import GAIN_WITHOUT_MEMORY
from memtax.reporting.cells import printed

_AS_FAR = 2 / 3


@dataclass(frozen=True)
class Lead:
    headline: str
    details: list[str]
    clear: bool | None = None
    """Whether the lead is outside the noise. None where that cannot be told."""


def verdict(board: Leaderboard, column: Column, seed: int) -> Lead:
    if not (ranking := board.ranking(column)):
        reasons = (row.scores[column.name].unranked for row in board.rows if column.name in row.scores)
        details = [f"{reason[0].upper()}{reason[1:]}." for reason in dict.fromkeys(reasons) if reason]
        return Lead(f"No method is ranked on {column.title}.", details[:1])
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
    if column.name == GAIN and means[leader.name] <= GAIN_WITHOUT_MEMORY:
        detail = f"The best revisit gain is {leader.label}'s {best}. Without memory, it can be {GAIN_WITHOUT_MEMORY}."
        return Lead("No ranked method shows memory here.", [detail, *aside])
    if not others:
        return Lead(f"{leader.label} is the only method ranked on {column.title}, with {best}.", aside)
    if tied := [row for row in others if row.scores[column.name].rank == 1]:
        return _tie(board, [leader, *tied], column, aside, seed)
    leads = "remembers best: its revisit gain is" if column.name == GAIN else f"leads on {column.title}, with"
    detail, clear = _gap(leader, others[0], column, seed)
    if column.name == GAIN and (easier := _looks_away_less(leader, others[0])):
        return Lead(f"{leader.label} has the highest revisit gain, {best}, but looks away less.", [easier, *aside])
    return Lead(f"{leader.label} {leads} {best}.", [detail, *aside], clear)


def _looks_away_less(leader: MethodRow, second: MethodRow) -> str | None:
    """Where no path or lens is known, a short turn costs nothing, and leaves less to remember."""
    has_a_path = all(result.camera and result.camera.command for result in leader.results)
    if has_a_path and "short turn" not in leader.flags:
        return None
    own, other = mean_left(leader.results), mean_left(second.results)
    if own is None or other is None or own >= _AS_FAR * other:
        return None
    return (
        f"It takes {own:.0%} of the view out of the picture, and {second.label} takes {other:.0%}, so their gains do "
        "not compare. With the commanded poses and `hfov`, a turn that is too short loses its gain."
    )


def closeness_column(board: Leaderboard) -> Column | None:
    """The aligned score that says whose memory is the more faithful, where gains tie."""
    known = columns_among(row.stored for row in board.rows)
    return next((known[name] for name in map(aligned_name, ("ssim", "lpips", "psnr")) if name in known), None)


def _tie(board: Leaderboard, tied: list[MethodRow], column: Column, aside: list[str], seed: int) -> Lead:
    names = f"{', '.join(row.label for row in tied[:-1])} and {tied[-1].label}"
    ends = dict.fromkeys(printed(row.scores[column.name].value, digits_of(column)) for row in (tied[-1], tied[0]))
    headline = f"{names} tie on {column.title}, with {' to '.join(ends)}."
    if column.name == "psnr" and frame_0_decides(tied[0].results, tied[1].results):
        return Lead(headline, [frame_0_note(tied[0].name, tied[1].name), *aside], False)
    if column.name == GAIN and (aligned := closeness_column(board)):
        closeness = leaderboard([row.stored for row in tied], [aligned], board.task)
        if len(ranking := closeness.ranking(aligned)) == len(tied) and ranking[1].scores[aligned.name].rank != 1:
            best = printed(ranking[0].scores[aligned.name].value, digits_of(aligned))
            faithful = (
                f"How faithful a memory is shows in {aligned.name}, though blur and low contrast raise it. "
                f"{ranking[0].name} leads there, with {best}."
            )
            return Lead(headline, [faithful, _gap(ranking[0], ranking[1], aligned, seed)[0], *aside], False)
    return Lead(headline, aside, False)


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
