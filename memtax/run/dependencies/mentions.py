"""The strings and names in a model's code, configs and shell scripts."""

from __future__ import annotations

import ast
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from memtax.models.process.tracer import CONFIG_SUFFIXES, LARGE_BYTES, absolute
from memtax.store.digests import stamp

SHELL_SUFFIXES = (".sh", ".bash")
MOST_NAMED_FILES = 2000
"""How many files count in a folder that only a string names."""
_LONGEST_PATH = 1024
# Larger ones are vocabularies and indexes.
_LARGEST_CONFIG = 2**16
_VARIABLE = re.compile(r"\$\{?(?:oc\.env:)?([A-Za-z_]\w*)\}?")
_REFERENCE = re.compile(r"\$(\w+)|\$\{(?:oc\.env:)?(\w+)(?:(?::?[-=]|,)([^{}]*))?\}")
"""A variable or an argument, perhaps with a default."""
_ASSIGNMENT = re.compile(r"(?:^|[\s;])([A-Za-z_]\w*)=([^\s;]*)")
# A substitution for the script's folder or the working one, which may hold others.
_HERE = re.compile(
    r"\$\((?:cd|dirname|pwd|git)\b(?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|`[^`]*dirname[^`]*`|\$\{?PWD\b\}?"
)
_COMMENT = re.compile(r"(?m)(^|\s)#.*")
_REDIRECTION = re.compile(r">>?\s*[^\s;|&)]+")
_LISTING_COMMAND = re.compile(r"\b(?:ls|find)\s+([^|;)`\n]*)")
_TEMPLATE = re.compile(r"[%{$*?]")


@dataclass(frozen=True)
class Mentions:
    words: frozenset[str] = frozenset()
    """Whatever may be a path, a module or a variable."""
    variables: frozenset[str] = frozenset()
    """Environment variables that a shell or a config expands."""
    listed: frozenset[str] = frozenset()
    """The folders that a shell lists."""
    imports: frozenset[str] = frozenset()
    """Top-level modules."""
    identifiers: frozenset[str] = frozenset()
    optional_imports: frozenset[str] = frozenset()
    """The imports within a `try`."""


def is_text(file: Path) -> bool:
    """Whether it is code, a config or a shell script, and small enough to be parsed."""
    with suppress(OSError):
        if file.suffix in (".py", *CONFIG_SUFFIXES) or is_shell_script(file):
            return file.is_file() and file.stat().st_size <= (LARGE_BYTES if file.suffix == ".py" else _LARGEST_CONFIG)
    return False


def is_shell_script(file: Path) -> bool:
    if file.suffix:
        return file.suffix in SHELL_SUFFIXES or file.suffix == ".env"
    if not os.path.isfile(file) or not os.access(file, os.R_OK):  # noqa: PTH113 (never raises)
        return False
    with file.open("rb") as content:
        return bool(re.match(rb"#!.*sh\b", content.readline(100)))


def mentions_in(file: Path, arguments: tuple[str, ...] = ()) -> Mentions:
    """`arguments` are a shell script's own."""
    return _mentions_in(file, stamp(file), arguments)


@lru_cache(4096)
def _mentions_in(file: Path, _version: str, arguments: tuple[str, ...]) -> Mentions:
    if not is_text(file):
        return Mentions()
    try:
        content = file.read_bytes()
        if file.suffix == ".py":
            return _of_python(ast.parse(content))
    except (OSError, SyntaxError, ValueError, RecursionError):
        return Mentions()
    text = _COMMENT.sub("", os.fsdecode(content))
    return of_text(text) if file.suffix in CONFIG_SUFFIXES else of_shell(text, arguments)


def _of_python(tree: ast.AST) -> Mentions:
    words, variables, imports, optional, identifiers = (set[str]() for _ in range(5))
    for node in ast.walk(tree):
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            imports.update(_imported_by(node))
        elif isinstance(node, ast.Try):
            optional.update(module for statement in node.body for module in _imported_by(statement))
        elif isinstance(node, ast.Name):
            identifiers.add(node.id)
        elif isinstance(node, ast.Attribute):
            identifiers.add(node.attr)
        elif isinstance(node, (ast.arg, ast.keyword)) and node.arg:
            identifiers.add(node.arg)
        elif isinstance(node, ast.Constant) and isinstance(node.value, (str, bytes)):
            text = os.fsdecode(node.value)
            if "\n" not in text:
                # It may be a whole path, a part of one, or a command line.
                words |= {text, *(word for word in text.split() if "/" in word or "." in word or word == "-m")}
                variables.update(_VARIABLE.findall(text))
    return Mentions(
        words=frozenset(words),
        variables=frozenset(variables),
        imports=frozenset(imports),
        identifiers=frozenset(identifiers),
        optional_imports=frozenset(optional - set(sys.stdlib_module_names)),
    )


