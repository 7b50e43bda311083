"""Recording what each video is made from, and holding a model to one version through a run that may last for days.

A finished video is never rejected for a change. It is stored under what it read, and the method stops before it would
read anything else.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from memtax.core.errors import MemtaxError
from memtax.machine.read_log import Read, ReadLog
from memtax.models.process.tracer import WEIGHTS_SUFFIXES, WRITING
from memtax.models.process.wire import post
from memtax.run.context import Context
from memtax.run.dependencies.entries import parse
from memtax.run.dependencies.ignore import hub_folder
from memtax.run.dependencies.written import Write
from memtax.run.reuse.compare import Difference, comparison_of
from memtax.run.reuse.named import Uses
from memtax.run.reuse.question import Question, during_the_run
from memtax.run.reuse.seen import seen_in, uses_of, written_refs
from memtax.run.reuse.today import OnDisk
from memtax.run.spec.method import Method
from memtax.store.digests import ABSENT
from memtax.store.values import UNKNOWN


@dataclass
class _Process:
    """What a model's process has been made from so far. It lies in its folder, since any worker may have it next."""

    seen: dict[str, str] = field(default_factory=dict)
    named: dict[str, str] = field(default_factory=dict)
    at_load: list[str] = field(default_factory=list)
    in_rollouts: list[str] = field(default_factory=list)
    """What a rollout has used, the next may use again."""
    mapped: dict[str, str] = field(default_factory=dict)
    """The inodes of the files that it may go on reading unseen: large ones, and those that it has left open."""

    @classmethod
    def of(cls, log: ReadLog) -> _Process | None:
        file = log.folder / "loaded.json"
        return cls(**json.loads(file.read_bytes())) if file.exists() else None

    def save(self, log: ReadLog) -> None:
        post(log.folder / "loaded.json", asdict(self))


