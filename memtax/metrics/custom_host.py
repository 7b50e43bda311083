"""The process in which one custom metric runs, so that it has modules of its own and can be stopped."""

from __future__ import annotations

import importlib
import os
import signal
import sys
import types
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from memtax.core.errors import suggest
from memtax.models.process.tracer import absolute, is_library, stamp_of
from memtax.models.process.wire import die_with_parent


def main(connection: Connection) -> None:
    """Each answer is a value or an error, with the files that have been opened since the last answer.

    The first value is the module path.
    """
    die_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    source, search_path, code = connection.recv()
    _run_from_source(code, search_path)
    opened = _note_files()
    sys.path += search_path

    def answer(value: object, error: str | None = None) -> None:
        files = [opened.pop(0) for _ in range(len(opened))]
        connection.send((value, error, files))

    try:
        function = _load(source, code)
    except ValueError as error:
        answer(None, str(error))
        return
    answer([absolute(folder) for folder in sys.path if folder])
    while True:
        arguments = connection.recv()
        try:
            answer(float(function(*arguments)))
        except (Exception, SystemExit) as error:
            answer(None, f"{type(error).__name__}: {error}. {source} must return one number")


def _run_from_source(code: dict[str, bytes], homes: list[str]) -> None:
    """Compile the user's modules afresh: Python's cached bytecode misses an edit of equal size within a second."""
    cached = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> Any:
        path = absolute(loader.get_filename(name))
        if path not in code and is_library(name, path, homes):
            return cached(loader, name)
        return loader.source_to_code(code[path] if path in code else loader.get_data(path), path)

    setattr(SourceFileLoader, "get_code", get_code)  # noqa: B010 (mypy refuses the assignment)


def _note_files() -> list[tuple[str, str | None]]:
    """A list that gains each file as it is first read, with its stamp, and as it is first written, with None."""
    opened: list[tuple[str, str | None]] = []
    known: set[tuple[str, bool]] = set()

    def on_audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or not isinstance(arguments[0], (str, os.PathLike)):
            return
        path = absolute(os.fsdecode(arguments[0]))
        writes = bool(arguments[2] & (os.O_WRONLY | os.O_TRUNC))
        if (path, writes) in known or path.endswith(".pyc"):
            return
        known.add((path, writes))
        with suppress(OSError):
            opened.append((path, None if writes else stamp_of(Path(path).stat())))

    sys.addaudithook(on_audit)
    return opened


def _load(source: str, code: dict[str, bytes]) -> Callable[..., Any]:
    where, _, name = source.rpartition(":")
    try:
        if where.endswith(".py"):
            module = types.ModuleType(f"memtax_custom_{Path(where).stem}")
            module.__file__, sys.modules[module.__name__] = where, module
            text = code[where] if where in code else Path(where).read_bytes()
            exec(compile(text, where, "exec", dont_inherit=True), vars(module))
        else:
            module = importlib.import_module(where)
    except (Exception, SystemExit) as error:
        raise ValueError(f"{where} does not import ({type(error).__name__}: {error}). Mend it.") from error
    if not callable(function := getattr(module, name, None)):
        known = [key for key, value in vars(module).items() if callable(value)]
        raise ValueError(f"{where} has no function '{name}'. {suggest(name, known)}")
    return function


if __name__ == "__main__":
    try:
        main(Connection(int(sys.argv[1])))
    except (EOFError, BrokenPipeError):
        sys.exit()
