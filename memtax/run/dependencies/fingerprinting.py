"""Everything that shapes all of a method's videos, by name, so that a change can be both seen and explained."""

from __future__ import annotations

import inspect
import json
import os.path
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from memtax.config.schema import Config
from memtax.config.values import locate
from memtax.core.errors import ConfigError, some
from memtax.core.protocol import PROTOCOL_VERSION
from memtax.core.secrets import hide, real_secrets_in
from memtax.models.catalog import BUILT_IN, built_in_class
from memtax.models.process.tracer import WEIGHTS_SUFFIXES
from memtax.run.dependencies.fingerprint import Fingerprint
from memtax.run.dependencies.sources import adapter_sources, head_commit, script_sources
from memtax.run.spec.arguments import path_arguments
from memtax.run.spec.command_checks import command_faults
from memtax.run.spec.method import Method
from memtax.store.digests import ABSENT, Digests, key_of
from memtax.store.schema import KEY_RULE, MethodInfo

_WEIGHTS_OPTION = re.compile(r"checkpoint|ckpt|weights|lora|model|config", re.IGNORECASE)


def take_fingerprint(method: Method, config: Config, digests: Digests, *, may_lack_files: bool = False) -> Fingerprint:
    """Read the method's files. A missing one is a ConfigError, unless it `may_lack_files`."""
    if method.table.videos:
        parts = {"trim_tail": "true"} if method.table.trim_tail else {}
        parts |= {name: as_part(value) for name, value in method.table.shaping().items()}
        info = MethodInfo(
            kind="imported", labels=method.labels, fingerprint=parts, key_rule=KEY_RULE, sweep=method.sweep
        )
        return Fingerprint(info=info)
    reader = _PartReader(method, digests, may_lack_files=may_lack_files)
    reader.parts["protocol"] = str(PROTOCOL_VERSION)
    adapter = reader.add_command() if method.table.command else reader.add_adapter()
    if repo := method.table.repo:
        with reader.lacking():
            _check_checkout(method, repo)
    if method.table.output_range:
        reader.parts["output_range"] = json.dumps(method.table.output_range)
    reader.parts |= {name: as_part(value) for name, value in method.table.shaping().items()}
    for name, value in method.options.items():
        at_default = name in method.defaults and value == method.defaults[name]
        if not at_default and name not in method.description.placement:
            reader.add_option(name, value)
    for part, paths in watched_parts(method).items():
        reader.add_watched(part, paths)
    info = MethodInfo(
        kind="generated",
        adapter=adapter,
        labels=method.labels,
        options=method.options,
        upstream_commit=head_commit(repo) if repo else None,
        checked_commit=method.description.commit,
        # A command's video is stored as the command made it.
        lossless=None if method.table.command else config.lossless,
        fingerprint=reader.parts,
        key_rule=KEY_RULE,
        sweep=method.sweep,
    )
    defaults = {name: value for name, value in method.defaults.items() if value is not inspect.Parameter.empty}
    return Fingerprint(
        info=info,
        defaults=defaults,
        placement=method.description.placement,
        code=list(map(str, reader.code)),
        weights=reader.weights,
    )


