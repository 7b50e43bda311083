"""Everything that shapes all of a method's videos, by name, so that a change can be both seen and explained."""

from __future__ import annotations

import json
import os.path
import re
from pathlib import Path

from memtax.config.schema import Config, locate
from memtax.core.errors import ConfigError, some
from memtax.core.protocol import PROTOCOL_VERSION
from memtax.run.method import Method
from memtax.run.sources import adapter_files, head_commit
from memtax.store.digests import Digests, key_of
from memtax.store.schema import MethodInfo

SOURCE_SUFFIXES = (".py", ".yaml", ".yml", ".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp")
_WEIGHTS_OPTION = re.compile(r"checkpoint|ckpt|weights|lora|model|config", re.IGNORECASE)
_WEIGHTS_SUFFIXES = (".pt", ".pth", ".ckpt", ".safetensors", ".bin", ".gguf", ".onnx", ".npz", ".npy")


def describe_method(method: Method, config: Config, digests: Digests) -> MethodInfo:
    """Read the method's files. A missing one is a ConfigError."""
    if method.table.videos:
        return MethodInfo(kind="imported", labels=method.labels)
    adapter = method.adapter if method.built_in else f"{Path(method.source).name}:{str(method.adapter).split(':')[-1]}"
    parts = {
        "protocol": str(PROTOCOL_VERSION),
        "seed": str(config.seed),
        "lossless": json.dumps(config.lossless),
        "adapter class": str(method.adapter).rpartition(":")[2],
        "adapter code": key_of(sorted(digests.each(adapter_files(method)))),
    }
    commit = None
    if repo := method.table.repo:
        _check_checkout(method, repo)
        commit = head_commit(repo)
        parts |= {"upstream commit": commit or "unknown", "upstream source": digests.of(repo, SOURCE_SUFFIXES)}
    for name, value in method.options.items():
        parts[f"option {name}"] = _option(method, name, value, digests)
    watched: dict[str, list[str]] = {}
    for path in method.table.watch:
        if not path.exists():
            raise ConfigError(f"{method.where}.watch: {path} does not exist. Correct it, or remove it from the list.")
        # The config's own folder may be renamed, with all that is in it.
        name = "." if path == method.config_file.parent else path.name
        watched.setdefault(f"watched {name}", []).append(digests.of(path))
    return MethodInfo(
        kind="generated",
        adapter=adapter,
        labels=method.labels,
        options=method.options,
        upstream_commit=commit,
        checked_commit=method.description.commit,
        seed=config.seed,
        lossless=config.lossless,
        fingerprint=parts | {name: key_of(sorted(found)) for name, found in watched.items()},
    )


def commit_warning(method: Method) -> str | None:
    checked, repo = method.description.commit, method.table.repo
    if not checked or not repo or not repo.is_dir() or (commit := head_commit(repo)) == checked:
        return None
    return (
        f"{method.name} was checked against upstream commit {checked[:12]}, but {repo} is at "
        f"{commit[:12] if commit else 'an unknown commit'}. Run `git checkout {checked[:12]}` there to be sure of it."
    )


def _check_checkout(method: Method, repo: Path) -> None:
    if not repo.is_dir():
        raise ConfigError(f"{method.where}.repo: there is no folder {repo}. Paths start at the config.")
    if lacking := [name for name in method.description.repo_files if not (repo / name).exists()]:
        raise ConfigError(
            f"{method.where}.repo: {repo} lacks {some(lacking)}. Name your checkout of {method.description.upstream}."
        )


def _option(method: Method, name: str, value: object, digests: Digests) -> str:
    """An option's value, or the content of the weights that it names."""
    if isinstance(value, str) and name in method.description.paths:
        return _released_files(method, name, Path(value), digests)
    if isinstance(value, str) and value and not method.built_in:
        path = locate(value, method.config_file.parent)
        # Not every path: a model may be told where to write, and that must not change its key.
        if (_WEIGHTS_OPTION.search(name) or path.suffix in _WEIGHTS_SUFFIXES) and os.path.exists(path):  # noqa: PTH110
            return digests.of(path)
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


def _released_files(method: Method, name: str, path: Path, digests: Digests) -> str:
    fix = "Download it as the baseline's page in docs/baselines says, or correct the path."
    if not path.exists():
        raise ConfigError(f"{method.where}.options.{name}: {path} does not exist. {fix}")
    entries = {pattern: sorted(path.glob(pattern)) for pattern in method.description.paths[name]}
    if not entries or path.is_file():
        return digests.of(path)
    if lacking := [pattern for pattern, found in entries.items() if not found]:
        raise ConfigError(f"{method.where}.options.{name}: {path} lacks {some(lacking)}. {fix}")
    return key_of({str(entry.relative_to(path)): digests.of(entry) for found in entries.values() for entry in found})
