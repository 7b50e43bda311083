"""Finding and reading memtax.toml."""

from __future__ import annotations

import tomllib
from pathlib import Path

from pydantic import ValidationError

from memtax.config.schema import Config
from memtax.config.values import locate
from memtax.core.errors import ConfigError
from memtax.core.text import read_text

CONFIG_NAME = "memtax.toml"
DEMO_CONFIG = Path("fixtures/demo.toml")


def find_config(root: Path) -> Path:
    """The config of the project whose `benchmarks/` is in `root`: its memtax.toml, or else the demo's."""
    for path in (root / CONFIG_NAME, root / DEMO_CONFIG):
        if path.exists() or path.is_symlink():
            return path
    fix = "Go to your project's folder, or run `memtax init` to start one."
    raise ConfigError(f"{root} has neither {CONFIG_NAME} nor the demo's {DEMO_CONFIG}. {fix}")


def project_root() -> Path:
    """The nearest folder, from the working one up, that has a config. The working folder if none has."""
    here = Path.cwd()
    for folder in (here, *here.parents):
        if (folder / CONFIG_NAME).exists() or (folder / DEMO_CONFIG).exists():
            return folder
    return here


def config_file(given: str | Path | None) -> Path:
    """The one that a command was given, or else the project's."""
    return locate(given, Path.cwd()) if given else find_config(project_root())


def default_out() -> Path:
    """The results folder of a command that was given none."""
    try:
        path = find_config(project_root())
    except ConfigError:
        return Path("results").absolute()
    return read_config(path).out


def read_config(path: Path, out: Path | None = None) -> Config:
    """Read and check a config. `out` takes the place of its results folder."""
    return parse_config(read_text(path), path, out)


def parse_config(text: str, path: Path, out: Path | None = None) -> Config:
    try:
        config = Config.model_validate(tomllib.loads(text), context={"base": path.absolute().parent})
    except RecursionError:
        raise ConfigError(f"{path}: its values are nested too deeply to read. Flatten them.") from None
    except ValidationError as error:
        faults = [
            f"{path}: {_where(fault['loc'])}{fault['msg'].removeprefix('Value error, ')}" for fault in error.errors()
        ]
        raise ConfigError("\n".join(fault if fault.endswith((".", "?")) else f"{fault}." for fault in faults)) from None
    except ValueError as error:
        fix = "Text needs straight quotes, paths need forward slashes, and true and false are lower-case."
        raise ConfigError(f"{path} is not valid TOML: {error}. {fix}") from None
    if out:
        config = config.model_copy(update={"out": out})
    _refuse_overlap(path, config)
    return config


def _where(location: tuple[int | str, ...]) -> str:
    name = "".join(f" #{part + 1}" if isinstance(part, int) else f".{part}" for part in location if part != "[key]")
    return f"{name[1:]}: " if name else ""


def _refuse_overlap(path: Path, config: Config) -> None:
    out = config.out.resolve()
    for name, method in config.methods.items():
        if not method.videos:
            continue
        videos = method.videos.resolve()
        if videos == path.resolve().parent and _holds_methods(videos, out):
            continue
        if videos.is_relative_to(out) or out.is_relative_to(videos):
            raise ConfigError(
                f"{path}: the results folder {config.out} overlaps methods.{name}.videos, {method.videos}. "
                "Imported videos are never modified: set `out` to a separate folder."
            )


def _holds_methods(videos: Path, out: Path) -> bool:
    """As in a bundle, whose videos are all in `res_*` folders beside its config and its results."""
    methods = list(videos.glob("res_*/"))
    return bool(methods) and videos in out.parents and not any(map(out.is_relative_to, methods))