class Guard:
    """For one case. Its checks raise a Question."""

    def __init__(self, method: Method, context: Context) -> None:
        self._method, self._context = method, context
        self._comparison = comparison = comparison_of(method, context)
        self._today, self._run_values = comparison.today, comparison.run_values
        self._before: dict[str, OnDisk] = {}
        """What was on disk just before the step."""
        self._at_start: dict[str, str] = {}
        """What the model had, or would have read, as the step began."""
        self._writes_before = 0
        self.question: Question | None = None
        """Why the method must stop."""

    def before_load(self) -> None:
        """And before each run of a command."""
        held = self._run_values.held()
        self._look_before([*held, *self._comparison.named.entries(Uses())])
        # What is not there yet may be a download.
        there = {entry: version.value for entry, version in self._before.items() if version.value != ABSENT}
        self._at_start = there | {entry.removeprefix("named "): value for entry, value in there.items()}
        self._require({entry: version.value for entry, version in self._before.items() if entry in held})

    def before_rollout(self, log: ReadLog) -> None:
        """Of a loaded model. What it has finished reading may change, and it goes on with what it has."""
        process = _Process.of(log) or self._after_step(log)
        values = process.seen | process.named
        self._look_before(dict.fromkeys([*process.in_rollouts, *process.mapped, *self._read_unseen(process)]))
        for entry, version in self._before.items():
            if parse(entry).kind == "watch":
                values[entry] = self._listing(entry, values[entry], version.value, process.seen, unseen=None)
            elif entry in process.in_rollouts or process.mapped.get(entry, version.inode) == version.inode:
                values[entry] = version.value
        self._at_start = process.seen | process.named
        self._require(values)

    def after_rollout(self, log: ReadLog) -> dict[str, str]:
        """The video's `loaded`. If that is not the run's version of the model, this sets `question`."""
        process = self._after_step(log)
        loaded = dict(sorted((process.named | process.seen).items()))
        if differences := self._differences(loaded):
            self.question = during_the_run(self._method, self._context, differences)
            return loaded
        self._comparison.hold(loaded)
        return self._comparison.refreshed(loaded)

    def after_failure(self, log: ReadLog) -> None:
        """A step that failed or was cut short has written too."""
        if (log.folder / WRITING).exists():
            with suppress(MemtaxError):
                self._note_writes(log)

    def _note_writes(self, log: ReadLog) -> None:
        """Add what the step wrote to the model's own files."""
        own, step = self._today.own, log.latest
        own.refresh()
        others = (path for path in step.reads if own.written_since(path, self._writes_before))
        paths = (path for path in {*step.written, *others} if hub_folder(path) != "refs")
        counted = [path for path in paths if not self._today.ignore.by_default(path, log.caches)]
        read = (*log.load.reads, *step.reads)
        sources = sorted({path for path in read if path.endswith(WEIGHTS_SUFFIXES)} - set(counted))
        known = self._known_before()
        own.add(filter(None, (self._write(path, log, known, sources) for path in sorted(counted))))
        (log.folder / WRITING).unlink(missing_ok=True)
        own.refresh()

    def _write(self, path: str, log: ReadLog, known: Mapping[str, str], sources: list[str]) -> Write | None:
        """None if it tells nothing new."""
        own, name = self._today.own, self._today.files.names(path)[0]
        known_value = known.get(name) or known.get(f"named {name}")
        is_scratch = path in log.scratch
        digests_read = [] if is_scratch else [read.digest for read in log.latest.reads.get(path, []) if read.digest]
        was_read = path in log.traced and not is_scratch
        is_used = known_value or own.versions(path) or path in log.latest.missing or was_read
        # What a link leads to is not the model's own.
        if not is_used or Path(path).is_symlink():
            is_new = os.path.lexists(path) and not own.listed_since(path, 0)
            return Write(path, []) if is_new else None
        first = ABSENT
        if path not in log.latest.created:
            first = (known_value or next(iter(digests_read), ABSENT)).split()[0]
        versions = {first, *digests_read, self._today.look([name])[name].value}
        if versions == {first} and first != ABSENT:
            return None
        is_foreign = first not in (ABSENT, *own.versions(path)) and not own.listed_since(path, self._writes_before)
        return Write(path, sorted(versions - {ABSENT}), anew=is_foreign, sources=sources)

    def _after_step(self, log: ReadLog) -> _Process:
        self._note_writes(log)
        process = _Process.of(log) or _Process()
        seen = self._seen_values(log, process)
        for entry, now in self._look(process.mapped.keys() - seen.keys()).items():
            if now.inode == process.mapped[entry] and self._differs(entry, process.seen[entry], now.value):
                process.seen[entry] = UNKNOWN
        for entry, value in seen.items():
            is_mixed = entry in process.at_load and self._differs(entry, process.seen[entry], value)
            process.seen[entry] = UNKNOWN if is_mixed else value
        if log.latest is log.load:
            process.at_load = list(seen)
        else:
            process.in_rollouts = list({*process.in_rollouts, *seen})
        named = self._comparison.named.entries(uses_of(log, self._today))
        process.named = self._named_values([entry for entry in named if entry not in process.seen], log, process)
        process.save(log)
        return process

    def _seen_values(self, log: ReadLog, process: _Process) -> dict[str, str]:
        today = self._today
        seen = seen_in(log, today, self._known_before())
        values = dict(seen.values)
        for entry, reads in seen.reads.items():
            values[entry] = self._read_value(entry, reads)
            if not reads[-1].digest or os.path.realpath(today.path(entry) or "") in log.open:
                process.mapped[entry] = reads[-1].inode
        # A download, or a cache, counts as the model left it.
        refs = [entry for path in written_refs(log) for entry in today.files.entries("file", path)]
        written = [entry for entry in values if parse(entry).kind in ("file", "named") and self._is_own(entry, log)]
        values |= {entry: version.value for entry, version in today.look([*refs, *written]).items()}
        return {entry: today.with_syntax(today.path(entry), value) for entry, value in values.items()}

    def _is_own(self, entry: str, log: ReadLog) -> bool:
        path = str(self._today.path(entry))
        return path in log.latest.written or self._today.own.written_since(path, self._writes_before)

    def _read_value(self, entry: str, reads: list[Read]) -> str:
        """UNKNOWN if it read several versions, or a large file that has been written in place since."""
        digests = {read.digest or self._large_digest(entry, read) for read in reads}
        return digests.pop() if len(digests) == 1 else UNKNOWN

    def _large_digest(self, entry: str, read: Read) -> str:
        if self._today.is_ignored(entry):
            return self._run_values.so_far().get(entry, UNKNOWN)
        before, now = self._before.get(entry), self._today.look([entry])[entry]
        if before and (before.inode, before.stamp) == (read.inode, read.stamp):
            return before.value if before.value == now.value or before.inode != now.inode else UNKNOWN
        # Without the time of its last change of any kind, which chmod sets too.
        return now.value if (now.inode, now.stamp.split()[:2]) == (read.inode, read.stamp.split()[:2]) else UNKNOWN

    def _named_values(self, entries: list[str], log: ReadLog, process: _Process) -> dict[str, str]:
        """No tracer says when these are read. So each has the value that it had all through the step, if it had one."""
        today = self._today
        lasting = process.named.keys() - set(self._read_unseen(process))
        values = {entry: process.named[entry] for entry in entries if entry in lasting}
        ignored = [entry for entry in entries if today.is_ignored(entry) and entry not in values]
        values |= self._run_values.of(ignored)
        for entry, now in self._look(entry for entry in entries if entry not in values).items():
            if entry in self._before:
                before = self._before[entry].value
            else:
                before = now.value if now.changed_ns < log.load.began_ns else UNKNOWN
            if parse(entry).kind in ("watch", "folder"):
                values[entry] = self._listing(entry, before, now.value, process.seen, unseen=UNKNOWN)
            elif not self._differs(entry, before, now.value) or self._is_unimported(entry, log):
                values[entry] = before
            else:
                values[entry] = UNKNOWN
        return {entry: today.with_syntax(today.path(entry), value) for entry, value in values.items()}

    def _is_unimported(self, entry: str, log: ReadLog) -> bool:
        """The tracer would have seen it."""
        return bool(log.traced) and entry in self._comparison.named.code

    def _read_unseen(self, process: _Process) -> Iterator[str]:
        """The named entries that a loaded model may read at any time. It has done with its code and its variables."""
        for entry in process.named:
            kind = parse(entry).kind
            if kind in ("named", "folder", "names", "watch") or (kind == "file" and not entry.endswith(".py")):
                yield entry

    def _listing(self, entry: str, before: str, now: str, seen: Mapping[str, str], unseen: str | None) -> str:
        """A folder as the model has it: each file as it was read, or if it has changed unread, as `unseen`."""
        today, root = self._today, self._today.path(entry)
        members = self._comparison.changed_members(entry, before, now)
        if members is None or root is None:
            return unseen or now
        listing, on_disk = dict(today.listings.get(before) or {}), today.listings.get(now) or {}
        listing |= {member: unseen or on_disk.get(member, ABSENT) for member in members}
        for read, value in seen.items():
            file = today.path(read)
            if file and parse(read).kind == "file" and file.is_relative_to(root) and today.counts_in_a_listing(file):
                member = str(file.relative_to(root))
                if member in listing or not file.exists():
                    listing[member] = value
        digests = {member: value.split()[0] for member, value in listing.items() if value != ABSENT}
        return today.listings.add(digests, lambda: listing)

    def _known_before(self) -> dict[str, str]:
        return {entry: version.value for entry, version in self._before.items()} | self._run_values.so_far()

    def _look(self, entries: Iterable[str]) -> dict[str, OnDisk]:
        return self._today.look(entry for entry in entries if not self._today.is_ignored(entry))

    def _look_before(self, entries: Iterable[str]) -> None:
        today = self._today
        today.own.refresh()
        self._writes_before = today.own.position
        self._before = self._look(entries)
        for entry, version in self._before.items():
            # While it is still there, so that a comment that is added during the step can be told from an edit.
            today.with_syntax(today.path(entry), version.value)

    def _differs(self, entry: str, then: str, now: str) -> bool:
        return not self._today.is_being_written(entry) and bool(self._comparison.between(entry, then, now))

    def _differences(self, values: Mapping[str, str]) -> list[Difference]:
        """From the run's version, or where the run has none yet, from the one that the step began with."""
        self._today.own.refresh()
        comparison, differences = self._comparison, []
        of_the_run = {
            entry: value
            for entry, value in self._run_values.so_far().items()
            if value != ABSENT or not comparison.may_be_lacking(entry)
        }
        wanted = {**values, **self._at_start, **of_the_run, **self._run_values.held()}
        for entry, value in values.items():
            if not self._today.is_being_written(entry):
                differences += comparison.between(entry, wanted[entry], value)
        return differences

    def _require(self, values: Mapping[str, str]) -> None:
        if differences := self._differences(values):
            self.question = during_the_run(self._method, self._context, differences)
            raise self.question
