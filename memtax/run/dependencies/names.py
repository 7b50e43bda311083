"""The paths that a method's table gives, and names for files that survive a move of any of them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from memtax.config.values import locate
from memtax.core.files import user_path
from memtax.core.text import texts_in
from memtax.models.process.tracer import upwards
from memtax.run.spec.arguments import path_arguments
from memtax.run.spec.method import Method


class FileNames:
    """A name starts with the nearest of `repo:`, `code:` (the adapter's or script's folder), `project:`, `hub:`, and
    the table's weights, such as `option checkpoint:`. The rest is quoted as in a URL.

    A file outside these has two names, its absolute path and one from the project, since it may or may not move along.
    """

    def __init__(self, method: Method, weights: Mapping[str, str]) -> None:
        """`weights` is the fingerprint's."""
        self.project = method.config_file.parent
        self.weights = [Path(path) for path in weights.values()]
        self.watched = list(method.table.watch)
        self.table = _table_paths(method)
        """Those of the options, the command and `repo`. They need not exist."""
        self.homes = method.homes()
        anchors = {"repo:": method.table.repo, "code:": method.code_folder(), "project:": self.project}
        anchors |= {"hub:": _hub_cache()} | {f"{where}:": Path(path) for where, path in weights.items()}
        self._anchors = {anchor: str(path) for anchor, path in anchors.items() if path}
        # A process knows its working folder only with the links resolved.
        self._anchor_at: dict[str, str] = {}
        for anchor, path in self._anchors.items():
            for spelling in (path, os.path.realpath(path)):
                self._anchor_at.setdefault(spelling, anchor)
        self._real_project = os.path.realpath(self.project)
        self._table, self._watched = spellings(self.table), spellings(self.watched)
        self._paths: dict[str, Path | None] = {}

    def names(self, path: str | Path) -> list[str]:
        path = str(path)
        for place in upwards(path):
            if place in self._anchor_at:
                return [self._anchor_at[place] + _quoted(path[len(place) + 1 :])]
        return [_quoted(path), _quoted(os.path.relpath(path, self._real_project))]

    def entries(self, kind: str, path: str | Path) -> list[str]:
        return [name if kind == "file" else f"{kind} {name}" for name in self.names(path)]

    def path(self, name: str) -> Path | None:
        """None if the method no longer has the name's folder."""
        if name not in self._paths:
            anchor, colon, rest = name.rpartition(":")
            start = self._anchors.get(anchor + colon) if colon else self._real_project
            relative = os.fsdecode(unquote_to_bytes(rest))
            self._paths[name] = Path(os.path.normpath(Path(start, relative))) if start else None
        return self._paths[name]

    def shown(self, path: Path) -> str:
        """As the user would write it in the config."""
        for start in (self.project, self._real_project):
            if path.is_relative_to(start):
                return str(path.relative_to(start))
        return str(path)

    def is_outside(self, path: Path) -> bool:
        """Another machine may lack such a file."""
        return not any(place in self.homes for place in upwards(str(path)))

    def table_path_of(self, path: Path) -> str | None:
        """The nearest path of the table that it is at or under."""
        return next((place for place in upwards(str(path)) if place in self._table), None)

    def is_watched(self, path: Path) -> bool:
        return not self._watched.isdisjoint(upwards(str(path)))


def spellings(paths: Iterable[Path]) -> set[str]:
    return {spelling for path in paths for spelling in (str(path), os.path.realpath(path))}


def _table_paths(method: Method) -> list[Path]:
    project = method.config_file.parent
    paths = [locate(text, project) for text in texts_in(method.options) if text and text.isprintable()]
    paths += [argument.path for argument in path_arguments(method.table, project)]
    if method.table.repo:
        paths.append(method.table.repo)
    return list(dict.fromkeys(paths))


def _hub_cache() -> Path:
    """Where the hub's client looks."""
    cache = user_path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    home = user_path(os.environ.get("HF_HOME") or cache / "huggingface")
    return user_path(os.environ.get("HF_HUB_CACHE") or os.environ.get("HUGGINGFACE_HUB_CACHE") or home / "hub")


def _quoted(path: str) -> str:
    """A file's name need not be valid text, and may hold a colon."""
    return quote(os.fsencode(path), safe="/ ")
