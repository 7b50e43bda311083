"""Taking the sender's folders out of what is meant to be sent."""

from __future__ import annotations

import re
from typing import Any

_WORD = r"""[^\s/'"`,;:()\[\]{}]+"""
# A folder's name may have a few spaces, unless its first word looks like a file's name.
_FOLDER = rf"(?:{_WORD}|(?![^\s/]*\.){_WORD}(?: {_WORD}){{1,3}})/"
_ABSOLUTE = re.compile(rf"(?:file://|(?<![\w./<)\]}}*]))~?/(?:{_FOLDER})*({_WORD})/?")


def without_paths(value: Any) -> Any:
    """Text, or all the text in lists and dictionaries, with each absolute path cut to its last name."""
    if isinstance(value, str):
        return _ABSOLUTE.sub(r"\1", value) if "/" in value else value
    if isinstance(value, dict):
        return {without_paths(key): without_paths(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(without_paths, value))
    return value
