"""What a method's table, and the strings in its code, configs and shell scripts, name.

This is how memtax knows of what no tracer sees: variables, files that compiled code opens, and untraced programs.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from memtax.config.values import locate
from memtax.core.text import texts_in
from memtax.models.process.tracer import WEIGHTS_SUFFIXES, is_installed, upwards
from memtax.run.dependencies.mentions import Mentions, files_and_folders, is_text, mentions_in, of_shell
from memtax.run.dependencies.packages import Interpreter, installed_from_a_folder, is_python, module_at, python_files
from memtax.run.dependencies.sources import module_files, with_imports
from memtax.run.reuse.today import COMPILED_SUFFIXES, Today
from memtax.run.spec.arguments import fixed_text
from memtax.run.spec.method import Method

_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]+")
_TIME = re.compile(r"(st_|get)[mc]time(_ns)?")


@dataclass
class Uses:
    """The paths that a model is known to have used."""

    read: set[str] = field(default_factory=set)
    unread: set[str] = field(default_factory=set)
    """Others that need no entry, such as those that it wrote."""
    missing: set[str] = field(default_factory=set)
    listed: set[str] = field(default_factory=set)
    packages: set[str] = field(default_factory=set)
    caches: set[str] = field(default_factory=set)
    is_traced: bool = False
    """Whether a tracer has seen all that the Python code in `read` imports."""


@dataclass
class _Texts:
    """All that a model's texts mention, and the existing paths that this leads to."""

    mentions: list[Mentions] = field(default_factory=list)
    paths: set[Path] = field(default_factory=set)
    listed: set[Path] = field(default_factory=set)
    looked_for: set[Path] = field(default_factory=set)
    untraced_imports: set[str] = field(default_factory=set)


