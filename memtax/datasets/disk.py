"""Looking at a download: folder listings, and parsed files that are kept until they change."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import lru_cache, wraps
from pathlib import Path
from typing import TypeVar

from memtax.core.errors import InputError, unreadable

T = TypeVar("T")


def children(folder: Path) -> list[Path]:
    """What a folder holds, by name and without hidden entries. Empty if there is no such folder."""
    try:
        with os.scandir(folder) as entries:
            names = sorted(entry.name for entry in entries)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise unreadable(folder, error) from error
    return [folder / name for name in names if not name.startswith(".")]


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


def cached(parse: Callable[[Path], T]) -> Callable[[Path], T]:
    """Parse each file once in a process, and again when it changes. Its InputError is kept in the same way."""

    @lru_cache(maxsize=128)
    def outcome(path: Path, version: tuple[int, ...]) -> T | InputError:
        try:
            return parse(path)
        except InputError as error:
            return type(error)(*error.args)

    @wraps(parse)
    def read(path: Path) -> T:
        try:
            status = path.stat()
        except OSError:
            return parse(path)
        found = outcome(path, (status.st_ino, status.st_size, status.st_ctime_ns))
        if isinstance(found, InputError):
            raise type(found)(*found.args)
        return found

    return read
