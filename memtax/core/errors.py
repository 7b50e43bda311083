"""The errors that users see. Each message names the file, the cause and the fix, and is shown without a traceback."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from pathlib import Path


class MemtaxError(Exception):
    """A fault that the user can mend."""


class InputError(MemtaxError):
    """A file is broken, ambiguous or past a limit."""


class MissingInput(InputError):
    """A file that this step needs is not there."""


class ConfigError(MemtaxError):
    """A setting or an option is wrong."""


class ModelError(MemtaxError):
    """A model could not load, failed, or returned something other than the frames asked for."""


def unreadable(path: Path, cause: OSError) -> InputError:
    return InputError(f"{path}: cannot read ({cause.strerror or cause}). Check its permissions and its disk.")


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or lists the known names when none is near."""
    by_lower = {option.lower(): option for option in known}
    near = difflib.get_close_matches(name.lower(), by_lower, n=1)
    if near:
        return f"Did you mean '{by_lower[near[0]]}'?"
    return f"Choose from: {some(by_lower.values(), 12)}." if by_lower else "There are none to choose from."


def quantity(number: int, noun: str) -> str:
    """As in `1 sample` and `3 samples`."""
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def listed(names: Iterable[str]) -> str:
    """Each once, as in `a, b and c`."""
    *first, last = dict.fromkeys(names) or [""]
    return f"{', '.join(first)} and {last}" if first else last


def some(names: Iterable[object], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    texts = [str(name) for name in names]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")
