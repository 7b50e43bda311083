"""Who leads, and whether the lead is outside the noise, in words."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from memtax.analysis.frame_0 import frame_0_decides, frame_0_note
from memtax.analysis.leaderboard import (
    SUITE_HAS_NO_INTERVAL,
    Leaderboard,
    MethodRow,
    columns_among,
    digits_of,
    leaderboard,
)
from memtax.analysis.means import having, mean_left, score_range
from memtax.analysis.rewinding import rewinding_caveat
from memtax.analysis.statistics import SAME_IN_EVERY_SCENE, estimate, scene_of
from memtax.core.errors import listed, quantity, some
from memtax.metrics.columns import GAIN, GAIN_COLUMN, Column, aligned_name
from memtax.metrics.memory import GAIN_WITHOUT_MEMORY
from memtax.reporting.cells import printed

_AS_FAR = 2 / 3
"""Two gains compare only if the leader looks away at least this far, as a share of how far the second does."""
_ROUNDING = 1e-9
_MOST_REASONS = 3


@dataclass(frozen=True)
class Lead:
    headline: str
    details: list[str]
    clear: bool | None = None
    """Whether the lead is outside the noise. None where that cannot be told."""
    leaders: list[str] = field(default_factory=list)
    """The methods in first place. Empty where nobody can be said to win."""
    caveat: str | None = None
    """That playing a video backwards could explain the leaders' gain."""


def memory_verdict(board: Leaderboard, seed: int, spin_gains: Mapping[str, float]) -> Lead:
    """Who remembers best. `spin_gains` is as `gains_on_spin` gives it."""
    if unmeasured := memory_not_measured(board):
        return unmeasured
    lead = verdict(board, GAIN_COLUMN, seed)
    leaders = [row.stored for row in board.rows if row.name in lead.leaders]
    return replace(lead, caveat=rewinding_caveat(leaders, spin_gains))


def memory_not_measured(board: Leaderboard) -> Lead | None:
    """Why no method has a revisit gain here, if none has."""
    if any(GAIN in row.scores for row in board.rows):
        return None
    results = [result for row in board.rows for result in row.results]
    reasons = Counter(result.revisits.reason for result in results if result.revisits and result.revisits.reason)
    if board.dataset.source:
        why, fix = "a release has no revisit gain", "`memtax init --from-release` sets up a run that measures it."
    elif not results:
        why, fix = "no sample has a result", "`pytest benchmarks` scores them, or says why it cannot."
    elif not any(row.stored.manifest.scoring.revisit_gain for row in board.rows):
        why, fix = "these videos were scored without the revisit gain", "Run again, with `revisit_gain = true`."
    else:
        why = reasons.most_common(1)[0][0] if reasons else "no video has a revisit gain"
        fix = "Memory shows only where the camera looks away and comes back."
    return Lead(f"Memory was not measured: {why}.", [fix])


def verdict(board: Leaderboard, column: Column, seed: int) -> Lead:
    if not (ranking := board.ranking(column)):
        return Lead(f"No method is ranked on {column.title}.", _why_nobody_is_ranked(board, column))
    leader, *others = ranking
    best = printed(leader.scores[column.name].value, digits_of(column))
    aside = _better_but_unranked(board, leader, column)
    tied = [row for row in others if row.scores[column.name].rank == 1]
    if column.name == GAIN and [leader, *tied][-1].scores[GAIN].value <= GAIN_WITHOUT_MEMORY:
        detail = f"The best revisit gain is {leader.name}'s {best}, and chance can give about {GAIN_WITHOUT_MEMORY}."
        return Lead("No ranked method shows memory here.", [detail, *aside])
    if not others and column.name == GAIN:
        detail, clear = _against_chance(leader, seed)
        headline = f"{leader.name} is the only ranked method: its revisit gain is {best}."
        return Lead(headline, [detail, *aside], clear, [leader.name])
    if not others:
        return Lead(f"{leader.name} is the only method ranked on {column.title}, with {best}.", aside)
    if tied:
        return _tie(board, [leader, *tied], column, aside, seed)
    if column.name == GAIN and (easier := _looks_away_less(leader, others[0])):
        return Lead(f"{leader.name} has the highest revisit gain, {best}, but looks away less.", [easier, *aside])
    leads = "remembers best: its revisit gain is" if column.name == GAIN else f"leads on {column.title}, with"
    detail, clear = _gap(leader, others[0], column, seed)
    return Lead(f"{leader.name} {leads} {best}.", [detail, *aside], clear, [leader.name])


def closeness_column(board: Leaderboard) -> Column | None:
    """The aligned score that says whose memory is the more faithful, where gains tie."""
    known = columns_among(row.stored for row in board.rows)
    return next((known[name] for name in map(aligned_name, ("ssim", "lpips", "psnr")) if name in known), None)


def _why_nobody_is_ranked(board: Leaderboard, column: Column) -> list[str]:
    reasons = []
    for row in board.rows:
        score = row.scores.get(column.name)
        if row.unranked:
            reasons.append(row.unranked.fact)
        elif score and score.unranked:
            reasons.append(f"{score.unranked[0].upper()}{score.unranked[1:]}.")
        else:
            reasons.append("These samples have no such score.")
    return list(dict.fromkeys(reasons))[:_MOST_REASONS]


