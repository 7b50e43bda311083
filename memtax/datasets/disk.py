"""Looking at a download: folder listings, and parsed files that are kept until they change."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, wraps
from pathlib import Path
from typing import TypeVar

from memtax.core.errors import InputError, unreadable
from memtax.core.files import WriteError, write_text
from memtax.models.process.tracer import stamp_of

T = TypeVar("T")


def children(folder: Path) -> list[Path]:
    """What a folder holds, by name and without hidden entries. Empty if there is no such folder."""
    return [folder / name for name in sorted(file_names(folder)) if not name.startswith(".")]


def file_names(folder: Path) -> set[str]:
    try:
        return set(os.listdir(folder))  # noqa: PTH208 (a scene has thousands, and paths are slow to make)
    except (FileNotFoundError, NotADirectoryError):
        return set()
    except OSError as error:
        raise unreadable(folder, error) from error


def has_children(folder: Path) -> bool:
    """Like `bool(children(folder))` without reading all of it. A folder that cannot be read may hold something."""
    try:
        with os.scandir(folder) as entries:
            return any(not entry.name.startswith(".") for entry in entries)
    except OSError:
        return os.path.isdir(folder)  # noqa: PTH112 (Path.is_dir raises where permission is denied)


def subfolders(folder: Path) -> list[Path]:
    return [path for path in children(folder) if path.is_dir()]


def cached(
    parse: Callable[[Path], T], files_of: Callable[[Path], list[Path]] = lambda path: [path]
) -> Callable[[Path], T]:
    """Parse each path once in a process, and again when its files change. Its InputError is kept in the same way."""

    @lru_cache(maxsize=128)
    def outcome(path: Path, version: str) -> T | InputError:
        try:
            return parse(path)
        except InputError as error:
            return type(error)(*error.args)

    @wraps(parse)
    def read(path: Path) -> T:
        parsed = outcome(path, _version(files_of(path)))
        if isinstance(parsed, InputError):
            raise type(parsed)(*parsed.args)
        return parsed

    return read


def remembered(folder: Path, settings: object, files: Sequence[Path], work_out: Callable[[], str | None]) -> str:
    """The result of `work_out`, cached in `folder` until the settings or the files change. Errors are not cached."""
    key = json.dumps([settings, list(map(str, files)), _version(files)])
    note = folder / hashlib.sha256(key.encode()).hexdigest()
    with suppress(OSError):
        return note.read_text()
    answer = work_out() or ""
    with suppress(WriteError):
        write_text(note, answer)
    return answer


def _version(files: Sequence[Path]) -> str:
    """What changes when any of the files is written, comes or goes."""
    digest = hashlib.sha256()
    for file in files:
        try:
            status = file.stat()
        except OSError as error:
            digest.update(f"{error.errno};".encode())
        else:
            digest.update(f"{status.st_ino} {stamp_of(status)};".encode())
    return digest.hexdigest()
