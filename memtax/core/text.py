"""Text as people save it, and names that are safe as folders."""

from __future__ import annotations

import codecs
import json
import re
import reprlib
import stat
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from memtax.core.errors import InputError, MissingInput, unreadable

MAX_TEXT_BYTES = 64 * 2**20
MAX_JSON_BYTES = 16 * 2**20
MAX_NAME_BYTES = 200
RESERVED_NAMES = ("summary.csv", "per_sample.csv", "manifest.json")


def read_bytes(path: Path, most_bytes: int) -> bytes:
    """An ordinary file's content. A pipe, a folder or a file past the limit is refused unread."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{path}: not an ordinary file. Name a file on disk.")
        if status.st_size > most_bytes:
            raise InputError(
                f"{path}: {status.st_size:,} bytes is past the limit of {most_bytes // 2**20} MiB. "
                "Check that it is the right file."
            )
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        raise MissingInput(f"{path}: no such file. Check the path.") from None
    except OSError as error:
        raise unreadable(path, error) from error


def read_text(path: Path, most_bytes: int = MAX_TEXT_BYTES) -> str:
    """UTF-8, or UTF-16 with a byte-order mark. The text has no mark, and every line ends in \\n."""
    content = read_bytes(path, most_bytes)
    encoding = "utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8"
    try:
        text = _tidy(content.decode(encoding))
    except UnicodeDecodeError as error:
        raise _not_unicode(path, _tidy(content[: error.start].decode(encoding))) from None
    if "\0" in text:
        raise _not_unicode(path, text.partition("\0")[0])
    return text


def _tidy(text: str) -> str:
    # Joining files leaves a mark at the start of each one.
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")


def _not_unicode(path: Path, readable: str) -> InputError:
    line = readable.count("\n") + 1
    return InputError(f"{path}, line {line}: not text in UTF-8. Open the file and save as UTF-8.")


def read_json(path: Path) -> Any:
    return parse_json(read_text(path, MAX_JSON_BYTES), path)


def parse_json(text: str, where: object) -> Any:
    """One JSON value. A repeated key is refused, as is nesting deeper than Python can parse (about 1,000 levels)."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        value = dict(pairs)
        if len(value) < len(pairs):
            key = Counter(key for key, _ in pairs).most_common(1)[0][0]
            raise InputError(f"{where}: the key {reprlib.repr(key)} appears twice in one object. Keep one.")
        return value

    try:
        return json.loads(text, object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}" if "\n" in text else f"column {error.colno}"
        raise InputError(f"{where}: not valid JSON at {place} ({error.msg}). Mend it, or copy it again.") from None
    except RecursionError:
        raise InputError(f"{where}: the JSON is nested too deeply. Check that it is the right file.") from None
    except ValueError:
        raise InputError(f"{where}: holds a number with too many digits. Check that it is the right file.") from None


def check_name(name: str, where: object) -> str:
    """The name, if it is safe as one visible folder in a results folder."""
    if not name or name != name.strip():
        fault = "is empty, or starts or ends with a space"
    elif not name.isprintable():
        fault = "holds a character that cannot be printed"
    elif "/" in name or "\\" in name:
        fault = "holds a slash"
    elif name.startswith("."):
        fault = "starts with a dot"
    elif name.casefold() in RESERVED_NAMES:
        fault = "is the name of a file that memtax writes"
    elif len(name.encode()) > MAX_NAME_BYTES:
        fault = f"is longer than {MAX_NAME_BYTES} bytes"
    else:
        return name
    raise InputError(f"{where}: {name[:60]!r} cannot name a results folder: it {fault}. Choose another name.")


def by_number(name: str) -> tuple[str, str]:
    """A sort key by which step_900 comes before step_1000."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name), name


def texts_in(value: object) -> Iterator[str]:
    """Each string in an option's value, also inside lists and tables."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, (list, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)
