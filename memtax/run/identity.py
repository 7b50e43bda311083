"""What a method is today, and whether a stored video is still of that method."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from memtax.core.records import Record
from memtax.store.digests import changes
from memtax.store.legacy import Respelling, upgraded_fingerprint
from memtax.store.schema import KEY_RULE, MethodInfo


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
    """Of a built-in adapter's options."""
    placement: tuple[str, ...] = ()
    keyed: list[Keyed] = []
    absent_weights: list[str] = []
    """Paths that would be keyed by their content if they existed. The first load may download them."""

    def at_seed(self, seed: int | None) -> MethodInfo:
        if seed is None:
            return self.info
        return self.info.model_copy(update={"seed": seed, "fingerprint": self.info.fingerprint | {"seed": str(seed)}})

    def changes_since(self, stored: MethodInfo, seed: int | None, made_at: Callable[[], float | None]) -> list[str]:
        """What differs from the method that made a video. `made_at` tells when it did, where that is known."""
        then = stored.fingerprint
        if stored.key_rule != KEY_RULE:
            then = upgraded_fingerprint(
                then, self.info.fingerprint, self.respellings, self.defaults, self.placement, made_at()
            )
        now = self.at_seed(seed).fingerprint
        # So that the message can name the default that an option left, or came back to.
        usual = {f"option {name}": json.dumps(value) for name, value in self.defaults.items()}
        return changes({"kind": stored.kind} | usual | then, {"kind": self.info.kind} | usual | now)
