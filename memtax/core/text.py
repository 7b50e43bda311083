"""Text as people save it, and names that are safe as folders."""

from __future__ import annotations

import json
import math
import re
import reprlib
import stat
from collections import Counter
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from memtax.core.errors import InputError, MissingInput, unreadable

MAX_TEXT_BYTES = 64 * 2**20
MAX_JSON_BYTES = 16 * 2**20
MAX_NAME_BYTES = 200
RESERVED_NAMES = ("summary.csv", "per_sample.csv", "manifest.json")

_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_NARROW = ["utf_8", "utf_16", "utf_32", "cp1252"]
_PLAIN = re.compile(r"[\t-~]+")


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
    """The file's text, from Unicode or Windows-1252, with every line ending as \\n and no byte-order mark."""
    content = read_bytes(path, most_bytes)
    # Almost any bytes are valid UTF-16, so without a mark it is offered only where ASCII stands between NUL bytes.
    wide = re.search(rb"\0[\t-~]\0", content)
    readings = from_bytes(
        content, cp_isolation=_WIDE if wide else _NARROW, threshold=math.inf, preemptive_behaviour=False
    )
    # Not `best()`: it judges by what looks like prose, and takes a UTF-8 table that holds "€5" for Windows-1252.
    best = min(readings, key=lambda reading: len(_PLAIN.sub("", str(reading))), default=None)
    if b"\0" in content and (best is None or "\0" in str(best)):
        raise InputError(f"{path}: holds binary data, not text. Check that it is the right file, and is whole.")
    # GBK, Shift JIS and damaged UTF-8 are valid Windows-1252 too, but English has no two non-ASCII bytes in a row.
    if best is None or (best.encoding == "cp1252" and re.search(rb"[\x80-\xff]{2}", content)):
        line = content.decode(errors="replace").partition("\ufffd")[0].count("\n") + 1
        raise InputError(f"{path}, line {line}: the text is not UTF-8 or UTF-16. Save the file as UTF-8.")
    # Joining files leaves a mark at the start of each one.
    return str(best).replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")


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
