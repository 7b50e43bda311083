"""Locking files, and writing them so that a reader, or a rerun after a crash, sees the whole file or none of it."""

from __future__ import annotations

import errno
import fcntl
import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from memtax.core.errors import MemtaxError

PathLike = str | os.PathLike[str]
PARTIAL_SUFFIX = ".partial"


class WriteError(MemtaxError):
    """A file could not be written."""

    def __init__(self, path: Path, cause: OSError) -> None:
        self.full = cause.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        fix = "The disk or quota is full: free some space" if self.full else "Check the folder and its permissions"
        super().__init__(f"{path}: cannot write ({cause.strerror or cause}). {fix}, then rerun. Finished work is kept.")


def user_path(path: PathLike) -> Path:
    """A path as the user wrote it, with `~` expanded. `Path.expanduser` would raise for a name such as ~clip.mp4."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def is_python_environment(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()


def sha256_of(path: Path) -> str:
    """A process reads the file once, and again if it changes."""
    status = path.stat()
    return _sha256_of(path, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=4)
def _sha256_of(path: Path, size: int, modified_ns: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def encodable(text: str) -> str:
    """With each lone surrogate, which no file or terminal takes, written out like \\ud83d."""
    return text.encode(errors="backslashreplace").decode()


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` when the block succeeds. An OSError becomes a WriteError."""
    partial = path.with_name(f".{uuid.uuid4().hex[:12]}{PARTIAL_SUFFIX}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        with partial.open("rb") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    except OSError as error:
        raise WriteError(path, error) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def write_json(path: Path, value: object) -> None:
    """Write strict JSON: NaN and Infinity are refused."""
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def append_text(path: Path, text: str) -> None:
    try:
        with path.open("a") as file:
            file.write(text)
    except OSError as error:
        raise WriteError(path, error) from error


def whole_lines(path: Path, start: int = 0) -> list[bytes]:
    """The finished lines, with their breaks, from byte `start` of a file that others append to. It need not exist."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        file.seek(start)
        # The last line may still be on its way.
        return [line for line in file.read().splitlines(keepends=True) if line.endswith(b"\n")]
    return []


class Lock:
    """A `flock` on a file. The kernel frees it when its process dies, so it never goes stale."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor: int | None = None

    def acquire(self, *, wait: bool = True, shared: bool = False) -> bool:
        """Take the lock. Without `wait`, return False at once if someone else has it."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o666)
        except OSError as error:
            raise WriteError(self.path, error) from error
        try:
            fcntl.flock(self._descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
        except OSError as error:
            self.release()
            if isinstance(error, BlockingIOError):
                return False
            raise MemtaxError(
                f"{self.path}: cannot lock ({error.strerror}). Use a file system that supports flock."
            ) from error
        return True

    def fileno(self) -> int:
        """A child process that inherits this descriptor holds the lock too."""
        assert self._descriptor is not None
        return self._descriptor

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def __enter__(self) -> Lock:
        self.acquire()
        return self

    def __exit__(self, *_: object) -> None:
        self.release()
