"""Reading and comparing the values that records hold as text. This needs no config and no file."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping

UNKNOWN = "unknown"
"""The value of what changed while the model may have been reading it. It matches nothing."""
_PACKAGE = re.compile(r"([^+\s]+)(\+(?:cpu|cu\d+|rocm|xpu)\S*)? files:\w+")


def agree(one: str, other: str) -> bool:
    """Whether two values of one entry of `loaded` stand for the same thing."""
    if one == other:
        return one != UNKNOWN
    if one.startswith("sha256:"):
        # Code has two digests, of its bytes and of its syntax. Either is enough.
        return not set(one.split()).isdisjoint(other.split())
    return is_another_build(one, other)


def is_another_build(one: str, other: str) -> bool:
    """Such as 2.6.0+cpu beside 2.6.0+cu124, so that a machine without a GPU can score and gate."""
    first, second = _PACKAGE.fullmatch(one), _PACKAGE.fullmatch(other)
    return bool(first and second and first[1] == second[1] and first[2] != second[2])


def words_of_command(adapter: object) -> list[str]:
    """A record has a command as one line, in place of the adapter's name."""
    try:
        return shlex.split(adapter) if isinstance(adapter, str) else []
    except ValueError:
        return []


def context_length(scored_inputs: Mapping[str, str]) -> int:
    """How many frames of context a model was given."""
    count, _, _ = scored_inputs.get("context", "0").partition(" ")
    return int(count) if count.isdecimal() else 0
