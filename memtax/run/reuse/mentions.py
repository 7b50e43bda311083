"""What a model's code, configs and shell scripts mention. This finds what no tracer can see being read."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from memtax.models.process.tracer import CONFIG_SUFFIXES, LARGE_BYTES, WEIGHTS_SUFFIXES, absolute
from memtax.store.digests import stamp

TEXT_SUFFIXES = (".py", ".sh", ".bash", *CONFIG_SUFFIXES)
_LONGEST_PATH = 1024
# Larger ones are vocabularies and indexes.
_LARGEST_CONFIG = 2**16
_VARIABLE = re.compile(r"\$\{?(?:oc\.env:)?([A-Za-z_]\w*)\}?")
_ASSIGNMENT = re.compile(r"^\s*(?:export\s+)?([A-Za-z_]\w*)=[\"']?([^\s\"';]*)", re.MULTILINE)


@dataclass(frozen=True)
class Mentions:
    words: tuple[str, ...] = ()
    """Whatever may be a path."""
    variables: frozenset[str] = field(default_factory=frozenset)
    """Environment variables that a shell or a config expands."""
    imports: frozenset[str] = field(default_factory=frozenset)
    """Top-level packages."""


def mentions_in(file: Path) -> Mentions:
    return _mentions_in(file, stamp(file))


@lru_cache(4096)
def _mentions_in(file: Path, _version: str) -> Mentions:
    try:
        if file.stat().st_size > (LARGE_BYTES if file.suffix == ".py" else _LARGEST_CONFIG):
            return Mentions()
        content = file.read_bytes()
        if file.suffix == ".py":
            return _of_python(ast.parse(content))
    except (OSError, SyntaxError, ValueError):
        return Mentions()
    if file.suffix in CONFIG_SUFFIXES or is_shell_script(file):
        return of_text(re.sub(r"(?m)(^|\s)#.*", "", os.fsdecode(content)))
    return Mentions()


def is_shell_script(file: Path) -> bool:
    if file.suffix in (".sh", ".bash"):
        return True
    if not file.is_file() or not os.access(file, os.X_OK | os.R_OK):
        return False
    with file.open("rb") as content:
        return bool(re.match(rb"#!.*sh\b", content.readline(100)))


def _of_python(tree: ast.AST) -> Mentions:
    words, imports = list[str](), set[str]()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            imports.add(node.module.partition(".")[0])
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and "\n" not in node.value:
            # It may be a whole path, a part of one, or a command line.
            words += [node.value, *node.value.split()]
    return Mentions(tuple(dict.fromkeys(words)), imports=frozenset(imports))


def of_text(text: str) -> Mentions:
    assigned = dict(_ASSIGNMENT.findall(text))
    expanded = _VARIABLE.sub(lambda found: assigned.get(found[1]) or os.environ.get(found[1]) or found[0], text)
    quoted = re.findall(r"[\"']([^\"'\n]+)[\"']", expanded)
    words = (*quoted, *re.split(r"[\s\"'=,:;()\[\]{}|&<>]+", expanded.replace(":-", ":")))
    return Mentions(tuple(dict.fromkeys(words)), frozenset(_VARIABLE.findall(text)))


def texts_in(value: object) -> Iterator[str]:
    """Of an option's value, also inside lists and tables."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, (list, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)


def paths_of(words: Iterable[str], folders: Iterable[Path]) -> Iterator[Path]:
    """The existing paths that words stand for, starting at any of the folders."""
    starts = list(dict.fromkeys(folders))
    for word in words:
        if not word or len(word) > _LONGEST_PATH or not word.isprintable():
            continue
        word = os.path.expanduser(word)  # noqa: PTH111
        # What follows a part that is worked out, as in "$(dirname "$0")/model.pt".
        for way in dict.fromkeys([word, re.sub(r"^(.*\$[^/]*)?/", "", word)]):
            found = (Path(absolute(str(start / way))) for start in starts if way)
            yield from filter(os.path.exists, found)


def weights_named(words: Iterable[str], folders: Iterable[Path]) -> Iterator[Path]:
    """Code often joins a folder and a file's name, so each name is also tried in each folder that is mentioned."""
    words, folders = list(words), list(folders)
    if names := [word for word in words if word.endswith(WEIGHTS_SUFFIXES)]:
        mentioned = filter(Path.is_dir, paths_of((word for word in words if " " not in word), folders))
        yield from filter(Path.is_file, paths_of(names, [*folders, *mentioned]))
