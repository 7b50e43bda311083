"""Digests of content, and the keys made of them. A digest never depends on where a file is."""

from __future__ import annotations

import hashlib
import itertools
import json
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from memtax.core.errors import InputError, MissingInput
from memtax.core.files import Lock, WriteError, write_json
from memtax.core.protocol import Frame
from memtax.media.folders import frame_files
from memtax.media.read import Picked, Source
from memtax.models.process.tracer import stamp_of
from memtax.store.layout import work_folder

ABSENT = "absent"
_PREFIX = "sha256:"
_SMALL_BYTES = 2**15
_LARGE_BYTES = 2**29
# A file system's clock is coarse: a file written twice in one tick keeps its times.
_SETTLED_S = 2


def key_of(value: object) -> str:
    """The digest of a JSON value."""
    return _PREFIX + hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def pixels_key(frame: Frame) -> str:
    return key_of([frame.shape, hashlib.sha256(frame.tobytes()).hexdigest()])


def digest_of(path: Path, files: Mapping[Path, str]) -> str:
    """Of a file or a folder, from the digests of its files."""
    return files.get(path) or key_of({str(file.relative_to(path)): digest for file, digest in files.items()})


def stamp(file: Path) -> str:
    """What tells, without reading a file, whether it has been written since."""
    try:
        return stamp_of(file.stat())
    except OSError:
        return ABSENT


def changes(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """The names of the parts that differ, with both values where they are short enough to read."""
    changed = []
    for name in dict.fromkeys([*new, *old]):
        before, after = old.get(name, "unset"), new.get(name, "unset")
        if before != after:
            changed.append(f"{name} ({before} → {after})" if max(len(before), len(after)) <= 40 else name)
    return changed


class Digests:
    """Hashes each file once, and again when its size, times or inode change. A results folder's runs share it."""

    def __init__(self, out: Path, say: Callable[[str], None]) -> None:
        self._out = out
        self._cache = work_folder(out) / "digests"
        self._say = say
        self._known: dict[Path, dict[str, list[str]]] = {}

    def of(self, path: Path, suffixes: Sequence[str] | None = None) -> str:
        """A file's content, or the names and contents of the files in a folder that have one of the suffixes."""
        files = self.files(path, suffixes)
        return digest_of(path, dict(zip(files, self.each(files), strict=True)))

    def of_frames(self, source: Source) -> str:
        """Of a folder, only the frames that are picked count. A video counts whole, with their numbers."""
        if isinstance(source, Picked) and isinstance(source.source, Path):
            if not source.source.is_dir():
                return key_of([self.of(source.source), source.indices])
            files = frame_files(source.source)
            if max(source.indices) >= len(files):
                raise InputError(f"{source.source}: has no frame {max(source.indices)}. Give the whole clip.")
            source = tuple(files[index] for index in source.indices)
        if isinstance(source, Path):
            return key_of(self.each(frame_files(source))) if source.is_dir() else self.of(source)
        assert isinstance(source, tuple)
        return key_of(self.each(source))

    def files(self, path: Path, suffixes: Sequence[str] | None = None) -> list[Path]:
        """What `of` reads."""
        if not path.is_dir():
            return [path]
        return [file for file in self.walk(path) if suffixes is None or file.suffix in suffixes]

    def each(self, files: Sequence[Path]) -> list[str]:
        try:
            groups = itertools.groupby(files, lambda file: file.parent)
            return [digest for folder, group in groups for digest in self._in_folder(folder, list(group))]
        except FileNotFoundError as error:
            raise MissingInput(f"{error.filename}: no such file. Restore it, or correct its path.") from error
        except OSError as error:
            raise InputError(f"{error.filename}: cannot read ({error.strerror}). Check its permissions.") from error

    def of_those_left(self, files: Sequence[Path]) -> dict[Path, str]:
        """Without any file that is deleted meanwhile, as a training run's old checkpoints are."""
        while True:
            try:
                return dict(zip(files, self.each(files), strict=True))
            except MissingInput:
                if all(map(Path.exists, files)):
                    raise
                files = list(filter(Path.exists, files))

    def of_what_is_left(self, path: Path) -> str:
        """Like `of`, for a folder whose files may be deleted meanwhile."""
        if not path.is_dir():
            return self.of(path)
        return digest_of(path, self.of_those_left(self.files(path)))

    def of_package(self, location: Path, files: Sequence[str]) -> tuple[str, int]:
        """One digest of thousands of small files, and when the last of them changed."""
        statuses = list(map(os.stat, files))
        changed_ns = max((status.st_ctime_ns for status in statuses), default=0)
        stamps = key_of([files, list(map(stamp_of, statuses))])
        cache = self._cache / f"package-{key_of(str(location)).removeprefix(_PREFIX)}.json"
        with suppress(OSError, ValueError, KeyError, TypeError):
            return json.loads(cache.read_bytes())[stamps], changed_ns
        digest = key_of({file.removeprefix(str(location)): self._hash(Path(file)) for file in files})
        if abs(time.time() - changed_ns / 1e9) > _SETTLED_S:
            with suppress(WriteError):
                write_json(cache, {stamps: digest})
        return digest, changed_ns

    def walk(self, root: Path) -> Iterator[Path]:
        """Hidden entries, caches, the results, and any Python environment that is not the root itself are left out."""
        seen = {self._out.resolve()} - {root.resolve()}
        for name, folders, files in os.walk(root, followlinks=True):
            folder = Path(name)
            environment = folder != root and ("pyvenv.cfg" in files or "conda-meta" in folders)
            if folder.resolve() in seen or environment:
                folders.clear()
                continue
            seen.add(folder.resolve())
            folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__pycache__")
            visible = (folder / name for name in sorted(files) if not name.startswith("."))
            yield from (file for file in visible if file.is_file())

    def _in_folder(self, folder: Path, files: list[Path]) -> list[str]:
        statuses = {file: file.stat() for file in files}
        stamps = {
            file.name: f"{stamp_of(status)} {status.st_ino}"
            for file, status in statuses.items()
            if status.st_size > _SMALL_BYTES and abs(time.time() - status.st_ctime) > _SETTLED_S
        }
        known = self._remembered(folder, stamps) if stamps else {}
        return [known[file.name][1] if file.name in stamps else self._hash(file) for file in files]

    def _remembered(self, folder: Path, stamps: dict[str, str]) -> dict[str, list[str]]:
        """The folder's cache, by name: each file's stamp and digest."""
        known = self._known.get(folder, {})
        if all(name in known and known[name][0] == now for name, now in stamps.items()):
            return known
        cache = self._cache / f"{key_of(str(folder)).removeprefix(_PREFIX)}.json"
        # Workers that need the same checkpoint wait here, and only the first reads it.
        with Lock(cache.with_suffix(".lock")):
            try:
                known = {name: [then, digest] for name, (then, digest) in json.loads(cache.read_bytes()).items()}
            except (OSError, ValueError, TypeError, AttributeError):
                known = {}
            new = [name for name, now in stamps.items() if name not in known or known[name][0] != now]
            known |= {name: [stamps[name], self._hash(folder / name)] for name in new}
            if new:
                with suppress(WriteError):
                    write_json(cache, known)
        self._known[folder] = known
        return known

    def _hash(self, path: Path) -> str:
        if (size := path.stat().st_size) > _LARGE_BYTES:
            self._say(f"hashing {path} ({size / 1e9:.1f} GB)")
        with path.open("rb") as file:
            return _PREFIX + hashlib.file_digest(file, "sha256").hexdigest()