class _PartReader:
    """Collects the parts of one method's fingerprint."""

    def __init__(self, method: Method, digests: Digests, *, may_lack_files: bool) -> None:
        self.parts: dict[str, str] = {}
        self.code: list[Path] = []
        self.weights: dict[str, str] = {}
        self._method = method
        self._digests = digests
        self._may_lack_files = may_lack_files

    @contextmanager
    def lacking(self, part: str | None = None) -> Iterator[None]:
        """A machine that only judges stored results need not have the model's files."""
        try:
            yield
        except ConfigError:
            if not self._may_lack_files:
                raise
            if part:
                self.parts[part] = ABSENT

    def add_command(self) -> str:
        """Scripts and weights count here, by content. Any other file may be a log, so it counts once it is read."""
        method, scripts = self._method, list[Path]()
        with self.lacking("script code"):
            if faults := command_faults(method):
                raise ConfigError("\n".join(faults))
        given: list[str] = hide(list(method.table.command or ()))
        # Like `python`, the place of an interpreter is no part of a key.
        arguments = [re.sub(r"^(.*/)?python[\d.]*$", "python", given[0]), *given[1:]]
        for word in path_arguments(method.table, method.config_file.parent):
            part = f"argument {word.index}"
            flag = word.flag if given[word.index].startswith(f"{word.flag}=") else ""
            if word.path.suffix == ".py" and os.path.isfile(word.path):  # noqa: PTH113 (never raises)
                scripts.append(word.path)
                arguments[word.index] = f"{flag}<{word.path.name}>"
            elif not word.index or word.path.suffix in (".sh", *WEIGHTS_SUFFIXES) or _WEIGHTS_OPTION.search(word.flag):
                self.weights[part] = str(word.path)
                if os.path.exists(word.path):  # noqa: PTH110
                    self.parts[part] = self._digests.of_what_is_left(word.path)
                    arguments[word.index] = f"{flag}<file>"
        sources = script_sources(scripts, method)
        self.parts["command"] = as_part(arguments)
        self.code = sources.files
        self.parts.setdefault("script code", key_of(self._digests.each(list(dict.fromkeys(sources.files)))))
        self.parts |= _revisions(sources.of_memtax)
        return shlex.join(given)

    def add_adapter(self) -> str:
        """Returns the adapter's name in results."""
        method = self._method
        class_name = self.parts["adapter class"] = str(method.adapter).rpartition(":")[2]
        if method.built_in:
            self.parts["adapter revision"] = str(method.description.revision)
            return BUILT_IN[method.built_in]
        with self.lacking("adapter code"):
            sources = adapter_sources(method)
            self.code = sources.files
            self.parts["adapter code"] = key_of(sorted(self._digests.each(list(dict.fromkeys(sources.files)))))
            self.parts |= _revisions(sources.of_memtax)
        return f"{Path(method.source).name}:{class_name}"

    def add_option(self, name: str, value: object) -> None:
        """An option's value, with the content of any weights that it names in place of their paths."""
        method, part = self._method, f"option {name}"
        if isinstance(value, str) and name in method.description.paths:
            self.weights[part] = value
            with self.lacking(part):
                self.parts[part] = _released_files(method, name, Path(value), self._digests.of_what_is_left)
            return
        content = value
        if not method.built_in:
            content = self._by_content(value, part, names_weights=bool(_WEIGHTS_OPTION.search(name)))
        if isinstance(content, str) and content != value:
            self.parts[part] = content
        else:
            self.parts[part] = as_part(hide(content, real_secrets_in({name: value})))

    def _by_content(self, value: object, where: str, *, names_weights: bool) -> object:
        """`where` is as in `option loras.0`. `names_weights` says that one of the keys in it speaks of weights."""
        if isinstance(value, dict):
            contents = {}
            for key, item in value.items():
                of_weights = names_weights or bool(_WEIGHTS_OPTION.search(key))
                contents[key] = self._by_content(item, f"{where}.{key}", names_weights=of_weights)
            return contents
        if isinstance(value, list):
            return [
                self._by_content(item, f"{where}.{index}", names_weights=names_weights)
                for index, item in enumerate(value)
            ]
        if not isinstance(value, str) or not value or "\0" in value:
            return value
        path = locate(value, self._method.config_file.parent)
        # Not every path: a model may be told where to write, and that must not change its key.
        if not (names_weights or path.suffix in WEIGHTS_SUFFIXES):
            return value
        self.weights[where] = str(path)
        if not os.path.exists(path):  # noqa: PTH110 (never raises)
            return value
        return self._digests.of_what_is_left(path)

    def add_watched(self, part: str, paths: list[Path]) -> None:
        with self.lacking(part):
            for path in paths:
                if not path.exists():
                    where = f"{self._method.where}.watch"
                    raise ConfigError(f"{where}: {path} does not exist. Correct it, or remove it from the list.")
            self.parts[part] = key_of(sorted(map(self._digests.of_what_is_left, paths)))


def watched_parts(method: Method) -> dict[str, list[Path]]:
    """The paths under `watch`, by the name of their part."""
    parts: dict[str, list[Path]] = {}
    for path in method.table.watch:
        # The config's own folder may be renamed, with all that is in it.
        name = "." if path == method.config_file.parent else path.name
        parts.setdefault(f"watched {name}", []).append(path)
    return parts


def as_part(value: object) -> str:
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


def _revisions(imported: Iterable[str]) -> dict[str, str]:
    """Those of the built-in adapters that a user's code builds on. Revision 1 goes without saying."""
    parts = {}
    for name, adapter in BUILT_IN.items():
        package = adapter.partition(":")[0]
        if any(module.startswith(package) for module in imported):
            revision = built_in_class(name).description.revision
            if revision != 1:
                parts[f"revision of {name}"] = str(revision)
    return parts


def commit_warning(method: Method) -> str | None:
    checked, repo = method.description.commit, method.table.repo
    if not checked or not repo or not repo.is_dir():
        return None
    commit = head_commit(repo)
    if commit == checked:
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


def _released_files(method: Method, name: str, path: Path, digest: Callable[[Path], str]) -> str:
    fix = f"Correct the path, or fetch the weights with `memtax download {method.built_in}`."
    if not path.exists():
        raise ConfigError(f"{method.where}.options.{name}: {path} does not exist. {fix}")
    entries = {pattern: sorted(path.glob(pattern)) for pattern in method.description.paths[name]}
    if not entries or path.is_file():
        return digest(path)
    if lacking := [pattern for pattern, matches in entries.items() if not matches]:
        raise ConfigError(f"{method.where}.options.{name}: {path} lacks {some(lacking)}. {fix}")
    return key_of({str(entry.relative_to(path)): digest(entry) for matches in entries.values() for entry in matches})