def _imported_by(statement: ast.AST) -> list[str]:
    if isinstance(statement, ast.Import):
        return [alias.name.partition(".")[0] for alias in statement.names]
    if isinstance(statement, ast.ImportFrom) and statement.module and not statement.level:
        return [statement.module.partition(".")[0]]
    return []


def of_text(text: str) -> Mentions:
    return Mentions(_words_of(_expanded(text)), frozenset(_VARIABLE.findall(text)))


def of_shell(text: str, arguments: tuple[str, ...] = ()) -> Mentions:
    """What a script only redirects its output to is left out."""
    expanded = _REDIRECTION.sub("", _expanded(_HERE.sub(".", text), arguments))
    # To a shell, quotation marks do not part a word.
    joined = re.sub(r"[\"']", "", expanded)
    words = _words_of(expanded) | _words_of(joined) | _words_of(_REDIRECTION.sub("", text))
    listed = {word for folders in _LISTING_COMMAND.findall(joined) for word in _words_of(folders)}
    listed |= {word for word in _words_of(joined) if re.search(r"/.*\*|\*\.", word)}
    folders = (re.sub(r"[^/]*\*.*", "", word) or "." for word in listed if not word.startswith("-"))
    return Mentions(words, frozenset(_VARIABLE.findall(text)), frozenset(folders))


def _expanded(text: str, arguments: tuple[str, ...] = ()) -> str:
    """Line by line, as a shell would. What is unknown stays as it is."""
    known = {**os.environ, **{str(place): argument for place, argument in enumerate(arguments, 1)}}
    lines = []
    for line in text.split("\n"):
        lines.append(_REFERENCE.sub(lambda found: known.get(found[1] or found[2]) or found[3] or found[0], line))
        for name, value in _ASSIGNMENT.findall(re.sub(r"[\"']", "", lines[-1])):
            known[name] = "" if "$(" in value else value[:_LONGEST_PATH]
    return "\n".join(lines)


def _words_of(text: str) -> frozenset[str]:
    quoted = re.findall(r"[\"']([^\"'\n]+)[\"']", text)
    return frozenset(filter(None, [*quoted, *re.split(r"[\s\"'`=,:;()\[\]{}|&<>]+", text.replace(":-", ":"))]))


def paths_of(words: Iterable[str], folders: Iterable[Path]) -> set[Path]:
    """The existing paths that words stand for, starting at any of the folders."""
    candidates = {path for word in words for path in _possible_paths(word)}
    found = {path for path in candidates if path.startswith("/")}
    for folder in set(folders):
        with suppress(OSError):
            first_steps = {".", "..", *os.listdir(folder)}  # noqa: PTH208
            found |= {f"{folder}/{path}" for path in candidates if path.partition("/")[0] in first_steps}
    return {Path(absolute(path)) for path in found if os.path.exists(path)}  # noqa: PTH110 (never raises)


def _possible_paths(word: str) -> Iterator[str]:
    if not word.strip("/") or len(word) > _LONGEST_PATH or not word.isprintable():
        return
    word = os.path.expanduser(word) if word.startswith("~") else word  # noqa: PTH111
    # What follows a part that is worked out, as in "$(dirname "$0")/model.pt".
    for path in {word, re.sub(r"^(.*\$[^/]*)?/", "", word)}:
        yield path
        # The folder of a name that is worked out, as in "masks/%s.png" or f"masks/mask_{index}.png".
        if _TEMPLATE.search(path) or path.endswith(("_", "-")):
            yield _TEMPLATE.split(path)[0].rpartition("/")[0]


def files_and_folders(words: Iterable[str], folders: Iterable[Path]) -> set[Path]:
    """Code often joins a folder and a file's name, so each name is also tried in each folder that is named."""
    words = set(words)
    named = paths_of(words, folders)
    names = (word for word in words if re.search(r"\w\.\w+$", word))
    return named | paths_of(names, filter(os.path.isdir, named))
