"""The metrics that a config names, and the files of the user's own."""

from __future__ import annotations

import hashlib
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

from memtax.config.extensions import MetricTable
from memtax.config.schema import Config
from memtax.config.values import locate
from memtax.core.errors import MemtaxError
from memtax.metrics.catalog import BUILT_IN
from memtax.metrics.custom import CustomMetric, MetricCode, MetricProcess
from memtax.metrics.metric import Metric
from memtax.models.process.tracer import WEIGHTS_SUFFIXES
from memtax.run.cache import RunCache
from memtax.run.dependencies.ignore import Ignore
from memtax.run.dependencies.mentions import MOST_NAMED_FILES, files_and_folders, mentions_in, paths_of
from memtax.run.dependencies.metric_files import is_users
from memtax.run.dependencies.sources import sources_of, with_imports
from memtax.store.digests import Digests, key_of, stamp


def metrics_of(config: Config, file: Path, digests: Digests, cache: RunCache | None = None) -> list[Metric]:
    cache = cache or RunCache(None)
    return [
        BUILT_IN.get(name) or _custom(name, config.custom_metrics[name], file, config.out, digests, cache)
        for name in config.metrics
    ]


def _custom(name: str, table: MetricTable, file: Path, out: Path, digests: Digests, cache: RunCache) -> CustomMetric:
    source, _, function = table.function.rpartition(":")
    roots = [file.parent]
    if source.endswith(".py"):
        source = str(locate(source, file.parent))
        roots.insert(0, Path(source).parent)

    def read_code() -> MetricCode:
        ignore = Ignore(file.parent, out, roots)
        where = f"{file}: custom_metrics.{name}.function"
        plain = sources_of(source, roots, partial(Path, sys.executable), where).files
        try:
            more, error = _other_files(f"{source}:{function}", roots, plain, ignore), None
        except MemtaxError as fault:
            more, error = [], str(fault)
        watched = [member for path in table.watch for member in digests.files(path)]
        more = [path for path in more if path not in watched]
        sources = {path: path.read_bytes() for path in (*plain, *more) if path.suffix == ".py"}
        named = _named_files(list(sources), roots, ignore) - {*sources, *more, *watched}
        stamps = {str(path): stamp(path) for path in (*more, *watched) if path not in sources}

        def digests_of(paths: list[Path]) -> list[str]:
            return sorted(
                f"sha256:{hashlib.sha256(sources[path]).hexdigest()}" if path in sources else digests.of(path)
                for path in paths
            )

        return MetricCode(
            digest=key_of([function, digests_of(plain), sorted(map(digests.of, table.watch))]),
            more=key_of(digests_of(more)) if more else None,
            sources={str(path): text.decode("latin-1") for path, text in sources.items()},
            stamps=stamps,
            named={str(path): stamp(path) for path in sorted(named)},
            error=error,
        )

    code = partial(cache.get, f"metrics/{name}", MetricCode, read_code)
    return CustomMetric(name, table.better, f"{source}:{function}", roots, code, table.scope)


def _other_files(source: str, roots: list[Path], plain: list[Path], ignore: Ignore) -> list[Path]:
    """What importing the function reads, and the modules and weights that its code names for later."""
    process = MetricProcess(source, roots, {})
    process.close()
    read = [Path(path) for path in process.read if path not in process.written and is_users(path, ignore)]
    code = list(dict.fromkeys([*plain, *(path for path in read if path.suffix == ".py")]))
    folders = sorted(filter(Path.is_dir, paths_of(_words(code), roots)))
    own_path = [Path(folder) for folder in process.module_path if is_users(f"{folder}/module.py", ignore)]
    code = with_imports(code, list(dict.fromkeys([*roots, *own_path, *folders]))).files
    weights = [path for path in files_and_folders(_words(code), roots) if path.suffix in WEIGHTS_SUFFIXES]
    known = {path.resolve() for path in plain}
    return sorted({path for path in (*read, *code, *weights) if path.is_file() and path.resolve() not in known})


def _named_files(code: list[Path], roots: list[Path], ignore: Ignore) -> set[Path]:
    """Compiled code may read any of these."""
    named = files_and_folders(_words(code), roots)
    for folder in [path for path in named if path.is_dir() and not any(root.is_relative_to(path) for root in roots)]:
        if is_users(str(folder), ignore):
            with suppress(OSError):
                named.update(sorted(folder.iterdir())[:MOST_NAMED_FILES])
    return {path for path in named if path.is_file() and is_users(str(path), ignore)}


def _words(code: list[Path]) -> set[str]:
    return {word for path in code for word in mentions_in(path).words}
