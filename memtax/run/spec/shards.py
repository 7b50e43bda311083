"""Splitting a run among machines."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

from memtax.core.errors import ConfigError
from memtax.run.spec.case_spec import CaseSpec


def parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d{1,6})\s*/\s*(\d{1,6})\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise ConfigError(f"--memtax-shard is '{text}'. Give I/N with I from 1 to N, such as 1/3.")
    return int(match[1]), int(match[2])


def shard(specs: Sequence[CaseSpec], index: int, count: int) -> list[CaseSpec]:
    """Shard `index` of `count`, from 1. It depends on the selection alone, never on what is stored.

    A case costs its frames. Methods differ in speed by unknown factors, so each method is spread evenly by itself.
    The imported videos of one sample stay together, because they share the work on its ground truth.
    """
    units: dict[str, dict[tuple[str, str], list[CaseSpec]]] = defaultdict(lambda: defaultdict(list))
    for spec in specs:
        method = "" if spec.method.imported else spec.method.name
        units[method][spec.suite, spec.place].append(spec)

    totals, mine = [0] * count, set()
    for method in sorted(units):
        loads = [0] * count
        for _, unit in sorted(units[method].items(), key=lambda item: (-_cost(item[1]), item[0])):
            target = min(range(count), key=lambda shard: (loads[shard], totals[shard]))
            loads[target] += _cost(unit)
            totals[target] += _cost(unit)
            if target == index - 1:
                mine.update(unit)
    return [spec for spec in specs if spec in mine]


def _cost(unit: list[CaseSpec]) -> int:
    return sum(spec.sample.frames for spec in unit)
