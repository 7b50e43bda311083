"""Comparisons, as a terminal shows them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from memtax.analysis.compare import CAVEATS, METRIC_NAMES, Comparison, Effect
from memtax.analysis.footing import DEMO_NOTE, dataset_name
from memtax.analysis.statistics import Estimate

_HEADER = ("method", "group", "metric", "samples", "scenes", "benefit", "tax", "net", "wins", "losses", "ties")
_LEGEND = "Brackets hold 95% intervals from a paired bootstrap over scenes. A clip without a scene counts as one."


def comparison_text(comparisons: Sequence[Comparison], *, by_task: bool) -> str:
    sections = defaultdict(list)
    for comparison in comparisons:
        title = f"{dataset_name(comparison.suite, comparison.demo)}, against {comparison.reference}"
        sections[title].append(comparison)
    lines = []
    for title, members in sections.items():
        shown = [(one.method, effect) for one in members for effect in _shown(one, by_task)]
        notes = [note for one in members for note in one.notes]
        notes += [
            f"No interval: {value.no_interval}."
            for _, effect in shown
            for value in (effect.benefit, effect.tax, effect.net)
            if value.no_interval
        ]
        lines += [title, *_aligned([_cells(*row) for row in shown]), *(f"- {n}" for n in dict.fromkeys(notes)), ""]
    demo = [DEMO_NOTE] if any(comparison.demo for comparison in comparisons) else []
    return "\n".join([*lines, *demo, _LEGEND, *CAVEATS])


def _shown(comparison: Comparison, by_task: bool) -> list[Effect]:
    pooled = [effect for effect in comparison.effects if effect.group == "all"]
    return comparison.effects if by_task or not pooled else pooled


def _cells(method: str, effect: Effect) -> list[str]:
    digits = 2 if effect.metric == "psnr" else 4
    return [
        *(method, effect.group, METRIC_NAMES[effect.metric], str(effect.samples), str(effect.scenes)),
        *(_with_interval(effect.benefit, f".{digits}f"), _with_interval(effect.tax, f".{digits}f")),
        _with_interval(effect.net, f"+.{digits}f"),
        *map(str, (effect.wins, effect.losses, effect.ties)),
    ]


def _with_interval(found: Estimate, spec: str) -> str:
    interval = "" if found.no_interval else f" [{found.low:{spec}}, {found.high:{spec}}]"
    return f"{found.value:{spec}}{interval}"


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    if not rows:
        return []
    widths = [max(map(len, column)) for column in zip(_HEADER, *rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in (_HEADER, *rows)]
