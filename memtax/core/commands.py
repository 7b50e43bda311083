"""Commands and paths as the user would type them in this terminal."""

from __future__ import annotations

import shlex
import shutil
import sys
from pathlib import Path


def shown_path(path: Path) -> str:
    """The path relative to the working folder, if it lies within that."""
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def memtax_command(*arguments: str) -> str:
    """A line for the shell. It has the program's path where `memtax` is not on PATH, as in an inactive environment."""
    installed = Path(sys.executable).with_name("memtax")
    program = shown_path(installed) if installed.exists() and not shutil.which("memtax") else "memtax"
    return shlex.join([program, *arguments])
