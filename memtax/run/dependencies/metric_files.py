"""The files that a custom metric reads when it is called. A result whose files have changed is scored again."""

from __future__ import annotations

import sys
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from memtax.core.errors import MemtaxError
from memtax.core.files import encodable
from memtax.metrics.custom import CustomMetric
from memtax.models.process import tracer
from memtax.run.dependencies.ignore import Ignore
from memtax.store.digests import ABSENT, Digests, stamp

WRITTEN = "written"
"""In place of the digest of a file that the metric writes, such as its log."""


def is_users(path: str, ignore: Ignore) -> bool:
    is_library = tracer.is_library(Path(path).stem, path, ()) or path.startswith(("/proc/", "/sys/"))
    return not is_library and not ignore.by_default(path, [sys.prefix, sys.base_prefix])


class MetricFiles:
    """Each result lists them with their digests, by their paths from the config if they lie beside it."""

    def __init__(self, project: Path, out: Path, digests: Digests) -> None:
        self._project, self._digests = project, digests
        self._ignore = Ignore(project, out)
        self._today: dict[str, str] = {}

    def used(self, metrics: Sequence[CustomMetric], scored: Collection[Path] = ()) -> dict[str, str]:
        """Their digests, without the `scored` videos. Raises MemtaxError if one has changed since it was read."""
        stamps = {path: then for metric in metrics for path, then in metric.files_used().items()}
        used = {}
        for path, then in stamps.items():
            # One that has gone was a temporary file.
            if Path(path).is_file() and Path(path) not in scored and is_users(path, self._ignore):
                used[self._name(path)] = self._digests.of(Path(path))
                if stamp(Path(path)) != then:
                    raise MemtaxError(f"{path} changed during this run. Rerun to score with what is there now.")
        written = (path for metric in metrics for path in metric.files_written() if Path(path).is_file())
        return {self._name(path): WRITTEN for path in written if is_users(path, self._ignore)} | used

    def changed(self, used: Mapping[str, str], metrics: Sequence[CustomMetric]) -> list[str]:
        """The names of those that are not as they were. One that has only now come to be named is among them."""
        named = dict.fromkeys((self._name(path) for metric in metrics for path in metric.code().named), ABSENT)
        changed = []
        for name, then in {**named, **used}.items():
            if name not in self._today:
                file = self._project / name
                self._today[name] = self._digests.of(file) if file.is_file() else ABSENT
            is_lacking = self._today[name] == ABSENT and name.startswith("/")
            if then not in (self._today[name], WRITTEN) and not is_lacking:
                changed.append(name)
        return changed[:3]

    def _name(self, path: str) -> str:
        for project in (self._project, self._project.resolve()):
            path = path.removeprefix(f"{project}/")
        return encodable(path)
