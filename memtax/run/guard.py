"""Holding a model to the files that its key stands for, all through a run that may last for days."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from memtax.core.errors import ModelError, some
from memtax.run.arguments import named_files
from memtax.run.context import Context
from memtax.run.files_read import FilesRead
from memtax.run.identity import Keyed, Version
from memtax.run.method import Method
from memtax.runtime.launcher import Launcher
from memtax.runtime.read_log import Read
from memtax.store.digests import ABSENT, stamp, stamps_with_links


class Changed(ModelError):
    """A file is not the one that the run's results will claim."""


class Guard:
    """Code counts as it was when it was run. Weights and watched files may be read at any time, also where the
    read tracer cannot see it, so they must not be written at all."""

    def __init__(self, method: Method, context: Context) -> None:
        self._method, self._digests, self._out = method, context.digests, context.config.out
        self._keyed = context.identity(method).keyed
        self._watched = [keyed for keyed in self._keyed if keyed.root]
        self._loaded = FilesRead(method, context)

    def model(self) -> Launcher:
        """The method's model, with a read tracer that looks at all that is keyed."""
        model, repo = self._method.model(), self._method.table.repo
        code = [path for keyed in self._keyed if not keyed.root for path in keyed.files if path.endswith(".py")]
        scope = replace(
            model.scope,
            own=[path for path in code if not (repo and path.startswith(f"{repo}/"))],
            data=[*model.scope.data, *(str(keyed.root) for keyed in self._watched)],
            foreign=[str(self._out)],
        )
        return replace(model, scope=scope)

    def before_load(self) -> None:
        changed = []
        for keyed in self._keyed:
            code = (path for path, then in keyed.files.items() if stamp(Path(path)) != then.stamp)
            for path in self._touched(keyed) if keyed.root else code:
                is_code = path in keyed.files and (path.endswith(".py") or not keyed.root) and Path(path).is_file()
                if not is_code or self._digests.of(Path(path)) != keyed.files[path].digest:
                    changed.append(f"{keyed.part} ({path})")
        for file in named_files(self._method.table, self._method.config_file.parent):
            name = self._loaded.name(str(file))
            if self._loaded.is_pinned(name) and self._loaded.pin(name).digest != self._digests.of(file):
                changed.append(str(file))
        self._refuse(changed)

    def loaded(self, reads: Sequence[Read]) -> dict[str, str]:
        """The digests of what the model has read besides its fingerprint. Raises Changed if it cannot be trusted."""
        found, changed, executed = {}, [], set()
        for read in reads:
            name = self._loaded.name(read.path)
            if name in self._covered:
                part, then = self._covered[name]
                changed += [f"{part} ({read.path})"] * (not _is_version(read, then))
                executed |= {name} if read.path.endswith(".py") and read.digest else set()
            elif not Path(read.path).exists() and (watched := self._watched_part(name)):
                changed.append(f"{watched} ({read.path})")
            elif not read.scratch or self._loaded.is_pinned(name):
                seen = Version(stamp=read.stamp, digest=read.digest) if read.digest else None
                for spelling in self._loaded.names(read.path):
                    pinned = self._loaded.pin(spelling, seen)
                    # What was absent when the run began is in none of its other videos.
                    version = seen if seen and pinned.digest == ABSENT else pinned
                    found[spelling] = version.digest
                    changed += [read.path] * (not _is_version(read, version))
        for keyed in self._watched:
            touched = (path for path in self._touched(keyed) if self._loaded.name(path) not in executed)
            changed += [f"{keyed.part} ({path})" for path in touched]
        self._refuse(changed)
        return dict(sorted(found.items()))

    @cached_property
    def _covered(self) -> dict[str, tuple[str, Version]]:
        name = self._loaded.name
        return {name(path): (keyed.part, then) for keyed in self._keyed for path, then in keyed.files.items()}

    def _watched_part(self, name: str) -> str | None:
        roots = ((keyed.part, self._loaded.name(f"{keyed.root}/")) for keyed in self._watched)
        return next((part for part, start in roots if name.startswith(start)), None)

    def _touched(self, keyed: Keyed) -> Iterator[str]:
        then, now = keyed.stamps, stamps_with_links(self._digests.files(Path(str(keyed.root))))
        return (path for path in dict.fromkeys([*then, *now]) if then.get(path) != now.get(path))

    def _refuse(self, changed: list[str]) -> None:
        if changed:
            raise Changed(
                f"{self._method.name} changed during this run: {some(dict.fromkeys(changed), 3)}. Rerun to use what is "
                "there now, and keep anything that the model writes out of its checkpoints, `repo` and watched paths."
            )


def _is_version(read: Read, version: Version) -> bool:
    return read.digest == version.digest if read.digest else read.stamp == version.stamp
