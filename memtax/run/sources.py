"""Which code a method runs, found without running any of it."""

from __future__ import annotations

import ast
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

import memtax
from memtax.core.errors import ConfigError
from memtax.run.method import Method

_FIND_PACKAGE = """
import importlib.util, os, sys
spec = importlib.util.find_spec(sys.argv[1])
print(os.path.dirname(next(iter(spec.submodule_search_locations or ()), spec.origin)))
"""


def adapter_files(method: Method) -> list[Path]:
    """The adapter's file, and the user's modules that it imports, however indirectly."""
    if method.built_in:
        return []
    roots = method.search_path()
    if method.source.endswith(".py"):
        if not Path(method.source).is_file():
            raise ConfigError(f"{method.where}.adapter: there is no file {method.source}. Paths start at the config.")
        return _with_imports(Path(method.source), roots)
    if not (files := _module_files(method.source, roots)):
        roots = [*roots, *_installed_root(method)]
        # An installed adapter's neighbours are libraries: only its own package is followed.
        files = _module_files(method.source, roots)
        if not files:
            raise ConfigError(
                f"{method.where}.adapter: {method.python()} finds no module {method.source}. Install it there, "
                'or name its file, as in "my_model.py:MyModel".'
            )
        package = roots[-1] / method.source.partition(".")[0]
        return sorted({*files, *package.rglob("*.py")})
    return sorted({found for file in files for found in _with_imports(file, roots)})


def _installed_root(method: Method) -> list[Path]:
    command = [str(method.python()), "-c", _FIND_PACKAGE, method.source.partition(".")[0]]
    found = subprocess.run(command, cwd=method.config_file.parent, capture_output=True, text=True, check=False)
    return [Path(line) for line in found.stdout.splitlines()[-1:]] if found.returncode == 0 else []


def _with_imports(first: Path, roots: Sequence[Path]) -> list[Path]:
    files = [first]
    for file in files:
        files += dict.fromkeys(found for found in _imported_by(file, roots) if found not in files)
    return files


def _imported_by(file: Path, roots: Sequence[Path]) -> Iterator[Path]:
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError, OSError):
        return  # The model's own interpreter reports it, or is new enough to read it.
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _module_files(alias.name, roots)
        elif isinstance(node, ast.ImportFrom):
            within = file.parents[node.level - 1 : node.level] if node.level else roots
            for name in ("", *(alias.name for alias in node.names)):
                yield from _module_files(f"{node.module or ''}.{name}".strip("."), within)


def _module_files(module: str, roots: Sequence[Path]) -> list[Path]:
    """The files that importing `module` runs, outermost package first. Empty if no root has it."""
    parts = module.split(".") if module else []
    if parts[:1] == ["memtax"]:
        # Of memtax, only the adapters shape a video. An upgrade of the rest must not regenerate anything.
        file = Path(memtax.__file__).parent.joinpath(*parts[1:]).with_suffix(".py")
        return [file] if parts[1:-1] == ["methods"] and parts[-1] != "description" and file.is_file() else []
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
