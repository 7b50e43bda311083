"""A model's packages, found and told apart without importing them."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from memtax.core.errors import ConfigError
from memtax.run.spec.arguments import fixed_text
from memtax.run.spec.method import Method

_FIND = """
import sys
sys.path[:] = filter(None, sys.path)
import importlib.util, json
def location(name):
    try:
        spec = importlib.util.find_spec(name)
        return next(iter(spec.submodule_search_locations or ()), spec.origin)
    except Exception:
        return None
print(json.dumps([sys.path, {name: location(name) for name in sys.argv[1:]}]))
"""


class Interpreter:
    """Where a Python finds its modules, with no folder of the user's put in front."""

    def __init__(self, python: Path | None, folder: Path) -> None:
        self._python, self._folder = python, folder
        self._locations: dict[str, Path | None] = {}
        self._module_path: list[str] | None = None

    @classmethod
    def of(cls, method: Method) -> Interpreter:
        """The one that its command names, or else its `python`."""
        folder = method.config_file.parent
        try:
            python, search = method.python(), method.launcher().environment([])["PATH"]
        except ConfigError:
            return cls(None, folder)
        program = fixed_text((method.table.command or ["python"])[0], method.table, folder)
        if program != "python" and is_python(Path(program)):
            named = os.path.expanduser(program)  # noqa: PTH111
            python = folder / (shutil.which(named, path=search) or named)
        return cls(python, folder)

    def locations(self, modules: Iterable[str]) -> dict[str, Path | None]:
        """The folder or the file of each top-level module. Ask for many at once: it starts a process."""
        modules = set(modules)
        if unknown := sorted(modules - self._locations.keys()):
            self._ask(unknown)
        return {module: self._locations[module] for module in modules}

    def module_path(self) -> list[str]:
        if self._module_path is None:
            self._ask([])
        return self._module_path or []

    def _ask(self, modules: list[str]) -> None:
        self._locations |= dict.fromkeys(modules)
        self._module_path = []
        if not self._python:
            return
        with suppress(OSError, ValueError, IndexError):
            command = [str(self._python), "-c", _FIND, *modules]
            ran = subprocess.run(command, cwd=self._folder, stdin=subprocess.DEVNULL, capture_output=True, check=False)
            self._module_path, found = json.loads(ran.stdout.splitlines()[-1])
            self._locations |= {module: Path(path) for module, path in found.items() if path and path.startswith("/")}


def is_python(program: Path) -> bool:
    return bool(re.fullmatch(r"python[\d.]*", program.name))


def module_at(location: Path) -> str:
    return location.name.partition(".")[0]


def python_files(location: Path) -> list[str]:
    """Or the module's one file, also if that is compiled."""
    if not location.is_dir():
        return [str(location)]
    files = (f"{folder}/{name}" for folder, _, names in os.walk(location) for name in names if name.endswith(".py"))
    return sorted(files)


def version_of(location: Path) -> str:
    """That of the distribution of the same name beside it, or "?"."""
    start = f"{module_at(location)}-".lower()
    with suppress(OSError):
        for name in sorted(os.listdir(location.parent)):  # noqa: PTH208
            if name.endswith(".dist-info") and name.lower().startswith(start):
                return name[len(start) : -len(".dist-info")]
    return "?"


@lru_cache(64)
def installed_from_a_folder(site: Path) -> set[str]:
    """The top-level modules there that `pip install .` made. They are the user's own code."""
    modules = set[str]()
    for origin in site.glob("*.dist-info/direct_url.json"):
        with suppress(OSError, ValueError):
            # conda's packages have this file too, from when they were built.
            if "dir_info" in json.loads(origin.read_bytes()) and b"conda" not in _installer(origin.parent):
                modules.update(re.findall(r"(?m)^(\w+)[/.]", origin.with_name("RECORD").read_text()))
    return modules


def _installer(distribution: Path) -> bytes:
    file = distribution / "INSTALLER"
    return file.read_bytes() if file.exists() else b""