def _against_chance(row: MethodRow, seed: int) -> tuple[str, bool | None]:
    """With no rival, the question is whether it remembers at all."""
    results = having(row.results, GAIN_COLUMN)
    gains, scenes = [result.get(GAIN) or 0 for result in results], list(map(scene_of, results))
    gain = estimate(gains, scenes, seed=seed, floor=0.0, ceiling=1.0)
    chance = f"Chance can give {GAIN_WITHOUT_MEMORY}"
    if gain.no_interval == SAME_IN_EVERY_SCENE:
        return f"{chance}. This is memory, outside the noise: it is the same in all {len(set(scenes))} scenes.", True
    if gain.low is None or gain.high is None:
        return f"{chance}. Whether the rest is noise cannot be told ({gain.no_interval}).", None
    clear = gain.low > GAIN_WITHOUT_MEMORY
    interval = f"the 95% interval runs from {gain.low:.3f} to {gain.high:.3f}"
    return f"{chance}. {'This is memory, outside' if clear else 'The rest is within'} the noise: {interval}.", clear


def _better_but_unranked(board: Leaderboard, leader: MethodRow, column: Column) -> list[str]:
    def beats_the_leader(row: MethodRow) -> bool:
        score = row.scores.get(column.name)
        return score is not None and column.shown_sign * (score.value - leader.scores[column.name].value) > 0

    sentences = []
    if better := [row.name for row in board.rows if beats_the_leader(row)]:
        sentences.append(f"Scoring better, but not ranked: {some(better)}.")
    if board.still and board.still.counts == leader.counts and beats_the_leader(board.still):
        held = printed(board.still.scores[column.name].value, digits_of(column))
        sentences.append(f"Doing nothing scores better than any ranked method: the first frame, repeated, gets {held}.")
    return sentences


def _looks_away_less(leader: MethodRow, second: MethodRow) -> str | None:
    """Where no path or lens is known, a short turn costs nothing, and leaves less to remember."""
    has_a_path = all(result.camera and result.camera.command for result in leader.results)
    if has_a_path and "short turn" not in leader.flags:
        return None
    own, other = mean_left(leader.results), mean_left(second.results)
    if own is None or other is None or own >= _AS_FAR * other:
        return None
    return (
        f"It takes {own:.0%} of the view out of the picture, and {second.name} takes {other:.0%}, so their gains do "
        "not compare. With the commanded poses and `hfov`, a turn that is too short loses its gain."
    )


def _tie(board: Leaderboard, tied: list[MethodRow], column: Column, aside: list[str], seed: int) -> Lead:
    names = [row.name for row in tied]
    ends = dict.fromkeys(printed(row.scores[column.name].value, digits_of(column)) for row in (tied[-1], tied[0]))
    headline, details = f"{listed(names)} tie on {column.title}, with {' to '.join(ends)}.", []
    if column.name == "psnr" and frame_0_decides(tied[0].results, tied[1].results):
        details = [frame_0_note(names[0], names[1])]
    if column.name == GAIN:
        headline = f"{listed(names)} remember best, and tie: their revisit gain is {' to '.join(ends)}."
        details = _whose_memory_is_more_faithful(board, tied, seed)
    clear = None
    if behind := board.ranking(column)[len(tied) :]:
        sentence, clear = _gap(tied[-1], behind[0], column, seed, whose=f"{names[-1]}'s")
        details.insert(0, sentence)
    return Lead(headline, [*details, *aside], clear, names)


def _whose_memory_is_more_faithful(board: Leaderboard, tied: list[MethodRow], seed: int) -> list[str]:
    if not (aligned := closeness_column(board)):
        return []
    ranking = leaderboard([row.stored for row in tied], [aligned], board.task).ranking(aligned)
    if len(ranking) < len(tied) or ranking[1].scores[aligned.name].rank == 1:
        return []
    best = printed(ranking[0].scores[aligned.name].value, digits_of(aligned))
    faithful = (
        f"How faithful a memory is shows in {aligned.name}, though blur and low contrast raise it. "
        f"{ranking[0].name} leads there, with {best}."
    )
    return [faithful, _gap(ranking[0], ranking[1], aligned, seed)[0]]


def _gap(
    leader: MethodRow, second: MethodRow, column: Column, seed: int, whose: str = "Its"
) -> tuple[str, bool | None]:
    """A sentence on the lead over the samples that both have, and whether it is outside the noise."""
    gaps, results = [], []
    for sample in sorted(leader.stored.results.keys() & second.stored.results.keys()):
        result = leader.stored.results[sample]
        ours, theirs = result.get(column.name), second.stored.results[sample].get(column.name)
        if ours is not None and theirs is not None:
            gaps.append(column.sign * (ours - theirs))
            results.append(result)
    if not gaps:
        why = SUITE_HAS_NO_INTERVAL if column.kind == "suite" else "no sample has this score for both"
        return f"Whether {leader.name}'s lead over {second.name} is noise cannot be told: {why}.", None
    scenes = list(map(scene_of, results))
    least, most = score_range(results, column)
    gap = estimate(gaps, scenes, seed=seed).within(most - least)
    samples = quantity(len(gaps), "sample")
    if gap.value <= _ROUNDING:
        return f"On the {samples} with a score for both, {leader.name} does not lead {second.name}.", None
    digits = _digits_to_show(gap.value, digits_of(column))
    lead = f"{whose} lead over {second.name} is {printed(gap.value, digits)}, on {samples}"
    if gap.no_interval == SAME_IN_EVERY_SCENE:
        return f"{lead}. That is outside the noise: it is the same in each of the {len(set(scenes))} scenes.", True
    if gap.low is None or gap.high is None:
        return f"{lead}. Whether that is noise cannot be told ({gap.no_interval}).", None
    if gap.low > 0:
        digits = _digits_to_show(gap.low, digits)
    interval = f"the 95% interval runs from {printed(gap.low, digits)} to {printed(gap.high, digits)}"
    return f"{lead}. That is {'outside' if gap.low > 0 else 'within'} the noise: {interval}.", gap.low > 0


def _digits_to_show(value: float, usual: int) -> int:
    """Enough decimals that a value above 0 does not print as 0."""
    return usual if round(value, usual) else -math.floor(math.log10(value))
