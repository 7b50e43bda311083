"""Short labels for the values of a sweep, and for the methods that it makes."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from memtax.analysis.folders import short_labels
from memtax.store.layout import MethodResults
from memtax.store.schema import Sweep


def value_labels(values: Sequence[Any]) -> list[str]:
    """Of paths, only what tells them apart is left: `step_2000`."""
    words = short_labels(
        [value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) for value in values]
    )
    stems = [re.sub(r"\.[A-Za-z]+$", "", word) for word in words]
    return stems if len(set(stems)) == len(set(words)) else words


def method_labels(methods: Iterable[MethodResults], names: Mapping[str, str]) -> dict[str, str]:
    """Labels like `mine (checkpoint = step_2000)`, for swept methods that need one.

    A method needs one if `names` has a display name for its sweep, or if its own name spells out a whole path.
    """
    sweeps = defaultdict[tuple[str, ...], dict[str, dict[str, Any]]](dict)
    for stored in methods:
        if sweep := stored.manifest.method_info.sweep:
            _, at, folder = stored.manifest.method.partition("@")
            sweeps[(sweep.of, at + folder, *sweep.values)][stored.manifest.method] = sweep.values
    labels = {}
    for (title, folder, *options), members in sweeps.items():
        words = {option: value_labels([values[option] for values in members.values()]) for option in options}
        for index, (name, values) in enumerate(members.items()):
            paths = [value for value in values.values() if isinstance(value, str) and "/" in value]
            if title in names or any(_letters(path) in _letters(name) for path in paths):
                settings = ", ".join(_setting(option, words[option][index]) for option in options)
                labels[name] = f"{names.get(title, title)}{folder} ({settings})"
    return labels


def with_sweep_named(stored: MethodResults, names: Mapping[str, str]) -> MethodResults:
    """With its sweep under the display name that `names` has for it, if any."""
    info = stored.manifest.method_info
    if not info.sweep or info.sweep.of not in names:
        return stored
    info = info.model_copy(update={"sweep": Sweep(of=names[info.sweep.of], values=info.sweep.values)})
    return replace(stored, manifest=stored.manifest.model_copy(update={"method_info": info}))


def _setting(option: str, word: str) -> str:
    """`checkpoint-20` says by itself what it is."""
    return word if word.startswith(option) else f"{option} = {word}"


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text)
