"""The files that a model was seen to read and that its fingerprint does not cover, by names that survive a move."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from urllib.parse import quote, unquote, unquote_to_bytes

from memtax.core.errors import some
from memtax.run.context import Context
from memtax.run.identity import Version
from memtax.run.method import Method
from memtax.store.digests import ABSENT, key_of, stamp

_OUTSIDE = ("/", "../")


class FilesRead:
    """A name starts with the nearest of `repo:`, `code:` (the adapter's or script's folder) and `project:`.

    A file outside these has two names, its path and its way from the project, since it may or may not move along.
    """

    def __init__(self, method: Method, context: Context) -> None:
        self._method = method
        self._context = context

    @cached_property
    def _anchors(self) -> dict[str, Path]:
        method = self._method
        found = {"repo:": method.table.repo, "code:": method.code_folder(), "project:": method.config_file.parent}
        return {anchor: folder for anchor, folder in found.items() if folder}

    @cached_property
    def _prefixes(self) -> list[tuple[str, str]]:
        """The nearest first. A process knows its working folder only with the links resolved."""
        deepest = sorted(self._anchors.items(), key=lambda item: -len(item[1].resolve().parts))
        return [(anchor, f"{one}/") for anchor, folder in deepest for one in (folder, folder.resolve())]

    def name(self, path: str) -> str:
        found = ((anchor, path.removeprefix(start)) for anchor, start in self._prefixes if path.startswith(start))
        anchor, rest = next(found, ("", path))
        return anchor + _quoted(rest)

    def names(self, path: str) -> list[str]:
        if not (name := self.name(path)).startswith(_OUTSIDE):
            return [name]
        return [name, _quoted(os.path.relpath(path, self._anchors["project:"].resolve()))]

    def changes(self, recorded: Mapping[str, str]) -> list[str]:
        """A phrase for those of a video's files that have changed. Another machine may lack the outside ones."""
        changed: dict[object, str] = {}
        for name, digest in recorded.items():
            now = self.pin(name).digest
            if now != digest and not (now == ABSENT and name.startswith(_OUTSIDE)):
                changed.setdefault(self._path(name) or name, unquote(name.rpartition(":")[2]))
        return [some(changed.values(), 3)] if changed else []

    def as_of_today(self, recorded: Mapping[str, str]) -> dict[str, str]:
        return {name: self.pin(name).digest for name in recorded}

    def pin(self, name: str, seen: Version | None = None) -> Version:
        """The version that counts for the whole run: the first that a model was `seen` to read, or that was on disk."""
        return self._context.cache.get(self._pin_name(name), Version, lambda: seen or self._on_disk(name))

    def is_pinned(self, name: str) -> bool:
        return self._context.cache.has(self._pin_name(name))

    def _pin_name(self, name: str) -> str:
        return f"loaded/{self._method.name}/{key_of(name)}"

    def _on_disk(self, name: str) -> Version:
        path = self._path(name)
        if path is None or not os.path.isfile(path):  # noqa: PTH113 (never raises)
            return Version(stamp=ABSENT, digest=ABSENT)
        return Version(stamp=stamp(path), digest=self._context.digests.of(path))

    def _path(self, name: str) -> Path | None:
        anchor, colon, rest = name.rpartition(":")
        folder = self._anchors.get(anchor + colon or "project:")
        return folder and Path(os.path.normpath(folder.resolve() / os.fsdecode(unquote_to_bytes(rest))))


def _quoted(path: str) -> str:
    """A file's name need not be valid text, and may hold a colon."""
    return quote(os.fsencode(path), safe="/ ")
