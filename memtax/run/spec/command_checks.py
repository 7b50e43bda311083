"""What would stop a method's `command` from starting."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path

from memtax.config.values import locate
from memtax.core.errors import ConfigError
from memtax.core.placeholders import fill
from memtax.run.spec.arguments import SCRIPT_SUFFIXES, path_arguments
from memtax.run.spec.method import Method


def command_faults(method: Method) -> list[str]:
    """What is sure to stop the command, each with its fix. Nothing is run."""
    assert method.table.command
    where, folder, faults = f"{method.where}.command", method.config_file.parent, []
    program = fill(method.table.command[0], {"config_dir": str(folder), **method.options})
    try:
        search = method.launcher().environment([])["PATH"]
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
        for argument in path_arguments(method.table, folder):
            if argument.index == 1 and argument.path.suffix in SCRIPT_SUFFIXES and not argument.path.exists():
                faults.append(f"{where}: there is no file {argument.path}. Paths start at the config.")
    return faults
