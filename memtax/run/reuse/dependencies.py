"""What a video's record lists under `loaded`: each entry's value today, and which of them have changed.

| Entry | Its value | When that changes |
| --- | --- | --- |
| `FILE`, named by `FileNames` | Its digest | Generate again |
| `FOLDER/*.pt` | A digest of the names that match | Generate again |
| `maybe FILE`, `maybe FOLDER/*.json` | The same | Ask |
| `newest FOLDER/*.pt` | The name of the newest match | Ask |
| `sources .c,.cu FOLDER/` | A digest of its files with these suffixes | Ask |
| `variable NAME` | A digest of an environment variable | Ask |
| `package NAME`, `package NAME FOLDER/` | Its version, for the method's `python` or in that folder | Ask |
| `part NAME` | That part of the fingerprint, after the model had downloaded into it | |
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from memtax.core.errors import ConfigError, InputError, some
from memtax.models.process.tracer import WEIGHTS_SUFFIXES
from memtax.run.context import Context
from memtax.run.identity import Version
from memtax.run.method import Method
from memtax.run.reuse import packages
from memtax.run.reuse.mentions import mentions_in, of_text, texts_in
from memtax.run.reuse.names import FileNames, is_outside, shown
from memtax.store.digests import ABSENT, key_of, stamp

ANY_WEIGHTS = "*{weights}"
"""A pattern for the files in a folder that end like weights."""
_KINDS = ("maybe", "newest", "sources", "variable", "package", "part")


@dataclass(frozen=True)
class Changes:
    certain: list[str] = field(default_factory=list)
    uncertain: list[str] = field(default_factory=list)
    """Those that may or may not change the frames."""


def kind_and_rest(entry: str) -> tuple[str, str]:
    kind, _, rest = entry.partition(" ")
    return (kind, rest) if kind in _KINDS else ("file", entry)


def downloaded_parts(loaded: Mapping[str, str]) -> dict[str, str]:
    return {entry.removeprefix("part "): value for entry, value in loaded.items() if entry.startswith("part ")}


def dependencies_of(method: Method, context: Context) -> Dependencies:
    return context.cache.local(f"dependencies/{method.name}", lambda: Dependencies(method, context))


class Dependencies:
    def __init__(self, method: Method, context: Context) -> None:
        self.files = FileNames(method)
        self._method = method
        self._context = context
        self._pinned: dict[str, Version] = {}

    def pin(self, entry: str, seen: Version | None = None) -> Version:
        """The version that counts for the whole run: the first that a model was `seen` to read, or that was on disk."""
        entry = entry.removeprefix("maybe ")
        if entry not in self._pinned:
            self._pinned[entry] = self._context.cache.get(self._key(entry), Version, lambda: seen or self.today(entry))
        return self._pinned[entry]

    def is_pinned(self, entry: str) -> bool:
        return self._context.cache.has(self._key(entry))

    def _key(self, entry: str) -> str:
        return f"loaded/{self._method.name}/{key_of(entry)}"

    def changes(self, recorded: Mapping[str, str]) -> Changes:
        certain, uncertain = dict[object, str](), dict[object, str]()
        for entry, then in recorded.items():
            if entry.startswith("part ") or (now := self.pin(entry).digest) == then:
                continue
            kind, rest = kind_and_rest(entry)
            if now == ABSENT and (kind == "package" or is_outside(rest)):
                continue  # This may be another machine, which only scores.
            counts = self._counts(entry, recorded) if kind in ("file", "maybe") else None
            if counts is not False:
                found = certain if counts and kind == "file" and now != ABSENT else uncertain
                found.setdefault(self.files.path(rest) or entry, _phrase(kind, rest, then, now))
        return Changes(*([some(found.values(), 3)] if found else [] for found in (certain, uncertain)))

    def as_of_today(self, recorded: Mapping[str, str]) -> dict[str, str]:
        return {entry: self.pin(entry).digest for entry in recorded if not entry.startswith("part ")}

    def today(self, entry: str) -> Version:
        kind, rest = kind_and_rest(entry)
        if kind == "file" and "*" not in entry:
            path = self.files.path(entry)
            if path is None or not os.path.isfile(path) or not os.access(path, os.R_OK):  # noqa: PTH113 (never raises)
                return Version(stamp=ABSENT, digest=ABSENT)
            return Version(stamp=stamp(path), digest=self._context.digests.of(path))
        value = self._value(kind, rest)
        return Version(stamp=value, digest=value)

    def matches(self, pattern: str) -> list[Path] | None:
        """None if its folder is not there."""
        start, star, rest = pattern.partition("*")
        folder, rest = self.files.path(start), star + rest
        if folder is None or not folder.is_dir():
            return None
        if rest == ANY_WEIGHTS:
            found = [path for path in folder.glob("*") if path.suffix in WEIGHTS_SUFFIXES]
        else:
            found = list(folder.glob(unquote(rest)))
        return sorted(path for path in found if "/." not in f"/{path.relative_to(folder)}" and path.is_file())

    def listing(self, pattern: str, matches: list[Path]) -> str:
        depth = pattern.count("*")
        return key_of([path.parts[-depth:] for path in matches])

    def _value(self, kind: str, rest: str) -> str:
        if kind == "variable":
            return key_of(os.environ[rest]) if rest in os.environ else ABSENT
        if kind == "package":
            name, _, site = rest.partition(" ")
            return packages.version(name, [str(self.files.path(site))] if site else self.module_path())
        if kind == "sources":
            suffixes, _, name = rest.partition(" ")
            folder = self.files.path(name)
            return self._context.digests.of(folder, suffixes.split(",")) if folder and folder.is_dir() else ABSENT
        if (matches := self.matches(rest)) is None:
            return ABSENT
        if kind == "newest":
            return self.listing(rest, sorted(matches, key=lambda path: path.stat().st_mtime_ns)[-1:])
        return self.listing(rest, matches)

    def module_path(self) -> list[str]:
        try:
            return packages.module_path(self._method.python())
        except ConfigError:
            return []

    def _counts(self, entry: str, recorded: Mapping[str, str]) -> bool | None:
        """Whether the model would read the file under this name. None if memtax cannot tell.

        In a copy of a project, an outside file's path leads to the original's, and its way from the project to another.
        """
        kind, name = kind_and_rest(entry)
        twins = (other for other in recorded if kind_and_rest(other)[0] == kind)
        twin = next((other for other in twins if _are_twins(name, kind_and_rest(other)[1])), None)
        if twin is None or self.pin(twin).digest not in (recorded[twin], ABSENT):
            return True
        path, way = sorted([name, kind_and_rest(twin)[1]], key=lambda one: one.startswith("../"))
        if self.files.path(path) == self.files.path(way):
            return True
        if spelling := self._spelling(unquote(path), unquote(way), recorded):
            return (spelling == "path") == (name == path)
        return True if self.pin(twin).digest == ABSENT else None

    def _spelling(self, path: str, way: str, recorded: Mapping[str, str]) -> str | None:
        """Whether the method's own files lead to an outside file by its "path", or by its "way" from the project."""
        method = self._method
        try:
            files = [Path(file) for keyed in self._context.identity(method).keyed for file in keyed.files]
        except InputError:
            files = []
        files += filter(None, (self.files.path(one) for one in recorded if one.startswith(("code:", "project:"))))
        given = of_text(" ".join([*texts_in(method.options), *(method.table.command or ())]))
        words = {word for found in (given, *map(mentions_in, files)) for word in found.words}
        tail = re.sub(r"^(\.\./)+", "", way)
        first = tail.partition("/")[0]
        shared = path.removesuffix(tail).rstrip("/")
        absolute = (os.path.expanduser(word).rstrip("/") for word in words if word.startswith(("/", "~")))  # noqa: PTH111
        if any(word.startswith(shared) and word and f"{path}/".startswith(f"{word}/") for word in absolute):
            return "path"
        return "way" if any(first in word.split("/") for word in words) else None


def _are_twins(one: str, other: str) -> bool:
    path, way = sorted([one, other], key=lambda name: name.startswith("../"))
    return path.startswith("/") and way.startswith("../") and path.endswith(re.sub(r"^(\.\./)+", "/", way))


def _phrase(kind: str, rest: str, then: str, now: str) -> str:
    """It reads well before "changed"."""
    if kind == "variable":
        return f"the environment variable {rest}"
    if kind == "package":
        return f"the package {rest.partition(' ')[0]} ({then} → {now})"
    if kind == "sources":
        return f"the source files in {shown(rest.partition(' ')[2]) or 'its checkout'}"
    if "*" in rest:
        return f"the files in {shown(rest.partition('*')[0]) or './'}"
    if found := re.search(r"models--([^/]+)/refs/", rest):
        return f"the cached revision of {unquote(found[1]).replace('--', '/')}"
    return f"{shown(rest)} (it is gone)" if now == ABSENT else shown(rest)
