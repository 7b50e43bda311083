"""What a method's table says today, and whether a stored video was made from the same."""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import Any

from memtax.core.records import Record
from memtax.core.secrets import HIDDEN
from memtax.store.digests import ABSENT, changes
from memtax.store.schema import MethodInfo
from memtax.store.values import words_of_command

CODE_PARTS = ("adapter code", "script code")


class Fingerprint(Record):
    """`info.fingerprint` has its parts, and is what a video's record stores. The rest helps to compare them."""

    info: MethodInfo
    """Without a seed."""
    defaults: dict[str, Any] = {}
    """Of a built-in adapter's options."""
    placement: tuple[str, ...] = ()
    code: list[str] = []
    """The adapter's file or the command's scripts, and the user's modules that they plainly import."""
    weights: dict[str, str] = {}
    """The paths that count by their content and may move, by where the table gives them. They need not exist."""

    def at_seed(self, seed: int | None) -> MethodInfo:
        if seed is None:
            return self.info
        return self.info.model_copy(update={"seed": seed, "fingerprint": self.info.fingerprint | {"seed": str(seed)}})

    def settings(self) -> object:
        """The fingerprint, with the table's own words in place of the digests of files."""
        info = self.info
        if info.kind != "generated":
            return info.fingerprint
        parts = {
            part: "" if part.startswith("watched ") else value
            for part, value in info.fingerprint.items()
            if not part.startswith(("option ", "argument ", "command", *CODE_PARTS))
        }
        return [parts, info.adapter, {name: info.options[name] for name in info.options if name not in self.placement}]

    def changes_since(self, stored: MethodInfo, seed: int | None, *, counting: Collection[str] = ()) -> list[str]:
        """What differs from the table that made a video of today's `KEY_RULE`.

        A digest of files may differ without counting, since the video's `loaded` tells which of those files it read.
        The parts in `counting` count even then.
        """
        then, now = stored.fingerprint, self.at_seed(seed).fingerprint
        if then == now and stored.kind == self.info.kind:
            return []
        counted = [part for part in then | now if part in counting or not self._is_left_to_loaded(part, stored)]
        then = {part: then[part] for part in counted if part in then}
        now = {part: now[part] for part in counted if part in now}
        # So that the message can name the default that an option left, or came back to.
        defaults = {f"option {name}": json.dumps(value) for name, value in self.defaults.items()}
        return changes({"kind": stored.kind} | defaults | then, {"kind": self.info.kind} | defaults | now)

    def _is_left_to_loaded(self, part: str, stored: MethodInfo) -> bool:
        """While the table's words stay, the video's `loaded` tells whether the files behind them matter to it."""
        then, now = stored.fingerprint.get(part), self.info.fingerprint.get(part)
        if now == ABSENT:
            return True
        if part.startswith("option "):
            if {then, now} <= {None, json.dumps(HIDDEN)}:
                return True
            name, options = part.removeprefix("option "), self.info.options
            if name not in options or name not in stored.options or stored.options[name] != options[name]:
                return False
            return then is None or "sha256:" in f"{then} {now}"
        if part.startswith(("argument ", "command", *CODE_PARTS)):
            return words_of_command(stored.adapter) == words_of_command(self.info.adapter)
        return part.startswith("watched ") and then is not None and now is not None
