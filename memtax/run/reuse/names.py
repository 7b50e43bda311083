"""Names for files that survive a move of the project, the checkout or the hub's cache."""

from __future__ import annotations

import os
from pathlib import Path
from urllib.parse import quote, unquote, unquote_to_bytes

from memtax.core.files import user_path
from memtax.run.method import Method


class FileNames:
    """A name starts with the nearest of `repo:`, `code:` (the adapter's or script's folder), `project:` and `hub:`.

    A file outside these has two names, its path and its way from the project, since it may or may not move along.
    The rest of a name is quoted as in a URL, so a `*` in it is always part of a pattern.
    """

    def __init__(self, method: Method) -> None:
        project = method.config_file.parent
        found = {"repo:": method.table.repo, "code:": method.code_folder(), "project:": project, "hub:": _hub_cache()}
        self._anchors = {anchor: folder.resolve() for anchor, folder in found.items() if folder}
        deepest = sorted(self._anchors, key=lambda anchor: -len(self._anchors[anchor].parts))
        # A process knows its working folder only with the links resolved.
        self._prefixes = [(anchor, f"{one}/") for anchor in deepest for one in (found[anchor], self._anchors[anchor])]

    def name(self, path: str) -> str:
        found = ((anchor, path.removeprefix(start)) for anchor, start in self._prefixes if path.startswith(start))
        anchor, rest = next(found, ("", path))
        return anchor + _quoted(rest)

    def names(self, path: str) -> list[str]:
        if not (name := self.name(path)).startswith("/"):
            return [name]
        way = os.path.relpath(path, self._anchors["project:"])
        return [name, _quoted(f"{way}/" if path.endswith("/") else way)]

    def path(self, name: str) -> Path | None:
        """None if the method no longer has the name's folder."""
        anchor, colon, rest = name.rpartition(":")
        folder = self._anchors.get(anchor + colon or "project:")
        return folder and Path(os.path.normpath(folder / os.fsdecode(unquote_to_bytes(rest))))


def is_outside(name: str) -> bool:
    """Another machine may lack such a file."""
    return name.startswith(("/", "../", "hub:"))


def shown(name: str) -> str:
    return unquote(name.rpartition(":")[2])


def _hub_cache() -> Path:
    """Where the hub's client looks."""
    cache = user_path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    home = user_path(os.environ.get("HF_HOME") or cache / "huggingface")
    return user_path(os.environ.get("HF_HUB_CACHE") or os.environ.get("HUGGINGFACE_HUB_CACHE") or home / "hub")


def _quoted(path: str) -> str:
    """A file's name need not be valid text, and may hold a colon."""
    return quote(os.fsencode(path), safe="/ ")
