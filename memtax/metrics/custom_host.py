"""The process in which one custom metric runs, so that it has modules of its own and can be stopped."""

from __future__ import annotations

import importlib
import os
import signal
import sys
import types
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from memtax.core.errors import suggest
from memtax.models.process.tracer import Places, absolute
from memtax.models.process.wire import die_with_parent


def main(connection: Connection) -> None:
    """Each answer is a value and an error, one of them None. The first tells what the import read."""
    die_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    source, search_path, code = connection.recv()
    places = Places({"homes": search_path, "own": [], "data": [], "foreign": [str(Path(__file__).parents[1])]})
    opened: dict[str, bool] = {}
    _run_from_source(code, places)
    _note_files(opened)
    sys.path += search_path
    try:
        function = _load(source, code)
    except ValueError as error:
        connection.send((None, str(error)))
        return
    read = [path for path, written in list(opened.items()) if not written and Path(path).is_file()]
    folders = [absolute(folder) for folder in sys.path if folder and not places.is_library(absolute(folder))]
    connection.send(((sorted(filter(places.counts, read)), folders), None))
    while True:
        arguments = connection.recv()
        try:
            connection.send((float(function(*arguments)), None))
        except (Exception, SystemExit) as error:
            connection.send((None, f"{type(error).__name__}: {error}. {source} must return one number"))


def _run_from_source(code: dict[str, bytes], places: Places) -> None:
    """Python's cached bytecode misses an edit of equal size within one second."""
    cached = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> Any:
        path = absolute(loader.get_filename(name))
        if path not in code and places.is_library(path):
            return cached(loader, name)
        return loader.source_to_code(code[path] if path in code else loader.get_data(path), path)

    setattr(SourceFileLoader, "get_code", get_code)  # noqa: B010 (mypy refuses the assignment)


def _note_files(opened: dict[str, bool]) -> None:
    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], (str, os.PathLike)):
            path = absolute(os.fsdecode(arguments[0]))
            opened[path] = opened.get(path, False) or bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))

    sys.addaudithook(hear)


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
