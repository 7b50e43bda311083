"""The rule: how a video's `loaded` differs from today, and whether each difference generates or asks."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from memtax.core.records import Record
from memtax.models.process.tracer import CONFIG_SUFFIXES, WEIGHTS_SUFFIXES
from memtax.run.context import Context, cached_in_context
from memtax.run.dependencies.entries import parse
from memtax.run.dependencies.ignore import as_pattern, package_of
from memtax.run.reuse.named import Named, Uses, set_variables_in
from memtax.run.reuse.run_values import RunValues
from memtax.run.reuse.today import Today
from memtax.run.spec.method import Method
from memtax.store.digests import ABSENT
from memtax.store.values import UNKNOWN, agree, is_another_build
from memtax.store.videos import CaseVideos


@dataclass(frozen=True)
class Difference:
    what: str
    """It reads well before "changed"."""
    ignore: str = ""
    """The line of `ignore` that takes it away. A change of the table has none."""
    given: bool = False
    """Whether it generates again, and does not ask."""


class _SideFiles(Record):
    kinds: list[tuple[str, str]]


@cached_in_context
def comparison_of(method: Method, context: Context) -> Comparison:
    return Comparison(method, context)


class Comparison:
    """For one method, through one run."""

    def __init__(self, method: Method, context: Context) -> None:
        self.today = Today(method, context)
        self.run_values = RunValues(method.name, self.today, context.cache)
        self.named = Named(method, self.today, context.fingerprint(method).code)
        self._method, self._context, self._files = method, context, self.today.files
        self._counted_variables = {name for name in os.environ if not self.today.ignore.covers_name("variable", name)}
        # Most of a method's videos have the same entries.
        self._differences: dict[tuple[str, str], list[Difference]] = {}
        self._completed: dict[object, dict[str, str]] = {}
        self._named_today: dict[tuple[str, ...], dict[str, str]] = {}
        self._refreshed: dict[object, dict[str, str]] = {}
        self._set_variables: dict[str, set[str]] = {}

    def with_today(self, loaded: Mapping[str, str]) -> Iterator[Difference]:
        """Lazily, since telling a comment from an edit takes a parse. A file with two names may come twice."""
        self.today.remember_syntax(loaded.values())
        now = self.run_values.of(entry for entry in loaded if not self.today.is_ignored(entry))
        for entry, value in now.items():
            if loaded[entry] != value or value == UNKNOWN:
                if (entry, loaded[entry]) not in self._differences:
                    self._differences[entry, loaded[entry]] = self.between(entry, loaded[entry], value)
                yield from self._differences[entry, loaded[entry]]

    def between(self, entry: str, then: str, now: str) -> list[Difference]:
        today, path = self.today, self.today.path(entry)
        if agree(then, now) or today.is_ignored(entry) or (now == ABSENT and self.may_be_lacking(entry, then)):
            return []
        if parse(entry).is_listing:
            return self._in_a_listing(entry, then, now)
        if path and parse(entry).is_file and today.own.are_one(path, then, now):
            return []
        if agree(today.with_syntax(path, then), today.with_syntax(path, now)):
            return []
        return [self._described(entry, then, now)]

    def may_be_lacking(self, entry: str, then: str = "") -> bool:
        """Whether this may be a machine that only scores, or a folder of outputs that has been deleted."""
        kind, path = parse(entry).kind, self.today.path(entry)
        if kind in ("package", "names", "newest", "folder"):
            return True
        if kind in ("variable", "secret"):
            return self._context.stored_only and then.startswith("secret:")
        if self._context.stored_only:
            return True
        if path is None or kind == "watch" or not self._files.is_outside(path):
            return False
        # A machine that has the table's folder would have the files in it.
        return not os.path.isdir(self._files.table_path_of(path) or "")  # noqa: PTH112 (never raises)

    def completed(self, loaded: Mapping[str, str]) -> dict[str, str]:
        """With what only today's method has: a new module or secret, or a variable that is now set."""
        key = tuple(loaded.items())
        if key not in self._completed:
            variables = {f"variable {name}" for entry in loaded for name in self._set_variables_in(entry)}
            secrets = [f"secret {name}" for name in self.today.secrets]
            self._completed[key] = dict.fromkeys([*sorted(variables), *secrets], ABSENT) | self._with_new_code(loaded)
        return self._completed[key]

    def _set_variables_in(self, entry: str) -> set[str]:
        if entry not in self._set_variables:
            path, names = self.today.path(entry), set[str]()
            if path and parse(entry).kind in ("file", "named") and not self.today.is_ignored(entry):
                names = set_variables_in(path, {os.fsencode(name).upper() for name in self._counted_variables})
            self._set_variables[entry] = names & self._counted_variables
        return self._set_variables[entry]

    def _with_new_code(self, loaded: Mapping[str, str]) -> dict[str, str]:
        """A module that has only been renamed takes over its old entry."""
        completed = dict(loaded)
        for entry, value in self.run_values.of(entry for entry in self.named.code if entry not in loaded).items():
            same_content = (old for old in completed if old.endswith(".py") and agree(completed[old], value))
            renamed = next((old for old in same_content if old not in self.named.code and old in loaded), None)
            if renamed and self.run_values.of([renamed])[renamed] == ABSENT:
                completed[entry] = completed.pop(renamed)
            else:
                completed[entry] = ABSENT
        return completed

    def hold(self, loaded: Mapping[str, str]) -> None:
        """The run counts on a video with these values, so no later one may be made from others."""
        self.run_values.hold({entry: value for entry, value in loaded.items() if not self.today.is_ignored(entry)})

    def hold_weights(self) -> None:
        """The fingerprint has the digests of the table's files of weights, so the model must load no others."""
        files = (path for path in self._files.weights if os.path.isfile(path))  # noqa: PTH113 (never raises)
        self.hold(self.run_values.of(entry for path in files for entry in self._files.entries("file", path)))

    def current(self, entries: Iterable[str]) -> dict[str, str]:
        """Today's values, of those entries for which any other value means another version of the model."""
        values = {}
        for entry, value in self.run_values.of(entry for entry in entries if not self.today.is_ignored(entry)).items():
            path = self.today.path(entry)
            is_own = path is not None and not parse(entry).is_listing and self.today.own.are_one(path, value)
            if not is_own and not (value == ABSENT and self.may_be_lacking(entry)):
                values[entry] = self.today.with_syntax(path, value)
        return values

    def refreshed(self, loaded: Mapping[str, str]) -> dict[str, str]:
        """A video's entries, with today's values. What is ignored or lacking, or of another build, stays as it was."""
        key = tuple(loaded.items())
        if key not in self._refreshed:
            current = self.current(loaded).items()
            newer = {entry: now for entry, now in current if not is_another_build(loaded[entry], now)}
            self._refreshed[key] = {**loaded, **newer}
        return self._refreshed[key]

    def named_today(self, loaded: Mapping[str, str]) -> dict[str, str]:
        """What today's table and code name beside these entries, for a video that was not traced with that code."""
        paths = {entry: str(path) for entry in loaded if (path := self.today.path(entry)) and path.exists()}
        key = tuple(paths)
        if key not in self._named_today:
            uses = Uses(
                read={path for entry, path in paths.items() if parse(entry).kind == "file"},
                unread={path for entry, path in paths.items() if entry.startswith("sources .py")},
                listed={path for entry, path in paths.items() if parse(entry).kind == "names"},
            )
            self._named_today[key] = self.as_of_today(self.named.entries(uses))
        return {entry: value for entry, value in self._named_today[key].items() if entry not in loaded}

    def as_of_today(self, entries: Iterable[str]) -> dict[str, str]:
        of_the_run = self.run_values.of(entries)
        return {entry: self.today.with_syntax(self.today.path(entry), value) for entry, value in of_the_run.items()}

    def changed_members(self, entry: str, then: str, now: str) -> list[str] | None:
        """Of a listing. None if it has been lost."""
        today, path = self.today, self.today.path(entry)
        before, after = today.listings.get(then), today.listings.get(now)
        if before is None or after is None:
            return None
        members = after if self._context.stored_only and path else before | after
        changed = (name for name in sorted(members) if not agree(before.get(name, ABSENT), after.get(name, ABSENT)))
        if path is None:
            return [name for name in changed if not today.ignore.covers_name("variable", name)]
        return [name for name in changed if today.counts_in_a_listing(path / name)]

    def _in_a_listing(self, entry: str, then: str, now: str) -> list[Difference]:
        (kind, _, variables), folder = parse(entry), self.today.path(entry)
        members = self.changed_members(entry, then, now)
        if members == []:
            return []
        if kind == "variable":
            return [Difference(f"the variable {name}", f"variable {name}") for name in members or [variables]]
        if folder is None:
            return [Difference(parse(entry).name)]
        shown = self._files.shown(folder)
        if kind == "names":
            new = ""
            if members:
                shown_members = [*members[:3], "…"] if len(members) > 3 else members
                new = f" ({', '.join(shown_members)})"
            return [Difference(f"the names in {shown}/{new}", f"names {as_pattern(shown)}")]
        if members is None:
            return [Difference(f"the files in {shown}/", as_pattern(shown))]
        before, differences = self.today.listings.get(then) or {}, []
        for name in members:
            file = Path(self._files.shown(folder / name))
            # A new log or picture is likely to be followed by others of its kind.
            is_new = before.get(name, UNKNOWN) == UNKNOWN
            is_output = is_new and file.suffix not in ("", ".py", *WEIGHTS_SUFFIXES, *CONFIG_SUFFIXES)
            line = f"{as_pattern(str(file.parent))}/*{file.suffix}" if is_output else as_pattern(str(file))
            differences.append(Difference(str(file), line, given=kind == "watch"))
        return differences

    def _described(self, entry: str, then: str, now: str) -> Difference:
        (kind, name, detail), path = parse(entry), self.today.path(entry)
        if kind == "variable":
            return Difference(f"the variable {detail}", f"variable {detail}")
        if kind == "secret":
            return Difference(f"a hidden value in {detail}", f"secret {detail}")
        if kind == "package":
            old, new = (value.split()[0] if " files:" in value else "?" for value in (then, now))
            versions = f" ({old} → {new})" if old != new and "?" not in (old, new) else ""
            if then == ABSENT:
                versions = " (it is now installed)"
            return Difference(f"the package {detail}{versions}", f"package {detail}")
        if path is None:
            return Difference(name.rpartition(":")[0])
        shown = self._files.shown(path)
        if kind == "newest":
            return Difference(f"the newest checkpoint in {shown}/", f"names {as_pattern(shown)}")
        if kind == "sources":
            return Difference(f"the source files in {shown}/", f"sources {as_pattern(shown)}")
        if package := package_of(str(path)):
            return Difference(f"the package {package}", f"package {package}", path.suffix == ".py")
        if now == ABSENT:
            return Difference(f"{shown} (it is gone)", as_pattern(shown))
        if model := re.search(r"/models--([^/]+)/refs/", str(path)):
            return Difference(f"the cached revision of {model[1].replace('--', '/')}", as_pattern(shown))
        return Difference(shown, as_pattern(shown), kind == "file" and self._is_given(path))

    def _is_given(self, file: Path) -> bool:
        if file.suffix == ".py" or self._files.is_watched(file):
            return True
        table_path = self._files.table_path_of(file)
        # A cache that the model extends may have been left unnoted by a run that was killed.
        if table_path is None or len(self.today.own.versions(file)) > 1:
            return False
        side_files = self._context.cache.get(f"side files/{self._method.name}", _SideFiles, self._side_files)
        return (table_path, file.suffix) not in side_files.kinds

    def _side_files(self) -> _SideFiles:
        """The suffixes, in each folder of the table, of files that only some samples read.

        A loaded model may remember what it read for earlier samples, so the first sample's file is in every record.
        Only its like, in the later ones, shows what it is.
        """
        files_by_video = []
        for case in self._context.cases.values():
            if case.method is self._method:
                record = CaseVideos(case.folder, self._context.digests).current.generation()
                if record:
                    files_by_video.append({entry for entry in record.loaded if parse(entry).kind == "file"})
        if not files_by_video:
            return _SideFiles(kinds=[])
        of_some = set.union(*files_by_video) - set.intersection(*files_by_video)
        kinds = set()
        for file in filter(None, map(self.today.path, of_some)):
            folder = self._files.table_path_of(file)
            if folder and os.path.isdir(folder):  # noqa: PTH112 (never raises)
                kinds.add((folder, file.suffix))
        return _SideFiles(kinds=sorted(kinds))
