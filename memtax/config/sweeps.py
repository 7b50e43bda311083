"""The values of a swept option, and the word that each adds to its method's name."""

from __future__ import annotations

import glob
import json
import re
from pathlib import Path

from pydantic import JsonValue

from memtax.core.files import user_path
from memtax.core.text import by_number

_WILDCARD = re.compile(r"[*?[]")


def named_values(given: list[JsonValue] | str, base: Path) -> list[tuple[str, JsonValue]]:
    """`given` is a list, or a pattern whose paths start at `base`. The words are such that `-k` can select them."""
    if isinstance(given, str):
        return [(as_word(_wild_part(path, given)), path) for path in _matches(given, base)]
    stems_differ = len({Path(str(value)).stem for value in given}) == len(given)
    named = []
    for value in given:
        text = value if isinstance(value, str) else json.dumps(value)
        is_path = isinstance(value, str) and "/" in value
        named.append((as_word(Path(text).stem if is_path and stems_differ else text), value))
    return named


def _matches(pattern: str, base: Path) -> list[str]:
    """In the order of their numbers, so that step_900 comes before step_1000."""
    if not _WILDCARD.search(pattern):
        raise ValueError(f'`sweep` takes a list, or a pattern like "ckpt/step_*.pt", but got {pattern!r}')
    found = glob.glob(str(user_path(pattern)), root_dir=base, recursive=True)  # noqa: PTH207 (skips hidden files)
    if not found:
        raise ValueError(f"`sweep`: no file matches {pattern!r}. Paths start at the config")
    return sorted(found, key=by_number)


def _wild_part(path: str, pattern: str) -> str:
    """The folders and the stem that the wildcards stand for. It depends on no other match, so it never changes."""
    parts, pattern_parts = Path(path).parts, user_path(pattern).parts
    wild = [index for index, part in enumerate(pattern_parts) if _WILDCARD.search(part)]
    fixed_after = len(pattern_parts) - 1 - wild[-1]
    text = "/".join(parts[wild[0] : len(parts) - fixed_after])
    suffix = Path(pattern_parts[wild[-1]]).suffix
    return text.removesuffix(suffix) or Path(path).stem


def as_word(text: str) -> str:
    return re.sub(r"[^\w.+-]+", "_", text).strip("_")
