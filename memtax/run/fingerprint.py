"""Everything that shapes all of a method's videos, by name, so that a change can be both seen and explained."""

from __future__ import annotations

import inspect
import json
import os.path
import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from memtax.config.schema import Config, locate
from memtax.core.errors import ConfigError, some
from memtax.core.files import is_python_environment
from memtax.core.protocol import PROTOCOL_VERSION
from memtax.core.secrets import hide
from memtax.models.catalog import BUILT_IN, built_in_class
from memtax.models.process.tracer import WEIGHTS_SUFFIXES
from memtax.run.arguments import path_arguments
from memtax.run.commands import command_faults
from memtax.run.identity import Identity, Keyed, Version
from memtax.run.method import Method
from memtax.run.sources import adapter_sources, head_commit, script_sources
from memtax.store.digests import Digests, digest_of, key_of, stamp, stamps_with_links
from memtax.store.legacy import Respelling
from memtax.store.schema import KEY_RULE, MethodInfo

_WEIGHTS_OPTION = re.compile(r"checkpoint|ckpt|weights|lora|model|config", re.IGNORECASE)


def identify(method: Method, config: Config, digests: Digests) -> Identity:
    """Read the method's files. A missing one is a ConfigError."""
    if method.table.videos:
        parts = {"trim_tail": "true"} if method.table.trim_tail else {}
        return Identity(info=MethodInfo(kind="imported", labels=method.labels, fingerprint=parts, key_rule=KEY_RULE))
    found = _Parts(method, digests)
    found.parts["protocol"] = str(PROTOCOL_VERSION)
    adapter = found.add_command() if method.table.command else found.add_adapter()
    if repo := method.table.repo:
        _check_checkout(method, repo)
    if method.table.output_range:
        found.parts["output_range"] = json.dumps(method.table.output_range)
    found.parts |= {name: _text(value) for name, value in method.table.shaping().items()}
    for name, value in method.options.items():
        at_default = name in method.defaults and value == method.defaults[name]
        if not at_default and name not in method.description.placement:
            found.add_option(name, value)
    found.add_watched()
    info = MethodInfo(
        kind="generated",
        adapter=adapter,
        labels=method.labels,
        options=method.options,
        upstream_commit=head_commit(repo) if repo else None,
        checked_commit=method.description.commit,
        # A command's video is stored as the command made it.
        lossless=None if method.table.command else config.lossless,
        fingerprint=found.parts,
        key_rule=KEY_RULE,
        sweep=method.sweep,
    )
    defaults = {name: value for name, value in method.defaults.items() if value is not inspect.Parameter.empty}
    return Identity(
        info=info,
        respellings=found.respellings,
        defaults=defaults,
        placement=method.description.placement,
        keyed=found.keyed,
        absent_weights=found.absent_weights,
    )


