"""Listings of folders and variables. A record holds only the digest, and the listing says what has changed in it."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from memtax.core.files import WriteError, write_json
from memtax.store.digests import ABSENT, key_of
from memtax.store.layout import work_folder

Listing = dict[str, str]
"""The value of each member, by name."""


class Listings:
    """They are a cache. Where one is lost, its folder counts as a whole."""

    def __init__(self, results: Path) -> None:
        self._folder = work_folder(results) / "listings"
        self._known: dict[str, Listing] = {ABSENT: {}}

    def add(self, listing: Listing, in_full: Callable[[], Listing] | None = None) -> str:
        """Returns its digest. `in_full` gives what to keep, with values that are too slow to take on every run."""
        digest = key_of(listing)
        if self.get(digest) is None:
            self._known[digest] = in_full() if in_full else listing
            with suppress(WriteError):
                write_json(self._file(digest), self._known[digest])
        return digest

    def get(self, digest: str) -> Listing | None:
        if digest not in self._known:
            with suppress(OSError, ValueError):
                self._known[digest] = dict(json.loads(self._file(digest).read_bytes()))
        return self._known.get(digest)

    def _file(self, digest: str) -> Path:
        return self._folder / f"{digest.rpartition(':')[2]}.json"
