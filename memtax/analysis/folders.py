"""Reading one results folder or several as one list of methods."""

from __future__ import annotations

import math
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from memtax.config import Config, find_config, project_root, read_config
from memtax.core.errors import ConfigError, MemtaxError
from memtax.core.files import PathLike, user_path
from memtax.core.progress import progress
from memtax.core.text import by_number
from memtax.store.layout import MethodResults, method_folders, read_method
from memtax.store.schema import MethodInfo

Folders = PathLike | Sequence[PathLike]


def folder_paths(results: Folders) -> list[Path]:
    """Absolute, and each folder once."""
    given = [results] if isinstance(results, str | os.PathLike) else results
    paths: dict[Path, Path] = {}
    for folder in given:
        path = user_path(folder).absolute()
        paths.setdefault(path.resolve(), path)
    if not paths:
        raise ConfigError("No results folder was given. Name one or more.")
    return list(paths.values())


def read_folders(paths: Sequence[Path], read: Callable[[Path], MethodResults] = read_method) -> list[MethodResults]:
    """A method's name that several folders have becomes `name@folder` in each."""
    folders = [(path, folder) for path in paths for folder in method_folders(path)]
    found, homes = [], defaultdict[str, set[Path]](set)
    with progress("Reading results") as update:
        for path, folder in folders:
            stored = read(folder)
            found.append((path, stored))
            homes[stored.manifest.method].add(path)
            update(len(found), len(folders))
    found.sort(key=lambda pair: (pair[1].manifest.suite, method_order(pair[1])))
    labels = dict(zip(paths, short_labels([str(path.resolve()) for path in paths]), strict=True))
    methods = []
    for path, stored in found:
        name = stored.manifest.method
        methods.append(renamed(stored, f"{name}@{labels[path]}") if len(homes[name]) > 1 else stored)
    return methods


def method_order(stored: MethodResults) -> tuple[tuple[str, str], list[tuple[float, tuple[str, str]]]]:
    """A sort key: by name, and within a sweep by its values."""
    sweep = stored.manifest.method_info.sweep
    if not sweep:
        return by_number(own_name(stored.manifest.method)), []
    values = [
        (value, ("", "")) if isinstance(value, int | float) else (math.inf, by_number(str(value)))
        for value in sweep.values.values()
    ]
    return by_number(sweep.of), values


def renamed(stored: MethodResults, name: str) -> MethodResults:
    return replace(stored, manifest=stored.manifest.model_copy(update={"method": name}))


def own_name(name: str) -> str:
    """A method's name in its own folder."""
    return name.partition("@")[0]


def short_labels(paths: Sequence[str]) -> list[str]:
    """The fewest neighbouring parts of each path that tell it from the others: `step_2000` of `a/step_2000/ema.pt`."""
    parts = [[part for part in path.split("/") if part] for path in paths]
    longest = max(map(len, parts))
    for length in range(1, longest + 1):
        for skipped in range(longest - length + 1):
            labels = ["/".join(own[: max(len(own) - skipped, 0)][-length:]) for own in parts]
            if all(labels) and len(set(labels)) == len(set(paths)):
                return labels
    return list(paths)


def never_run(out: Path, methods: Sequence[MethodResults]) -> list[MethodResults]:
    """An empty entry for each method of this folder's config, on each suite where it has not been run."""
    config = _config_of(out)
    if config is None:
        return []
    own = [stored.manifest for stored in methods if stored.folder.parent == out and not stored.released]
    suites = {manifest.suite: manifest for manifest in own if manifest.demo == config.data.demo}
    known = {(own_name(stored.manifest.method), stored.manifest.suite) for stored in methods}
    blank = {"samples": [], "seeds": [], "method_info": MethodInfo(kind="generated")}
    empty = []
    for name, table in config.methods.items():
        lacking = [suite for suite in suites if (name, suite) not in known]
        # Imported videos may well be of one suite only.
        if table.videos and len(lacking) < len(suites):
            continue
        for suite in lacking:
            empty.append(MethodResults(out / name, suites[suite].model_copy(update={"method": name, **blank}), {}, {}))
    return empty


def _config_of(out: Path) -> Config | None:
    """The config whose results go to this folder: the current project's, or the one beside the folder."""
    for root in (project_root(), out.parent):
        with suppress(MemtaxError):
            config = read_config(find_config(root))
            if config.out.resolve() == out.resolve():
                return config
    return None
