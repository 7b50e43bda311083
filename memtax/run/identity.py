"""What a method is today, and whether a stored video is still of that method."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from memtax.core.records import Record
from memtax.store.digests import changes
from memtax.store.schema import MethodInfo

KEY_RULE = 2


class Respelling(Record):
    """A part of today's fingerprint, as key rule 1 would have it."""

    then: str
    now: dict[str, str]
    unseen_until: float = 0
    """When the last of the files was written that rule 1 did not read."""


class Version(Record):
    stamp: str
    digest: str


class Keyed(Record):
    """The files behind a part of the fingerprint, as they were when it was taken."""

    part: str
    files: dict[str, Version]
    root: str | None = None
    """The path of weights or a watched folder. None for code."""
    stamps: dict[str, str] = {}
    """Of the root's files, and of the links that lead to them."""


class Identity(Record):
    info: MethodInfo
    """Without a seed."""
    respellings: dict[str, Respelling] = {}
    defaults: dict[str, Any] = {}
    """Rule 1 listed options at their defaults too."""
    placement: tuple[str, ...] = ()
    keyed: list[Keyed] = []

    def at_seed(self, seed: int | None) -> MethodInfo:
        if seed is None:
            return self.info
        return self.info.model_copy(update={"seed": seed, "fingerprint": self.info.fingerprint | {"seed": str(seed)}})

    def changes_since(self, stored: MethodInfo, seed: int | None, made_at: Callable[[], float | None]) -> list[str]:
        """What differs from the method that made a video. `made_at` tells when it did, where that is known."""
        then = stored.fingerprint if stored.key_rule == KEY_RULE else self._respelt(stored.fingerprint, made_at())
        now = self.at_seed(seed).fingerprint
        # So that the message can name the default that an option left, or came back to.
        usual = {f"option {name}": json.dumps(value) for name, value in self.defaults.items()}
        return changes({"kind": stored.kind} | usual | then, {"kind": self.info.kind} | usual | now)

    def _respelt(self, fingerprint: dict[str, str], made_at: float | None) -> dict[str, str]:
        parts: dict[str, str] = {}
        for name, value in fingerprint.items():
            known = self.respellings.get(name)
            if known and known.then == value and (made_at is None or known.unseen_until <= made_at):
                parts |= known.now
            elif name != "upstream commit" and not self._unkeyed(name.removeprefix("option "), value):
                parts[name] = value
        return parts

    def _unkeyed(self, option: str, value: str) -> bool:
        if option not in self.defaults or value.startswith("sha256:"):
            return False
        return option in self.placement or json.loads(value) == self.defaults[option]
