"""The metrics that a config names, and the files of the user's own."""

from __future__ import annotations

import hashlib
import sys
from functools import partial
from pathlib import Path

from memtax.config.extensions import MetricTable
from memtax.config.schema import Config, locate
from memtax.core.errors import MemtaxError
from memtax.metrics.catalog import BUILT_IN
from memtax.metrics.custom import CustomMetric, MetricCode, MetricProcess
from memtax.metrics.metric import Metric
from memtax.run.cache import RunCache
from memtax.run.reuse.mentions import mentions_in, paths_of, weights_named
from memtax.run.sources import sources_of, with_imports
from memtax.store.digests import Digests, key_of, stamp


def metrics_of(config: Config, file: Path, digests: Digests, cache: RunCache | None = None) -> list[Metric]:
    cache = cache or RunCache(None)
    return [
        BUILT_IN.get(name) or _custom(name, config.custom_metrics[name], file, digests, cache)
        for name in config.metrics
    ]


def _custom(name: str, table: MetricTable, file: Path, digests: Digests, cache: RunCache) -> CustomMetric:
    source, _, function = table.function.rpartition(":")
    roots = [file.parent]
    if source.endswith(".py"):
        source = str(locate(source, file.parent))
        roots.insert(0, Path(source).parent)

    def read_code() -> MetricCode:
        where = f"{file}: custom_metrics.{name}.function"
        plain = sources_of(source, roots, partial(Path, sys.executable), where).files
        try:
            more, error = _other_files(f"{source}:{function}", roots, plain), None
        except MemtaxError as fault:
            more, error = [], str(fault)
        watched = [one for path in table.watch for one in digests.files(path)]
        more = [path for path in more if path not in watched]
        sources = {path: path.read_bytes() for path in (*plain, *more) if path.suffix == ".py"}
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
            error=error,
        )

    code = partial(cache.get, f"metrics/{name}", MetricCode, read_code)
    return CustomMetric(name, table.better, f"{source}:{function}", roots, code, table.scope)


def _other_files(source: str, roots: list[Path], plain: list[Path]) -> list[Path]:
    """What importing the function reads, and the modules and weights that its code names for later."""
    process = MetricProcess(source, roots, {})
    process.close()
    read = list(map(Path, process.files))
    code = list(dict.fromkeys([*plain, *(path for path in read if path.suffix == ".py")]))
    words = [word for path in code for word in mentions_in(path).words]
    named = (path for path in paths_of(words, roots) if path.is_dir())
    code = with_imports(code, list(dict.fromkeys([*roots, *map(Path, process.module_path), *named]))).files
    weights = weights_named((word for path in code for word in mentions_in(path).words), roots)
    known = {path.resolve() for path in plain}
    return sorted({path for path in (*read, *code, *weights) if path.resolve() not in known})
