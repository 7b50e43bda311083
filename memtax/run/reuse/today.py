"""The value that each entry has now."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from memtax.core.errors import InputError
from memtax.core.secrets import is_secret, short_digest, short_digests
from memtax.models.process.tracer import (
    LARGE_BYTES,
    WEIGHTS_SUFFIXES,
    in_site_packages,
    inode_of,
    is_installed,
    stamp_of,
)
from memtax.run.context import Context, cached_in_context
from memtax.run.dependencies.entries import Entry, parse
from memtax.run.dependencies.ignore import Ignore
from memtax.run.dependencies.listings import Listing, Listings
from memtax.run.dependencies.mentions import MOST_NAMED_FILES, is_text
from memtax.run.dependencies.names import FileNames
from memtax.run.dependencies.packages import Interpreter, python_files, version_of
from memtax.run.dependencies.syntax import syntax_digest
from memtax.run.dependencies.written import OwnFiles
from memtax.run.spec.method import Method
from memtax.store.digests import ABSENT, key_of

COMPILED_SUFFIXES = (".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp")


@dataclass(frozen=True)
class OnDisk:
    """An entry's value, as one look found it."""

    value: str
    changed_ns: int = 0
    """When it, or anything in it, last changed."""
    stamp: str = ""
    inode: str = ""


@cached_in_context
def _own_files(context: Context) -> OwnFiles:
    return OwnFiles(context.config.out, context.file.parent, context.cache.session)


