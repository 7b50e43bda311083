"""The files that a method's `command` names."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

from memtax.config.methods import MethodTable
from memtax.config.values import locate
from memtax.core.files import is_python_environment
from memtax.core.placeholders import fill, names_in

SCRIPT_SUFFIXES = (".py", ".sh")


@dataclass(frozen=True)
class PathArgument:
    """An argument that may be a path. It need not exist."""

    index: int
    flag: str
    """What stands before `=` in the argument, or else the flag before it."""
    path: Path


def fixed_text(argument: str, table: MethodTable, folder: Path) -> str:
    """With its placeholders filled in. Empty if it differs between samples."""
    fixed = {"config_dir": str(folder), **table.options}
    return fill(argument, fixed) if fixed.keys() >= set(names_in([argument])) else ""


def path_arguments(table: MethodTable, folder: Path) -> list[PathArgument]:
    """Those that are the same for every sample. The program is one only if it is a script of the user's."""
    arguments, last_flag = [], ""
    for index, argument in enumerate(table.command or ()):
        text = fixed_text(argument, table, folder)
        if assignment := re.fullmatch(r"([\w.+-]+)=(.*)", text):
            flag, value = assignment.groups()
            last_flag = ""
        else:
            flag, value = last_flag, text
            last_flag = text if text.startswith("-") else ""
        if not value or value.startswith("-") or not value.isprintable():
            continue
        path = locate(value, folder)
        if path == folder and "{config_dir}" in argument:
            continue
        if index or (os.sep in value and not _is_installed(path, [folder, table.repo or folder])):
            arguments.append(PathArgument(index, flag, path))
    return arguments


def named_files(table: MethodTable, folder: Path) -> list[Path]:
    paths = (argument.path for argument in path_arguments(table, folder))
    return list(dict.fromkeys(filter(os.path.isfile, paths)))


def _is_installed(program: Path, own_folders: list[Path]) -> bool:
    in_environment = is_python_environment(program.parent.parent)
    is_own = any(map(program.is_relative_to, own_folders))
    return program.parent.name == "bin" and program.suffix not in SCRIPT_SUFFIXES and (in_environment or not is_own)
