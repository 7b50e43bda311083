"""What a model depends on besides the files that it was seen to read."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from urllib.parse import quote

from memtax.config.values import locate
from memtax.core.secrets import is_secret
from memtax.models.process import tracer
from memtax.models.process.tracer import CONFIG_SUFFIXES, WEIGHTS_SUFFIXES
from memtax.run.context import Context
from memtax.run.identity import Version
from memtax.run.method import Method
from memtax.run.reuse.dependencies import ANY_WEIGHTS, Dependencies
from memtax.run.reuse.mentions import (
    TEXT_SUFFIXES,
    is_shell_script,
    mentions_in,
    of_text,
    paths_of,
    texts_in,
    weights_named,
)
from memtax.run.reuse.packages import distribution_of
from memtax.run.sources import module_files, with_imports
from memtax.runtime.launcher import Scope
from memtax.runtime.read_log import ReadLog

_COMPILED_SOURCES = ".c,.cc,.cpp,.cu,.cuh,.h,.hpp"
# What memtax, Slurm, a launcher, CI or the login sets for each run, and what only says where or how fast things run.
_PER_RUN = re.compile(
    r"(MEMTAX|PYTEST|SLURM|SLURMD|SBATCH|SRUN|SUBMITIT|PBS|LSB|OMPI|PMIX?|MASTER|TORCHELASTIC|ROLE|GROUP|LOCAL|NODE|NCCL"
    r"|GLOO|CUDA|NVIDIA|SSH|XDG|GITHUB|RUNNER|CI|WANDB|BASH|LC|LD|TMUX|CONDA)_.*|PYTHON.*|.*_(PROXY|NUM_THREADS|CACHE)"
    r"|RANK|WORLD_SIZE|PATH|PWD|OLDPWD|HOME|USER|LOGNAME|HOSTNAME|SHELL|SHLVL|TERM|COLUMNS|LINES|LANG|DISPLAY|TMUX|CI"
    r"|TMP|TEMP|TMPDIR|RANDOM|VIRTUAL_ENV|HF_HOME|HF_HUB_OFFLINE|TORCH_HOME|TOKENIZERS_PARALLELISM|PYTORCH_.*ALLOC_CONF|_",
    re.IGNORECASE,
)


@dataclass
class Mentioned:
    """What the texts of a model lead to."""

    weights: set[Path] = field(default_factory=set)
    untraced: set[Path] = field(default_factory=set)
    """Scripts and configs that a shell or an untraced Python uses."""
    folders: set[Path] = field(default_factory=set)
    """Those that these mention."""
    words: set[str] = field(default_factory=set)
    variables: set[str] = field(default_factory=set)
    imports: set[str] = field(default_factory=set)


class Implied:
    def __init__(self, method: Method, context: Context, scope: Scope, dependencies: Dependencies) -> None:
        self._method, self._context, self._dependencies = method, context, dependencies
        self._places = tracer.Places(asdict(scope))
        self._starts = [method.config_file.parent, *filter(None, [method.table.repo])]

    def mentioned(self, log: ReadLog | None) -> Mentioned:
        """Without a log, from the method's own files alone."""
        method, found = self._method, Mentioned()
        traced = {os.path.realpath(path) for path in log.traced} if log else set()
        keyed = (Path(file) for part in self._context.identity(method).keyed for file in part.files)
        pending = [file for file in (*keyed, *map(Path, log.traced if log else ())) if _is_text(file)]
        done = set(pending)

        def follow(words: Iterable[str], starts: list[Path], *, is_traced: bool) -> None:
            words = list(words)
            found.words.update(words)
            found.weights.update(weights_named(words, starts))
            if is_traced:
                return
            folders = [path for path in paths_of(words, starts) if path.is_dir() and self._is_users(path)]
            files = [path for path in paths_of(words, [*starts, *folders]) if _is_text(path)]
            modules = [word for word in words if all(map(str.isidentifier, word.split(".")))]
            if "-m" in words:
                names = (name for module in modules for name in (module, f"{module}.__main__"))
                files += [file for name in names for file in module_files(name, [*folders, *starts])]
            scripts = [file for file in files if file.suffix == ".py" and os.path.realpath(file) not in traced]
            for script in filter(self._is_users, scripts):
                files += with_imports([script], [script.parent, *folders, *starts]).files
                found.folders.update([script.parent, *folders])
            for file in files:
                if self._is_users(file) and os.path.realpath(file) not in traced:
                    found.untraced.add(file)
                    if file not in done:
                        done.add(file)
                        pending.append(file)

        options = list(texts_in(method.options))
        follow(options, self._starts, is_traced=log is not None)
        for argument in method.table.command or ():
            given = of_text(argument)
            found.variables |= given.variables
            # An argument with spaces may be the text of `sh -c`. Files that stand alone are in the fingerprint.
            follow(given.words, self._starts, is_traced=" " not in argument)
        for cwd, words in log.programs if log else ():
            follow((word for text in words for word in of_text(text).words), [Path(cwd)], is_traced=False)
        while pending:
            file = pending.pop()
            own = mentions_in(file)
            found.variables |= own.variables
            found.imports |= own.imports
            is_traced = log is not None and not is_shell_script(file) and file not in found.untraced
            follow(own.words, [*self._starts, file.parent], is_traced=is_traced)
        for path in (locate(text, self._starts[0]) for text in options if text and text.isprintable()):
            found.weights.update(_weights_in(path))
        found.weights = {file for file in found.weights if self._places.counts(str(file))}
        return found

    def entries(self, log: ReadLog, mentioned: Mentioned) -> Iterator[tuple[str, Version | None]]:
        """Entries other than files, each with the version that the model saw, if that is known."""
        yield from self._listings(log)
        for entry in (
            *self._variables(log, mentioned),
            *self._packages(log, mentioned),
            *self._sources(log, mentioned),
        ):
            yield entry, None

    def _listings(self, log: ReadLog) -> Iterator[tuple[str, Version | None]]:
        """In a listed folder, only names like those that the model went on to read count, and not logs or outputs."""
        dependencies = self._dependencies
        scratch = log.written | {read.path for read in log.reads if read.scratch}
        for folder, listed_ns in log.listings.items():
            read = [Path(path) for path in log.read_since_listing[folder] - scratch if not path.endswith(".py")]
            patterns = {"*/" * (len(file.relative_to(folder).parts) - 1) + f"*{quote(file.suffix)}" for file in read}
            if not self._places.is_library(folder):
                patterns.add(ANY_WEIGHTS)
            for pattern in sorted(patterns):
                names = [name + pattern for name in dependencies.files.names(f"{folder}/")]
                matches = dependencies.matches(names[0])
                made = (Path(path) for path in scratch if path.startswith(f"{folder}/"))
                if matches is None or any(_is_like(file, pattern, folder) for file in made):
                    continue
                is_weights = pattern == ANY_WEIGHTS or pattern.endswith(WEIGHTS_SUFFIXES)
                kind = "" if is_weights or folder not in self._places.homes else "maybe "
                listing = dependencies.listing(pattern, [one for one in matches if _came_before(one, listed_ns)])
                for name in names:
                    yield kind + name, Version(stamp=listing, digest=listing)
                    if is_weights and pattern != ANY_WEIGHTS and _took_the_newest(matches, read):
                        yield f"newest {name}", None

    def _variables(self, log: ReadLog, mentioned: Mentioned) -> Iterator[str]:
        names = log.variables | mentioned.variables
        if tracer.ALL_VARIABLES in names or mentioned.folders:
            # Code that copies the whole environment, or that is not traced, may read any variable that it mentions.
            names |= {word for word in mentioned.words if re.fullmatch(r"[A-Z][A-Z0-9_]{2,}", word)}
        for name in sorted(filter(str.isidentifier, names)):
            if not _PER_RUN.fullmatch(name) and not is_secret(name, os.environ.get(name)):
                yield f"variable {name}"
        given = [Path(entry).absolute() for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
        outside = [folder for folder in given if str(folder) not in self._places.homes]
        if any(Path(path).is_relative_to(folder) for path in log.traced for folder in outside):
            yield "variable PYTHONPATH"

    def _packages(self, log: ReadLog, mentioned: Mentioned) -> Iterator[str]:
        """Those that the user's own code imports. What these import in turn is their business."""
        dependencies = self._dependencies
        for name in sorted({*mentioned.imports, *(name for name, package in log.packages.items() if package.direct)}):
            package = log.packages.get(name)
            if name in sys.stdlib_module_names or name == "memtax":
                continue
            if not package:
                if mentioned.folders and dependencies.pin(f"package {name}").digest[0].isdigit():
                    yield f"package {name}"
            elif not (installed := distribution_of(name, package.site, package.file)):
                yield from (f"maybe {one}" for one in dependencies.files.names(package.file))
            elif package.site in dependencies.module_path():
                yield f"package {installed}"
            else:
                yield f"package {installed} {dependencies.files.name(f'{package.site}/')}"

    def _sources(self, log: ReadLog, mentioned: Mentioned) -> Iterator[str]:
        """Whole folders, where memtax cannot see which of their files are used."""
        repo, digests = self._method.table.repo, self._context.digests
        cache, name = self._context.cache, self._dependencies.files.name
        if repo and cache.local(f"compiled/{repo}", lambda: bool(digests.files(repo, _COMPILED_SOURCES.split(",")))):
            yield f"sources {_COMPILED_SOURCES} repo:"
        if repo and self._method.table.command and not log.traced:
            yield "sources .py repo:"
        if {"import_module", "importlib", "hydra", "runpy"} & (mentioned.imports | mentioned.words):
            yield from (f"sources .py {name(f'{folder}/')}" for folder in sorted(mentioned.folders))

    def _is_users(self, path: Path) -> bool:
        places, text = self._places, str(path)
        is_above = any(Path(home).is_relative_to(path) for home in places.homes) and text not in places.homes
        return not (is_above or places.is_library(text) or places.is_system(text))


def _is_text(file: Path) -> bool:
    return (file.suffix in TEXT_SUFFIXES and file.is_file()) or is_shell_script(file)


def _weights_in(path: Path) -> list[Path]:
    """Of a path that an option names: the file itself, or the weights at the top of the folder."""
    if os.path.isfile(path):  # noqa: PTH113 (never raises)
        return [] if path.suffix in (".log", ".txt", ".jsonl", ".csv", *CONFIG_SUFFIXES) else [path]
    if os.path.isdir(path):  # noqa: PTH112
        return [file for file in path.glob("*") if file.suffix in WEIGHTS_SUFFIXES and file.is_file()]
    return []


def _is_like(file: Path, pattern: str, folder: str) -> bool:
    has_depth = len(file.relative_to(folder).parts) == pattern.count("*")
    return has_depth and file.name.endswith(WEIGHTS_SUFFIXES if pattern == ANY_WEIGHTS else pattern.rpartition("*")[2])


def _came_before(file: Path, listed_ns: int) -> bool:
    with suppress(FileNotFoundError):
        return file.lstat().st_ctime_ns <= listed_ns
    return False


def _took_the_newest(matches: list[Path], read: list[Path]) -> bool:
    """A model that picks by time would pick another file once an older one is overwritten."""
    return bool(set(matches) - set(read)) and max(matches, key=lambda path: path.stat().st_mtime_ns) in read
