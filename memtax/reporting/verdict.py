"""Who leads, and whether the lead is outside the noise, in words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from memtax.analysis.compare import scene_of
from memtax.analysis.statistics import estimate
from memtax.core.errors import some
from memtax.metrics.columns import Column
from memtax.reporting.standings import Standing, printed


@dataclass(frozen=True)
class Verdict:
    headline: str
    details: list[str]
    clear: bool | None = None
    """Whether the lead is outside the noise. None where that cannot be told."""


def verdict(standings: Sequence[Standing], column: Column) -> Verdict:
    means = {one.name: score.value for one in standings if (score := one.score(column))}
    order = sorted(
        (one for one in standings if one.name in means), key=lambda one: -column.shown_sign * means[one.name]
    )
    if not (ranked := [one for one in order if one.ranked]):
        return Verdict(f"No method is ranked on {column.title}.", [])
    leader, best = ranked[0], printed(means[ranked[0].name], column)
    above = [one.label for one in order[: order.index(leader)]]
    aside = [f"Scoring better, and taking no place: {some(above)}."] if above else []
    if len(ranked) == 1:
        return Verdict(f"{leader.label} is the only method ranked on {column.title}, with {best}.", aside)
    second = ranked[1]
    if best == printed(means[second.name], column):
        return Verdict(f"{leader.label} and {second.label} tie on {column.title}, with {best}.", aside, False)
    lead, clear = _lead(leader, second, column)
    return Verdict(f"{leader.label} leads on {column.title}, with {best}.", [lead, *aside], clear)


def _lead(leader: Standing, second: Standing, column: Column) -> tuple[str, bool | None]:
    gaps, scenes = [], []
    for sample, result in leader.stored.results.items():
        ours, theirs = result.get(column.name), second.stored.results[sample].get(column.name)
        if ours is not None and theirs is not None:
            gaps.append(column.sign * (ours - theirs))
            scenes.append(scene_of(result))
    if not gaps:
        return f"No sample has this score for both it and {second.label}.", None
    gap = estimate(gaps, scenes, seed=leader.seed)
    lead = f"Its lead over {second.label} is {printed(gap.value, column)}, on {len(gaps)} sample{'s' * (len(gaps) > 1)}"
    if gap.low is None or gap.high is None:
        return f"{lead}. Whether that is noise cannot be told ({gap.no_interval}).", None
    interval = f"the 95% interval runs from {printed(gap.low, column)} to {printed(gap.high, column)}"
    return f"{lead}. That is {'outside' if gap.low > 0 else 'within'} the noise: {interval}.", gap.low > 0
