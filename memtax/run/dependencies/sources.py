"""Which code a method runs, found without running any of it."""

from __future__ import annotations

import ast
import subprocess
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from memtax.core.errors import ConfigError
from memtax.run.spec.method import Method

_FIND_PACKAGE = """
import importlib.util, os, sys
spec = importlib.util.find_spec(sys.argv[1])
print(os.path.dirname(next(iter(spec.submodule_search_locations or ()), spec.origin)))
"""


@dataclass(frozen=True)
class Sources:
    files: list[Path]
    """The first file, and the user's modules that it imports, however indirectly."""
    of_memtax: set[str]
    """The modules of memtax that those import. No file of memtax is part of a key."""


def adapter_sources(method: Method) -> Sources:
    return sources_of(method.source, method.search_path(), method.python, f"{method.where}.adapter")


def script_sources(scripts: Sequence[Path], method: Method) -> Sources:
    return with_imports(scripts, list(dict.fromkeys([*(script.parent for script in scripts), *method.search_path()])))


def sources_of(source: str, roots: Sequence[Path], python: Callable[[], Path], where: str) -> Sources:
    """`source` is a file or a module. The last of `roots` is the config's folder."""
    if source.endswith(".py"):
        if not Path(source).is_file():
            raise ConfigError(f"{where}: there is no file {source}. Paths start at the config.")
        return with_imports([Path(source)], roots)
    if source.partition(".")[0] == "memtax":
        return Sources([], {source})
    if files := module_files(source, roots):
        return with_imports(files, roots)
    # An installed module's neighbours are libraries: only its own package counts.
    site = _installed_root(source, python(), roots[-1])
    if not (files := module_files(source, site)):
        raise ConfigError(
            f'{where}: {python()} finds no module {source}. Install it there, or name its file, as in "mine.py:Name".'
        )
    files = sorted({*files, *(site[0] / source.partition(".")[0]).rglob("*.py")})
    return Sources(files, with_imports(files, []).of_memtax)


def _installed_root(module: str, python: Path, cwd: Path) -> list[Path]:
    command = [str(python), "-c", _FIND_PACKAGE, module.partition(".")[0]]
    ran = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    return [Path(line) for line in ran.stdout.splitlines()[-1:]] if ran.returncode == 0 else []


def with_imports(first: Sequence[Path], roots: Sequence[Path]) -> Sources:
    sources = Sources(list(first), set())
    for file in sources.files:
        for module, within in _imported_by(file, roots):
            if within is roots and module.partition(".")[0] == "memtax":
                sources.of_memtax.add(module)
            else:
                sources.files.extend(path for path in module_files(module, within) if path not in sources.files)
    return sources


def _imported_by(file: Path, roots: Sequence[Path]) -> Iterator[tuple[str, Sequence[Path]]]:
    """Each name that may be a module, with the folders in which it would lie."""
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError, OSError):
        return  # The model's own interpreter reports it, or is new enough to read it. Then the read tracer sees them.
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield alias.name, roots
        elif isinstance(node, ast.ImportFrom):
            within = file.parents[node.level - 1 : node.level] if node.level else roots
            for name in ("", *(alias.name for alias in node.names)):
                yield f"{node.module or ''}.{name}".strip("."), within


def module_files(module: str, roots: Sequence[Path]) -> list[Path]:
    """The files that importing `module` runs, outermost package first. Empty if no root has it."""
    parts = module.split(".") if module else []
    for root in roots:
        path = root.joinpath(*parts)
        own = [file for file in (path / "__init__.py", path.parent / f"{path.name}.py") if parts and file.is_file()]
        if own:
            packages = (root.joinpath(*parts[:depth], "__init__.py") for depth in range(1, len(parts)))
            return [*(file for file in packages if file.is_file()), own[0]]
    return []


def head_commit(repo: Path) -> str | None:
    """The checkout's commit. It is read from the files, since git refuses a colleague's checkout or may be absent."""
    git = repo / ".git"
    try:
        if git.is_file():
            git = repo / git.read_text().removeprefix("gitdir:").strip()
        head = (git / "HEAD").read_text().strip()
        if not head.startswith("ref:"):
            return head
        ref = head.removeprefix("ref:").strip()
        if (git / "commondir").is_file():
            git /= (git / "commondir").read_text().strip()
        if (git / ref).is_file():
            return (git / ref).read_text().strip()
        packed = (git / "packed-refs").read_text().splitlines()
    except OSError:
        return None
    return next((line.split()[0] for line in packed if line.endswith(f" {ref}")), None)