class _Parts:
    def __init__(self, method: Method, digests: Digests) -> None:
        self.parts: dict[str, str] = {}
        self.respellings: dict[str, Respelling] = {}
        self.keyed: list[Keyed] = []
        self.absent_weights: list[str] = []
        self._method = method
        self._digests = digests

    def read(self, part: str, files: Sequence[Path], root: Path | None = None) -> dict[Path, str]:
        """The files' digests. Their stamps are taken first, so that a write while they are hashed is seen later."""
        stamps, with_links = list(map(stamp, files)), stamps_with_links(files) if root else {}
        digests = dict(zip(files, self._digests.each(files), strict=True))
        versions = {
            str(file): Version(stamp=then, digest=digests[file]) for file, then in zip(files, stamps, strict=True)
        }
        self.keyed.append(Keyed(part=part, files=versions, root=str(root) if root else None, stamps=with_links))
        return digests

    def watch(self, part: str, path: Path) -> str:
        """The digest of a file or folder that the model may read at any time."""
        return digest_of(path, self.read(part, self._digests.files(path), path))

    def add_command(self) -> str:
        """Scripts and weights count here, by content. Any other file may be a log, so it counts once it is read."""
        method, scripts = self._method, list[Path]()
        if faults := command_faults(method):
            raise ConfigError("\n".join(faults))
        given: list[str] = hide(list(method.table.command or ()))
        # Like `python`, the place of an interpreter is no part of a key.
        arguments = [re.sub(r"^(.*/)?python[\d.]*$", "python", given[0]), *given[1:]]
        for word in path_arguments(method.table, method.config_file.parent):
            if not os.path.exists(word.path):  # noqa: PTH110 (never raises)
                if word.path.suffix in WEIGHTS_SUFFIXES or _WEIGHTS_OPTION.search(word.flag):
                    self.absent_weights.append(str(word.path))
                continue
            flag = word.flag if given[word.index].startswith(f"{word.flag}=") else ""
            if word.path.suffix == ".py" and word.path.is_file():
                scripts.append(word.path)
                arguments[word.index] = f"{flag}<{word.path.name}>"
            elif not word.index or word.path.suffix in (".sh", *WEIGHTS_SUFFIXES) or _WEIGHTS_OPTION.search(word.flag):
                part = f"argument {word.index}"
                self.parts[part] = self.watch(part, word.path)
                arguments[word.index] = f"{flag}<file>"
        sources = script_sources(scripts, method)
        self.parts["command"] = _text(arguments)
        self.parts["script code"] = key_of(list(self.read("script code", sources.files).values()))
        self.parts |= _revisions(sources.of_memtax)
        return shlex.join(given)

    def add_adapter(self) -> str:
        """Returns the adapter's name in results."""
        method = self._method
        class_name = self.parts["adapter class"] = str(method.adapter).rpartition(":")[2]
        if method.built_in:
            self.parts["adapter revision"] = str(method.description.revision)
            return BUILT_IN[method.built_in]
        sources = adapter_sources(method)
        own = self.read("adapter code", sources.files).values()
        self.parts["adapter code"] = key_of(sorted(own))
        self.parts |= _revisions(sources.of_memtax)
        return f"{Path(method.source).name}:{class_name}"

    def add_option(self, name: str, value: object) -> None:
        """An option's value, with the content of any weights that it names in place of their paths."""
        method, part, named = self._method, f"option {name}", list[Path]()
        value = hide({name: value})[name]

        def by_content(item: object, weighty: bool) -> object:
            if isinstance(item, dict):
                return {key: by_content(one, weighty or bool(_WEIGHTS_OPTION.search(key))) for key, one in item.items()}
            if isinstance(item, list):
                return [by_content(one, weighty) for one in item]
            if not isinstance(item, str) or not item or "\0" in item:
                return item
            path = locate(item, method.config_file.parent)
            # Not every path: a model may be told where to write, and that must not change its key.
            if not (weighty or path.suffix in WEIGHTS_SUFFIXES):
                return item
            if not os.path.exists(path):  # noqa: PTH110
                self.absent_weights.append(str(path))
                return item
            named.append(path)
            return self.watch(part, path)

        if isinstance(value, str) and name in method.description.paths:
            self.parts[part] = _released_files(method, name, Path(value), partial(self.watch, part))
            return
        content = value if method.built_in else by_content(value, bool(_WEIGHTS_OPTION.search(name)))
        self.parts[part] = content if named and isinstance(content, str) else _text(content)
        if named and not isinstance(content, str):
            self._respell(part, _text(value), named)

    def add_watched(self) -> None:
        method, watched = self._method, dict[str, list[Path]]()
        for path in method.table.watch:
            if not path.exists():
                raise ConfigError(
                    f"{method.where}.watch: {path} does not exist. Correct it, or remove it from the list."
                )
            # The config's own folder may be renamed, with all that is in it.
            watched.setdefault(f"watched {'.' if path == method.config_file.parent else path.name}", []).append(path)
        for part, paths in watched.items():
            found = {path: self.watch(part, path) for path in paths}
            self.parts[part] = key_of(sorted(found[path] for path in paths))
            if unread := [path for path in paths if is_python_environment(path)]:
                then = sorted(key_of({}) if path in unread else found[path] for path in paths)
                self._respell(part, key_of(then), unread)

    def _respell(self, part: str, then: str, unseen: Iterable[Path]) -> None:
        written = max((file.stat().st_mtime for path in unseen for file in self._digests.files(path)), default=0)
        self.respellings[part] = Respelling(then=then, unseen_until=written)


def _text(value: object) -> str:
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


def _revisions(imported: Iterable[str]) -> dict[str, str]:
    """Those of the built-in adapters that a user's code builds on. Revision 1 goes without saying."""
    names = [name for name, home in BUILT_IN.items() if any(one.startswith(home.partition(":")[0]) for one in imported)]
    revisions = {name: built_in_class(name).description.revision for name in names}
    return {f"revision of {name}": str(revision) for name, revision in revisions.items() if revision != 1}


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


def _released_files(method: Method, name: str, path: Path, digest: Callable[[Path], str]) -> str:
    fix = f"Correct the path, or fetch the weights with `memtax download {method.built_in}`."
    if not path.exists():
        raise ConfigError(f"{method.where}.options.{name}: {path} does not exist. {fix}")
    entries = {pattern: sorted(path.glob(pattern)) for pattern in method.description.paths[name]}
    if not entries or path.is_file():
        return digest(path)
    if lacking := [pattern for pattern, found in entries.items() if not found]:
        raise ConfigError(f"{method.where}.options.{name}: {path} lacks {some(lacking)}. {fix}")
    return key_of({str(entry.relative_to(path)): digest(entry) for found in entries.values() for entry in found})
