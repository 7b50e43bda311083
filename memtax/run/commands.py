"""The files that a method's `command` names."""

from __future__ import annotations

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from memtax.config.values import locate
from memtax.core.errors import ConfigError
from memtax.core.placeholders import fill, names_in

if TYPE_CHECKING:
    from memtax.run.method import Method

SCRIPT_SUFFIXES = (".py", ".sh")


@dataclass(frozen=True)
class Word:
    """An argument that may be a path. It need not exist."""

    place: int
    flag: str
    """What stands before `=` in the argument, or else the flag before it."""
    path: Path


def words_of(method: Method) -> list[Word]:
    """Those that are the same for every sample. The program is one only if it is a script of the user's."""
    words, before = [], ""
    for place, argument in enumerate(method.table.command or ()):
        text = fill(argument, method.options) if method.options.keys() >= set(names_in([argument])) else ""
        flag, value = found.groups() if (found := re.fullmatch(r"([\w.+-]+)=(.*)", text)) else (before, text)
        before = text if text.startswith("-") and not found else ""
        if value and not value.startswith("-") and value.isprintable():
            word = Word(place, flag, locate(value, method.config_file.parent))
            if place or (os.sep in value and not _is_installed(word.path, method)):
                words.append(word)
    return words


def _is_installed(program: Path, method: Method) -> bool:
    in_environment = any((program.parent.parent / mark).exists() for mark in ("pyvenv.cfg", "conda-meta"))
    at_home = any(map(program.is_relative_to, filter(None, [method.config_file.parent, method.table.repo])))
    return program.parent.name == "bin" and program.suffix not in SCRIPT_SUFFIXES and (in_environment or not at_home)


def named_files(method: Method) -> list[Path]:
    return list(dict.fromkeys(word.path for word in words_of(method) if os.path.isfile(word.path)))  # noqa: PTH113


def command_faults(method: Method) -> list[str]:
    """What is sure to stop the command, each with its fix. Nothing is run."""
    assert method.table.command
    where, folder, faults = f"{method.where}.command", method.config_file.parent, []
    program = fill(method.table.command[0], method.options)
    try:
        search = method.model().environment([])["PATH"]
    except ConfigError as error:
        return [str(error)]
    if os.sep in program and not shutil.which(path := locate(program, folder)):
        fix = "Make it executable, or name its interpreter first." if path.is_file() else "Paths start at the config."
        faults.append(f"{where}: {path} is not a program. {fix}")
    elif os.sep not in program and program != "python" and not shutil.which(program, path=search):
        faults.append(
            f"{where}: there is no program '{program}' on PATH. For one beside the config, write ./{program}."
        )
    # Only an interpreter's own argument: any other may lie in a container, or start at another folder.
    if re.fullmatch(r"python[\d.]*|bash|sh", Path(program).name):
        scripts = [word.path for word in words_of(method) if word.place == 1 and word.path.suffix in SCRIPT_SUFFIXES]
        faults += [
            f"{where}: there is no file {path}. Paths start at the config." for path in scripts if not path.exists()
        ]
    return faults
