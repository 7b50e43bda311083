"""Lists with one JSON object a line."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from memtax.core.errors import MissingInput
from memtax.core.text import MAX_JSON_BYTES, parse_json, read_text


def json_lines(path: Path, what: str) -> Iterator[tuple[str, Any]]:
    """Each value with its place. Blank lines and comments are skipped, and one array may stand for the lines."""
    try:
        text = read_text(path, MAX_JSON_BYTES)
    except MissingInput:
        raise MissingInput(f"{path}: no such {what}.") from None
    if text.lstrip().startswith("["):
        yield from ((f"entry {number}", value) for number, value in enumerate(parse_json(text, path), 1))
        return
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip() and not line.lstrip().startswith(("#", "//", "```")):
            yield f"line {number}", parse_json(line.strip().removesuffix(","), f"{path}, line {number}")