class Named:
    def __init__(self, method: Method, today: Today, code: list[str]) -> None:
        """`code` is the fingerprint's."""
        self._method, self._today, self._files = method, today, today.files
        self._code = list(map(Path, code))
        self.code = {self._files.names(file)[0] for file in code}
        """The entries of the adapter or script, and of what it plainly imports. Every video of today's has them."""
        self._starts = [self._files.project]
        if method.table.repo:
            self._starts.append(method.table.repo)

    def entries(self, uses: Uses) -> list[str]:
        """Those that stand beside what was seen."""
        texts = self._follow(uses)
        entries = [
            *self._given(),
            *self._files_and_folders(texts, uses),
            *self._missing(texts, uses),
            *self._listings(texts, uses),
            *self._packages(texts, uses),
            *(f"variable {name}" for name in _variables(texts.mentions)),
            *(f"secret {name}" for name in self._today.secrets),
        ]
        return [entry for entry in dict.fromkeys(entries) if not self._today.is_ignored_by_default(entry, uses.caches)]

    def _follow(self, uses: Uses) -> _Texts:
        """From the table and the files that were read, through each script or config that these name in turn."""
        texts, table = _Texts(), [*texts_in(self._method.options), *(self._method.table.command or ())]
        given = [Mentions(frozenset(table)), *map(of_shell, table)]
        pending: list[tuple[Mentions, Path | None]] = [(mentions, None) for mentions in given]
        known = {*self._code, *map(Path, uses.read), *self._installed_code(uses)}
        traced = known if uses.is_traced else set()
        pending += [(self._mentions_in(file), file) for file in known if is_text(file)]
        while pending:
            is_untraced = [file not in traced for _, file in pending]
            texts.mentions += [mentions for mentions, _ in pending]
            words = {word for mentions in texts.mentions for word in mentions.words}
            starts = {*self._starts, *filter(Path.is_dir, self._files.weights)}
            texts.paths |= self._counted(files_and_folders(words, starts), uses)
            for (mentions, file), untraced in zip(pending, is_untraced, strict=True):
                self._follow_one(texts, mentions, file, uses, is_untraced=untraced)
            new = sorted(path for path in texts.paths - known if is_text(path))
            known.update(new)
            pending = [(self._mentions_in(file), file) for file in new]
        return texts

    def _mentions_in(self, file: Path) -> Mentions:
        """The words that follow a script in the command are its arguments."""
        table, project = self._method.table, self._files.project
        command = table.command or []
        for index, word in enumerate(command):
            if Path(word).name == file.name and file.suffix != ".py":
                arguments = (fixed_text(argument, table, project) or argument for argument in command[index + 1 :])
                return mentions_in(file, tuple(arguments))
        return mentions_in(file)

    def _follow_one(
        self, texts: _Texts, mentions: Mentions, file: Path | None, uses: Uses, *, is_untraced: bool
    ) -> None:
        """`file` is None for the words of the table."""
        beside = [file.parent] if file else []
        texts.paths |= self._counted(files_and_folders(mentions.words, beside), uses)
        for start in {self._files.project, *beside}:
            texts.listed.update(locate(folder, start) for folder in mentions.listed)
        modules = set(_modules(mentions, is_untraced=is_untraced))
        if not modules and not is_untraced:
            return
        roots = [*beside, *self._starts, *sorted(filter(Path.is_dir, texts.paths))]
        code = [path for module in modules for path in module_files(module, roots)]
        if is_untraced and file and file.suffix == ".py":
            code += with_imports([file], roots).files[1:]
            texts.untraced_imports |= mentions.imports
        elif is_untraced:
            wanted = (word for word in mentions.words if word.endswith(WEIGHTS_SUFFIXES) and word.isprintable())
            # A URL is no path, and may hold a secret.
            paths = (word for word in wanted if " " not in word and "//" not in word)
            texts.looked_for.update(locate(word, self._files.project) for word in paths)
        texts.paths |= self._counted(code, uses)

    def _counted(self, paths: Iterable[Path], uses: Uses) -> set[Path]:
        """An interpreter is kept, to be asked for its packages."""
        by_default = self._today.ignore.by_default
        return {path for path in paths if is_python(path) or not by_default(str(path), uses.caches)}

    def _installed_code(self, uses: Uses) -> Iterator[Path]:
        for location in map(Path, uses.packages):
            if module_at(location) in installed_from_a_folder(location.parent):
                yield from map(Path, python_files(location))

    def _given(self) -> Iterator[str]:
        files = self._files
        for file in (*self._code, *files.weights):
            if not os.path.isdir(file):  # noqa: PTH112 (never raises)
                yield from files.entries("file", file)
        for path in files.watched:
            yield from files.entries("watch", path)
        if self._today.has_compiled_sources:
            yield f"sources {','.join(COMPILED_SUFFIXES)} repo:"

    def _files_and_folders(self, texts: _Texts, uses: Uses) -> Iterator[str]:
        files = self._files
        used = uses.read | uses.unread | uses.packages
        seen = {place for path in used for place in upwards(path)}
        never_whole = seen | {place for home in files.homes for place in upwards(os.path.dirname(home))}  # noqa: PTH120
        never_whole |= {str(files.project), str(Path.home()), "/"}
        known = {name for path in [*map(Path, used), *self._code, *files.weights] for name in files.names(path)}
        absent = {path for path in texts.looked_for if not os.path.lexists(path)}
        sources = [source for path in uses.read for source in self._today.own.sources(path)]
        for path in sorted({*texts.paths, *files.table, *absent, *sources}):
            is_file = path in absent or (os.path.isfile(path) and not is_python(path))  # noqa: PTH113 (never raises)
            # Weights that are not there yet may come as a folder.
            is_folder = os.path.isdir(path) or (path in files.weights and not os.path.exists(path))  # noqa: PTH110, PTH112
            if is_folder and never_whole.isdisjoint([str(path), os.path.realpath(path)]):
                yield from files.entries("folder", path)
            if is_file and known.isdisjoint(files.names(path)):
                yield from files.entries("named", path)

    def _missing(self, texts: _Texts, uses: Uses) -> Iterator[str]:
        """A path that was looked for in vain counts if a string names it, whoever looked and whatever its kind."""
        words = {word for mentions in texts.mentions for word in mentions.words if word.isprintable()}
        named = {os.path.normpath(Path(start, word)) for word in words for start in self._starts}
        for path in sorted(uses.missing & named - uses.unread):
            yield from self._files.entries("named", path)
            yield from self._files.entries("names", path)

    def _listings(self, texts: _Texts, uses: Uses) -> Iterator[str]:
        """A shell's `ls -t` cannot be seen, and nor can what Python code does with the times that it asks for."""
        for folder in sorted(texts.listed - set(map(Path, uses.listed))):
            yield from self._files.entries("names", folder)
        by_time = set(texts.listed)
        if any(_TIME.fullmatch(name) for mentions in texts.mentions for name in mentions.identifiers):
            by_time.update(map(Path, uses.listed))
        for folder in sorted(by_time):
            yield from self._files.entries("newest", folder)

    def _packages(self, texts: _Texts, uses: Uses) -> Iterator[str]:
        own, files = self._today.interpreter, self._files
        imports = texts.untraced_imports - set(sys.stdlib_module_names)
        locations = set(map(Path, uses.packages))
        named = [Interpreter(path, files.project) for path in texts.paths if imports and is_python(path)]
        for interpreter in (own, *named):
            locations.update(filter(None, interpreter.locations(imports).values()))
        loaded = set(map(module_at, locations))
        optional = {module for mentions in texts.mentions for module in mentions.optional_imports} - loaded
        usual = own.locations(filter(str.isidentifier, loaded | optional))
        yield from (f"package {module}" for module in sorted(optional) if usual[module] is None)
        for location in sorted(locations):
            module = module_at(location)
            if os.path.realpath(usual.get(module) or "") == os.path.realpath(location):
                yield f"package {module}"
            elif is_installed(str(location), files.homes) and " " not in module:
                yield from files.entries(f"package {module}", location)


