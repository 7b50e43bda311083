"""What a method's table says today, and whether a stored video was made from the same."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from memtax.core.records import Record
from memtax.core.secrets import HIDDEN
from memtax.store.digests import ABSENT, changes
from memtax.store.legacy import Respelling, upgraded_fingerprint, words_of_command
from memtax.store.schema import KEY_RULE, MethodInfo

CODE_PARTS = ("adapter code", "script code")


class Fingerprint(Record):
    info: MethodInfo
    """Without a seed."""
    respellings: dict[str, Respelling] = {}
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

    def changes_since(self, stored: MethodInfo, seed: int | None, made_at: Callable[[], float | None]) -> list[str]:
        """What differs from the table that made a video. `made_at` tells when it did, where that is known."""
        then, now = stored.fingerprint, self.at_seed(seed).fingerprint
        if then == now and stored.kind == self.info.kind:
            return []
        if stored.key_rule < 3:
            then = upgraded_fingerprint(
                then, self.info.fingerprint, self.respellings, self.defaults, self.placement, made_at()
            )
        # So that the message can name the default that an option left, or came back to.
        usual = {f"option {name}": json.dumps(value) for name, value in self.defaults.items()}
        counted = [part for part in then | now if not self._is_left_to_loaded(part, stored, then.get(part))]
        then, now = ({part: parts[part] for part in counted if part in parts} for parts in (then, now))
        return changes({"kind": stored.kind} | usual | then, {"kind": self.info.kind} | usual | now)

    def _is_left_to_loaded(self, part: str, stored: MethodInfo, then: str | None) -> bool:
        """While the table's words stay, the video's `loaded` tells whether the files behind them matter to it."""
        info, now = self.info, self.info.fingerprint.get(part)
        if now == ABSENT:
            return True
        # An earlier release did not list the files that a digest in the fingerprint covers.
        is_listed = stored.key_rule == KEY_RULE
        has_files = "sha256:" in f"{then} {now}"
        if part.startswith("option "):
            name = part.removeprefix("option ")
            is_same = name in info.options and name in stored.options and stored.options[name] == info.options[name]
            if {then, now} <= {None, json.dumps(HIDDEN)}:
                return True
            # It also left out an option that held a secret.
            return is_same and (then is None or (has_files and is_listed))
        if has_files and not is_listed:
            return False
        if part.startswith(("argument ", "command", *CODE_PARTS)):
            return words_of_command(stored.adapter) == words_of_command(info.adapter)
        return part.startswith("watched ") and None not in (then, now)
