"""Holding a model to the files that its key stands for, all through a run that may last for days."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from memtax.core.errors import ModelError, some
from memtax.models.process.tracer import WEIGHTS_SUFFIXES, hub_folder
from memtax.run.arguments import named_files
from memtax.run.context import Context
from memtax.run.fingerprint import identify
from memtax.run.identity import Keyed, Version
from memtax.run.method import Method
from memtax.run.reuse.dependencies import dependencies_of, kind_and_rest
from memtax.run.reuse.implied import Implied, Mentioned
from memtax.run.reuse.names import shown
from memtax.runtime.launcher import Launcher, Scope
from memtax.runtime.read_log import Read, ReadLog
from memtax.store.digests import ABSENT, key_of, stamp, stamps_with_links
from memtax.store.layout import work_folder


class Changed(ModelError):
    """A file is not the one that the run's results will claim."""


class Guard:
    """Code counts as it was when it was run. Weights and watched files may be read at any time, also where the
    read tracer cannot see it, so they must not be written at all."""

    def __init__(self, method: Method, context: Context) -> None:
        self._method, self._context = method, context
        self._identity = context.identity(method)
        self._watched = [keyed for keyed in self._identity.keyed if keyed.root]
        self._dependencies = dependencies_of(method, context)
        self._files = self._dependencies.files

    def model(self) -> Launcher:
        """The method's model, with a read tracer that looks at all that is keyed."""
        return replace(self._method.model(), scope=self._scope)

    def named_weights(self) -> list[Path]:
        """Those that the method's own files name, and that its fingerprint does not cover."""
        return sorted(file for file in self._implied().mentioned(None).weights if not self._is_covered(file))

    def before_load(self) -> None:
        digests, changed = self._context.digests, []
        for keyed in self._identity.keyed:
            code = (path for path, then in keyed.files.items() if stamp(Path(path)) != then.stamp)
            # What has been added is judged after the load, since another copy of the model may be downloading it.
            for path in (one for one in self._touched(keyed) if one in keyed.stamps) if keyed.root else code:
                is_code = path in keyed.files and (path.endswith(".py") or not keyed.root) and Path(path).is_file()
                if not is_code or digests.of(Path(path)) != keyed.files[path].digest:
                    changed.append(f"{keyed.part} ({path})")
        for file in named_files(self._method.table, self._method.config_file.parent):
            name = self._files.name(str(file))
            if self._dependencies.is_pinned(name) and self._dependencies.pin(name).digest != digests.of(file):
                changed.append(str(file))
        self._refuse(changed)

    def loaded(self, log: ReadLog) -> dict[str, str]:
        """What the model depends on besides its fingerprint. Raises Changed if that cannot be trusted."""
        dependencies, implied = self._dependencies, self._implied(log.folder.parent)
        mentioned = implied.mentioned(log)
        used, maybe_used = self._unseen(log, mentioned)
        found, changed = dict[str, str](), list[str]()
        for read in (*log.reads, *(Read(path, stamp(Path(path))) for path in used)):
            name = self._files.name(read.path)
            if name in self._covered:
                part, then = self._covered[name]
                if not _is_version(read, then):
                    changed.append(f"{part} ({read.path})")
            elif not Path(read.path).exists() and (watched := self._watched_part(name)):
                changed.append(f"{watched} ({read.path})")
            elif Path(read.path).name.startswith("."):
                maybe_used.append(read.path)  # Such as .env, which holds both settings and secrets.
            elif not read.scratch or dependencies.is_pinned(name):
                for spelling in self._files.names(read.path):
                    version = self._pinned(spelling, read)
                    found[spelling] = version.digest
                    if _is_version(read, version):
                        continue
                    # Until a command has run, a file that it only names may be one that it does not use, or writes.
                    if read.path not in used or (log.has_run and not log.was_written(read.path)):
                        changed.append(read.path)
        for name in (name for path in maybe_used for name in self._files.names(path) if name not in found):
            found[f"maybe {name}"] = dependencies.pin(name).digest
        for entry, seen in implied.entries(log, mentioned):
            if seen:
                # As when this process listed it. A training run may delete old checkpoints since.
                key = f"listed/{log.folder.name}/{key_of(entry)}"
                seen = self._context.cache.get(key, Version, seen.model_copy)
            found[entry] = dependencies.pin(entry, seen).digest
            if seen and seen.digest != found[entry] and kind_and_rest(entry)[0] == "file":
                changed.append(shown(entry))
        self._refuse([*changed, *self._rewritten(log)])
        return dict(sorted((found | self._downloaded_parts(log)).items()))

    def _unseen(self, log: ReadLog, mentioned: Mentioned) -> tuple[list[str], list[str]]:
        """The files that the model uses though no tracer saw it read them, and those that it may use."""
        seen = {os.path.realpath(path) for path in (*log.written, *(read.path for read in log.reads))}

        def unseen(files: set[Path]) -> list[str]:
            return sorted(str(one) for one in files if os.path.realpath(one) not in seen and not self._is_covered(one))

        # A file that the model looked for and then wrote is a download. So is the ref that the hub's client writes.
        downloads = (path for path in log.written if path in log.missing or hub_folder(path))
        used = [path for path in downloads if os.path.isfile(path) and not path.endswith(".json")]  # noqa: PTH113
        used += unseen(mentioned.untraced)
        maybe_used = sorted(path for path in log.missing - log.written if not os.path.exists(path))  # noqa: PTH110
        # A model that was seen to load weights may well name others that it does not load, such as a default.
        if any(read.path.endswith(WEIGHTS_SUFFIXES) for read in log.reads) and not mentioned.folders:
            return used, maybe_used + unseen(mentioned.weights)
        return used + unseen(mentioned.weights), maybe_used

    def _pinned(self, name: str, read: Read) -> Version:
        seen = Version(stamp=read.stamp, digest=read.digest) if read.digest else None
        pinned = self._dependencies.pin(name, seen)
        if pinned.digest == ABSENT:
            # What was absent when the run began is in none of its other videos.
            return seen or self._dependencies.today(name)
        if (
            not seen
            and pinned.stamp != read.stamp
            and (today := self._dependencies.today(name)).digest == pinned.digest
        ):
            # Written again with the same content, as by a second download.
            return today
        return pinned

    def _rewritten(self, log: ReadLog) -> Iterator[str]:
        """The changes to weights and watched paths, other than to code that has been run and the model's downloads."""
        executed = {self._files.name(read.path) for read in log.reads if read.path.endswith(".py") and read.digest}
        for keyed in self._watched:
            touched = [path for path in self._touched(keyed) if self._files.name(path) not in executed]
            if not self._is_download(keyed, touched, log):
                yield from (f"{keyed.part} ({path})" for path in touched)

    def _is_download(self, keyed: Keyed, touched: list[str], log: ReadLog) -> bool:
        if not touched or keyed.part.startswith("watched ") or any(path in keyed.stamps for path in touched):
            return False
        if not any(path.endswith(WEIGHTS_SUFFIXES) or path in log.traced for path in touched):
            return False
        if not keyed.files:
            return True
        # In a folder that held weights already, a new file may be a checkpoint of a training run.
        return all(hub_folder(path) or log.was_written(path) for path in touched)

    def _downloaded_parts(self, log: ReadLog) -> dict[str, str]:
        """The parts of the fingerprint that the model's own download has changed, as the next run will find them."""
        has_grown = any(self._is_download(keyed, list(self._touched(keyed)), log) for keyed in self._watched)
        if not has_grown and not any(map(os.path.exists, self._identity.absent_weights)):
            return {}
        then = self._identity.info.fingerprint
        now = identify(self._method, self._context.config, self._context.digests).info.fingerprint
        parts = (part for part in now if part.startswith(("option ", "argument ", "command")))
        return {f"part {part}": now[part] for part in parts if now[part] != then.get(part)}

    @cached_property
    def _scope(self) -> Scope:
        method, folder = self._method, self._method.config_file.parent
        repos = [str(method.table.repo)] if method.table.repo else []
        code = [path for keyed in self._identity.keyed if not keyed.root for path in keyed.files]
        named = [*named_files(method.table, folder), *(keyed.root for keyed in self._watched)]
        return Scope(
            homes=[str(folder), *map(str, method.search_path()), *repos],
            own=[path for path in code if not any(path.startswith(f"{repo}/") for repo in repos)],
            data=[*repos, *map(str, named)],
            foreign=[str(work_folder(self._context.config.out)), str(Path(__file__).parents[2])],
        )

    def _implied(self, *foreign: Path) -> Implied:
        scope = replace(self._scope, foreign=[*self._scope.foreign, *map(str, foreign)])
        return Implied(self._method, self._context, scope, self._dependencies)

    @cached_property
    def _covered(self) -> dict[str, tuple[str, Version]]:
        name = self._files.name
        return {name(path): (keyed.part, then) for keyed in self._identity.keyed for path, then in keyed.files.items()}

    def _is_covered(self, file: Path) -> bool:
        return self._files.name(str(file)) in self._covered

    def _watched_part(self, name: str) -> str | None:
        roots = ((keyed.part, self._files.name(f"{keyed.root}/")) for keyed in self._watched)
        return next((part for part, start in roots if name.startswith(start)), None)

    def _touched(self, keyed: Keyed) -> Iterator[str]:
        then, now = keyed.stamps, stamps_with_links(self._context.digests.files(Path(str(keyed.root))))
        return (path for path in dict.fromkeys([*then, *now]) if then.get(path) != now.get(path))

    def _refuse(self, changed: list[str]) -> None:
        if changed:
            raise Changed(
                f"{self._method.name} changed during this run: {some(dict.fromkeys(changed), 3)}. Rerun to use what is "
                "there now, and keep anything that the model writes out of its checkpoints and watched paths."
            )


def _is_version(read: Read, version: Version) -> bool:
    return read.digest == version.digest if read.digest else read.stamp == version.stamp
