"""The versions of a model's packages, found without importing them."""

from __future__ import annotations

import base64
import hashlib
import json
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import Distribution, distributions
from pathlib import Path

from memtax.store.digests import ABSENT, key_of


@cache
def module_path(python: Path) -> list[str]:
    """Where an interpreter looks for packages."""
    if python == Path(sys.executable):
        return sys.path
    command = [str(python), "-c", "import json, sys; print(json.dumps(sys.path))"]
    with suppress(OSError, ValueError, IndexError):
        return json.loads(subprocess.run(command, capture_output=True, check=False).stdout.splitlines()[-1])
    return []


@cache
def distribution_of(package: str, site: str, file: str) -> str | None:
    """The name under which the package that has this file was installed."""
    way = str(Path(file).relative_to(site))
    for candidates in (distributions(name=package, path=[site]), distributions(path=[site])):
        for found in candidates:
            top_level = (found.read_text("top_level.txt") or "").split()
            if f"\n{way}," in f"\n{found.read_text('RECORD')}" or package in top_level:
                return found.name
    return next((found.name for found in distributions(name=package, path=[site])), None)


def version(name: str, folders: Sequence[str]) -> str:
    """Without a build tag such as +cu128, so that a machine without a GPU can gate. Edits in place are part of it."""
    found = next(iter(distributions(name=name, path=list(folders))), None)
    if found is None:
        return ABSENT
    number = found.version.partition("+")[0]
    if edited := _edited_files(found):
        return f"{number}, edited {key_of(edited)[-8:]}"
    return number


def _edited_files(found: Distribution) -> dict[str, str]:
    rows = [line.rsplit(",", 2) for line in (found.read_text("RECORD") or "").splitlines()]
    site, edited = Path(str(found.locate_file(""))), {}
    with suppress(OSError, StopIteration):
        installed = (site / next(row[0] for row in rows if row[0].endswith("-info/RECORD"))).stat().st_mtime
        for name, recorded, _ in (row for row in rows if row[0].endswith(".py") and row[1].startswith("sha256=")):
            file = site / name
            if file.exists() and file.stat().st_mtime > installed:
                digest = base64.urlsafe_b64encode(hashlib.sha256(file.read_bytes()).digest()).decode().rstrip("=")
                if f"sha256={digest}" != recorded:
                    edited[name] = digest
    return edited