class Today:
    """One method's files, packages and variables, as they are now."""

    def __init__(self, method: Method, context: Context) -> None:
        project, results = method.config_file.parent, context.config.out
        self.files = files = FileNames(method, context.fingerprint(method).weights)
        given = [*map(Path, files.homes), *files.weights, *files.watched]
        self.ignore = Ignore(project, results, given, files.table, method.table.ignore)
        self.own = _own_files(context)
        self.listings = Listings(results)
        self.interpreter = Interpreter.of(method)
        self.secrets = short_digests(method.options, method.table.command)
        self._digests, self._repo = context.digests, method.table.repo
        self._with_syntax: dict[str, str] = {}
        self._ignored: dict[str, bool] = {}

    def path(self, entry: str) -> Path | None:
        name = parse(entry).name
        return self.files.path(name) if name else None

    def is_ignored(self, entry: str) -> bool:
        if entry not in self._ignored:
            self._ignored[entry] = self.ignore.covers(parse(entry), self.path(entry))
        return self._ignored[entry]

    def is_ignored_by_default(self, entry: str, more_caches: Collection[str]) -> bool:
        return self.ignore.covers_by_default(parse(entry), self.path(entry), more_caches)

    def is_being_written(self, entry: str) -> bool:
        return parse(entry).is_file and self.own.is_being_written(self.path(entry))

    @cached_property
    def has_compiled_sources(self) -> bool:
        """Whether the method's checkout has any."""
        if not self._repo:
            return False
        return any(file.suffix in COMPILED_SUFFIXES for file in self._digests.walk(self._repo))

    def look(self, entries: Iterable[str]) -> dict[str, OnDisk]:
        """Afresh. A file's value is the digest of its bytes alone: see `with_syntax`."""
        parsed = {entry: parse(entry) for entry in entries}
        self.interpreter.locations(entry.detail for entry in parsed.values() if entry.kind == "package")
        versions = {}
        for text, entry in parsed.items():
            try:
                versions[text] = self._version(entry, self.path(text))
            except (OSError, InputError):
                versions[text] = OnDisk(ABSENT)
        return versions

    def with_syntax(self, path: Path | None, value: str) -> str:
        """A file's value with its second digest, if that is known or the file still has those bytes."""
        if path and value.startswith("sha256:") and " " not in value and value not in self._with_syntax:
            with suppress(OSError):
                content = path.read_bytes() if is_text(path) else None
                if content is not None and value == "sha256:" + hashlib.sha256(content).hexdigest():
                    syntax = syntax_digest(path, content)
                    self._with_syntax[value] = f"{value} {syntax}" if syntax else value
        return self._with_syntax.get(value, value)

    def remember_syntax(self, values: Iterable[str]) -> None:
        """From stored values, so that a file that has not changed is never parsed."""
        self._with_syntax |= {value.split()[0]: value for value in values if " syntax:" in value}

    def names_value(self, folder: Path, names: Iterable[str]) -> str:
        return self.listings.add({name: "there" for name in names if self.counts_in_a_listing(folder / name)})

    def counts_in_a_listing(self, path: Path) -> bool:
        return not self.ignore.covers_path(path) and not self.own.has(path)

    def _version(self, entry: Entry, path: Path | None) -> OnDisk:
        if entry.kind == "variable":
            return OnDisk(self._variable(entry.detail))
        if entry.kind == "secret":
            return OnDisk(self.secrets.get(entry.detail, ABSENT))
        if entry.kind == "package":
            return self._package(path if entry.name else self.interpreter.locations([entry.detail])[entry.detail])
        if path is None:
            return OnDisk(ABSENT)
        if entry.kind == "link":
            return OnDisk(key_of(str(os.readlink(path))), path.lstat().st_ctime_ns)  # noqa: PTH115
        if entry.kind == "names":
            return OnDisk(self.names_value(path, os.listdir(path)), path.stat().st_ctime_ns)  # noqa: PTH208
        if entry.kind == "newest":
            return self._newest(path)
        if entry.kind == "sources":
            return OnDisk(self._digests.of(path, entry.detail.split(",")) if path.is_dir() else ABSENT)
        if entry.kind in ("folder", "watch"):
            return self._contents(path, is_watched=entry.kind == "watch")
        return self._file(path)

    def _file(self, path: Path) -> OnDisk:
        if not path.is_file():
            return OnDisk(ABSENT)
        # Before it is hashed, so that a write meanwhile is seen later.
        status, link = path.stat(), path.lstat()
        changed_ns = max(status.st_ctime_ns, link.st_ctime_ns)
        return OnDisk(self._digests.of(path), changed_ns, stamp_of(status), inode_of(status))

    def _variable(self, name: str) -> str:
        if name.endswith("*"):
            names = (other for other in os.environ if other.startswith(name[:-1]) and not other.endswith("*"))
            counted = (other for other in names if not self.ignore.covers_name("variable", other))
            return self.listings.add({other: self._variable(other) for other in counted})
        if name not in os.environ:
            return ABSENT
        return short_digest([os.environ[name]]) if is_secret(name, os.environ[name]) else key_of(os.environ[name])

    def _package(self, location: Path | None) -> OnDisk:
        if location is None or not location.exists():
            return OnDisk(ABSENT)
        if not is_installed(str(location), self.files.homes) and not self.ignore.by_default(str(location)):
            # Its files are the user's code, and have entries of their own.
            return OnDisk(f"at {self.files.names(location)[0]}")
        digest, changed_ns = self._digests.of_package(location, python_files(location))
        return OnDisk(f"{version_of(location)} files:{digest[-32:]}", changed_ns)

    def _newest(self, folder: Path) -> OnDisk:
        """A model that picks by time would pick another checkpoint once an older one is overwritten."""
        checkpoints = (path for path in folder.iterdir() if path.suffix in WEIGHTS_SUFFIXES or path.is_dir())
        statuses = {path: path.stat() for path in checkpoints if path.exists() and self.counts_in_a_listing(path)}
        if not statuses:
            return OnDisk(ABSENT)
        newest = max(sorted(statuses), key=lambda path: statuses[path].st_mtime_ns)
        return OnDisk(key_of(newest.name), statuses[newest].st_ctime_ns)

    def _contents(self, root: Path, *, is_watched: bool) -> OnDisk:
        """Large files count by their sizes and times, unless the fingerprint has hashed them anyway."""
        if not root.exists():
            return OnDisk(ABSENT)
        is_hashed = is_watched or root in self.files.weights
        files: Iterable[Path] = []
        if root.is_dir():
            files = self._digests.walk(root)
        elif is_watched:
            files = [root]
        if not is_watched and root not in self.files.table:
            files = islice(files, MOST_NAMED_FILES + 1)
        statuses = {}
        for file in filter(self.counts_in_a_listing, files):
            with suppress(FileNotFoundError):
                statuses[file] = file.stat()
        values = {file: f"{status.st_size}/{status.st_mtime_ns}" for file, status in statuses.items()}
        if is_hashed:
            values = self._digests.of_those_left(list(statuses))
        elif len(statuses) <= MOST_NAMED_FILES:
            values |= self._digests.of_those_left([file for file in statuses if statuses[file].st_size <= LARGE_BYTES])
        listing = {str(file.relative_to(root)): value for file, value in values.items()}

        def in_full() -> Listing:
            own_code = (name for name in listing if not in_site_packages(str(root / name)))
            return listing | {name: self.with_syntax(root / name, listing[name]) for name in own_code}

        changed_ns = max((status.st_ctime_ns for status in statuses.values()), default=0)
        return OnDisk(self.listings.add(listing, in_full), changed_ns)