def _modules(mentions: Mentions, *, is_untraced: bool) -> Iterator[str]:
    """The words that may be modules: `lab.net`, `lab.net.Class`, and any name where code may import by name."""
    by_name = "-m" in mentions.words or (is_untraced and {"import_module", "__import__"} & mentions.identifiers)
    for word in mentions.words:
        parts = word.split(".")
        if all(map(str.isidentifier, parts)) and (by_name or len(parts) > 1):
            yield from (word, f"{word}.__main__")
            if len(parts) > 2 or parts[-1][0].isupper():
                yield ".".join(parts[:-1])


def _variables(all_mentions: Collection[Mentions]) -> list[str]:
    names = {name for mentions in all_mentions for name in mentions.variables}
    for word in {word for mentions in all_mentions for word in mentions.words}:
        if _VARIABLE.fullmatch(word):
            names.add(f"{word}*" if word.endswith("_") else word)
    return sorted(names | _set_variables(all_mentions))


def _set_variables(all_mentions: Iterable[Mentions]) -> set[str]:
    """Those that are set, and that a word or a name stands for, also in upper case: `os.getenv(field.upper())`."""
    words = {word for mentions in all_mentions for word in (*mentions.words, *mentions.identifiers)}
    words |= {word.upper() for word in words}
    return {name for name in os.environ if name in words and name.isidentifier()}


def set_variables_in(file: Path, candidates: set[bytes]) -> set[str]:
    """Those that this text stands for. `candidates` are their names in upper case, which spare most files a parse."""
    try:
        words = re.findall(rb"\w+", file.read_bytes().upper()) if is_text(file) else []
    except OSError:
        return set()
    return set() if candidates.isdisjoint(words) else _set_variables([mentions_in(file)])
