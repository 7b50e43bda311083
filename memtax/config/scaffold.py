"""Setting up a project that runs the suite from an installed memtax."""

from __future__ import annotations

from pathlib import Path

from memtax.core.errors import ConfigError
from memtax.core.files import user_path, write_text

_PYTEST_INI = "[pytest]\ntestpaths = benchmarks\naddopts = -ra\n"
_PYTEST_CONFIGS = ("pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg")
_HOOK = b"pytest_memtax_benchmarks"


def scaffold_root() -> Path:
    """The folder that holds conftest.py, benchmarks/ and fixtures/: inside a wheel's package, or the checkout."""
    package = Path(__file__).parents[1]
    return package / "template" if (package / "template").is_dir() else package.parent


def init(folder: str | Path = ".") -> list[Path]:
    """Write the suite and the demo's files into `folder`, and return those that are new. No file is overwritten."""
    files = new_files(user_path(folder))
    for path, text in files.items():
        write_text(path, text)
    return list(files)


def is_set_up(folder: Path) -> bool:
    hooks = (path for path in (folder / "conftest.py", folder / "benchmarks" / "conftest.py") if path.is_file())
    return (folder / "benchmarks").is_dir() and any(_HOOK in path.read_bytes() for path in hooks)


def new_files(folder: Path) -> dict[Path, str]:
    """The text of each file that the project lacks. In a new project, another file in the place of one is refused."""
    source = scaffold_root()
    copies = [*source.glob("benchmarks/test_*.py"), *source.glob("fixtures/*.*")]
    files = {folder / path.relative_to(source): path.read_text(encoding="utf-8") for path in sorted(copies)}

    hook = (source / "conftest.py").read_text(encoding="utf-8")
    if not (folder / "conftest.py").exists():
        files[folder / "conftest.py"] = hook
    elif _HOOK not in (folder / "conftest.py").read_bytes():
        files[folder / "benchmarks" / "conftest.py"] = hook.replace(' / "benchmarks"', "")
    # A new pytest.ini would silently take the place of the project's own pytest settings.
    if not any((folder / name).exists() for name in _PYTEST_CONFIGS):
        files[folder / "pytest.ini"] = _PYTEST_INI

    if not is_set_up(folder):
        for path, text in files.items():
            if path.exists() and not (path.is_file() and path.read_bytes() == text.encode()):
                raise ConfigError(
                    f"{path} exists with other content. Move it away, or run `memtax init` in a new folder."
                )
    return {path: text for path, text in files.items() if not path.exists()}
