"""Setting up a project that runs the suite from an installed memtax."""

from __future__ import annotations

from pathlib import Path

from memtax.core.errors import ConfigError
from memtax.core.files import user_path, write_text

_PYTEST_INI = "[pytest]\ntestpaths = benchmarks\naddopts = -ra\n"
_PYTEST_CONFIGS = ("pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg")


def scaffold_root() -> Path:
    """The folder that holds conftest.py, benchmarks/ and fixtures/: inside a wheel's package, or the checkout."""
    package = Path(__file__).parents[1]
    return package / "template" if (package / "template").is_dir() else package.parent


def init(folder: str | Path = ".") -> list[Path]:
    """Write the suite and the demo's files into `folder`, and return those that are new. No file is overwritten."""
    folder, source = user_path(folder), scaffold_root()
    copies = [*source.glob("benchmarks/test_*.py"), *source.glob("fixtures/*.*")]
    files = {folder / path.relative_to(source): path.read_text(encoding="utf-8") for path in sorted(copies)}

    hook = (source / "conftest.py").read_text(encoding="utf-8")
    if not (folder / "conftest.py").exists():
        files[folder / "conftest.py"] = hook
    elif b"pytest_memtax_benchmarks" not in (folder / "conftest.py").read_bytes():
        files[folder / "benchmarks" / "conftest.py"] = hook.replace(' / "benchmarks"', "")
    # A new pytest.ini would silently take the place of the project's own pytest settings.
    if not any((folder / name).exists() for name in _PYTEST_CONFIGS):
        files[folder / "pytest.ini"] = _PYTEST_INI

    for path, text in files.items():
        if path.exists() and path.read_bytes() != text.encode():
            raise ConfigError(f"{path} exists with other content. Move it away, or run `memtax init` in a new folder.")
    new = [path for path in files if not path.exists()]
    for path in new:
        write_text(path, files[path])
    return new
