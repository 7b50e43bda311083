"""Comparisons, as a terminal shows them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from memtax.analysis.compare import CAVEATS, NO_SEEDS, Comparison, Effect
from memtax.analysis.footing import DEMO_NOTE, dataset_name
from memtax.analysis.statistics import Estimate
from memtax.metrics.columns import Column, column_named
from memtax.store.released.records import AS_RELEASED, RELEASED_NOTE

_HEADER = (
    "method",
    "group",
    "metric",
    "samples",
    "scenes",
    "benefit",
    "tax",
    "net",
    "wins",
    "losses",
    "ties",
    "seed noise",
)
_SEEDS = "Seed noise is the benefit, and the equal tax, that two equal methods would show with this many seeds."
_RELEASED_SEEDS = "Seed noise alone gives some benefit and some tax, and a release has one video for each sample."
_LEGEND = "Brackets hold 95% intervals from a paired bootstrap over scenes. A clip without a scene counts as one."


def comparison_text(comparisons: Sequence[Comparison], *, by_task: bool, metrics: Sequence[str] = ()) -> str:
    """Without `metrics`, the metrics themselves are shown, with the SSIM gain and the last phase."""
    sections = defaultdict(list)
    for comparison in comparisons:
        title = f"{dataset_name(comparison.suite, comparison.demo)}, against {comparison.reference}"
        title += f", {AS_RELEASED}" * comparison.released
        sections[title].append(comparison)
    lines = []
    for title, members in sections.items():
        shown = [(one.method, effect) for one in members for effect in _shown(one, by_task, metrics)]
        notes = [note for one in members for note in one.notes]
        notes += [
            f"No interval: {value.no_interval}."
            for _, effect in shown
            for value in (effect.benefit, effect.tax, effect.net)
            if value.no_interval
        ]
        lines += [title, *_aligned([_cells(*row) for row in shown]), *(f"- {n}" for n in dict.fromkeys(notes)), ""]
    demo = [DEMO_NOTE] if any(comparison.demo for comparison in comparisons) else []
    seeded = any(effect.seed_noise is not None for comparison in comparisons for effect in comparison.effects)
    released = [comparison.released for comparison in comparisons]
    seeds = _SEEDS if seeded else _RELEASED_SEEDS if all(released) else NO_SEEDS
    return "\n".join([*lines, *demo, *[RELEASED_NOTE] * any(released), _LEGEND, seeds, *CAVEATS])


def _shown(comparison: Comparison, by_task: bool, metrics: Sequence[str]) -> list[Effect]:
    effects = [one for one in comparison.effects if (one.metric in metrics if metrics else _column(one).headline)]
    pooled = {effect.metric for effect in effects if effect.group == "all"}
    return [effect for effect in effects if by_task or effect.group == "all" or effect.metric not in pooled]


def _column(effect: Effect) -> Column:
    return column_named(effect.metric)


def _cells(method: str, effect: Effect) -> list[str]:
    digits = _column(effect).digits
    return [
        *(method, effect.group, _column(effect).title, str(effect.samples), str(effect.scenes)),
        *(_with_interval(effect.benefit, f".{digits}f"), _with_interval(effect.tax, f".{digits}f")),
        _with_interval(effect.net, f"+.{digits}f"),
        *map(str, (effect.wins, effect.losses, effect.ties)),
        "" if effect.seed_noise is None else f"{effect.seed_noise:.{digits}f}",
    ]


def _with_interval(found: Estimate, spec: str) -> str:
    interval = "" if found.no_interval else f" [{found.low:{spec}}, {found.high:{spec}}]"
    return f"{found.value:{spec}}{interval}"


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    if not rows:
        return []
    header = _HEADER if any(row[-1] for row in rows) else (*_HEADER[:-1], "")
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in (header, *rows)]
