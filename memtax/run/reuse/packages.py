"""The versions of a model's packages, found without importing them."""

from __future__ import annotations

import base64
import hashlib
import json
import os
import re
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
    """Its Python files that were written after it was installed, and no longer have their recorded digests."""
    record, site, edited = found.read_text("RECORD") or "", found.locate_file(""), {}
    own = re.search(r"^[^/\n]+-info/RECORD", record, re.MULTILINE)
    if not own:
        return {}
    installed = Path(f"{site}/{own[0]}").stat().st_mtime
    for name, recorded in re.findall(r"^(.+\.py),sha256=([^,]*),", record, re.MULTILINE):
        with suppress(OSError):
            if os.stat(f"{site}/{name}").st_mtime > installed:  # noqa: PTH116 (faster, for thousands of files)
                content = Path(f"{site}/{name}").read_bytes()
                digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
                if digest != recorded:
                    edited[name] = digest
    return edited
