"""The results that a page, a table or a figure is about: which methods, in what order, and under what names."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from memtax.core.errors import ConfigError, suggest
from memtax.core.files import user_path
from memtax.core.progress import progress
from memtax.metrics.columns import Column
from memtax.reporting.published import paper_columns, published_rows
from memtax.reporting.styles import Style, style_of
from memtax.store.digests import Digests
from memtax.store.layout import MethodResults, method_folders, read_method, work_folder


@dataclass(frozen=True)
class Study:
    """Its methods go by their display names, in their manifests too, so every note and label uses those."""

    folder: Path
    stored: list[MethodResults]
    names: dict[str, str]
    """The display name of each row, in order, by the method's own name. A published row may have no results."""
    memory: dict[str, str]
    styles: dict[str, Style]
    asked: list[str]
    """The columns that the user named."""

    @property
    def released(self) -> bool:
        return any(one.released for one in self.stored)

    def writable(self, path: Path) -> Path:
        """The absolute path, unless it lies in a release."""
        for release in {one.folder.parent for one in self.stored if one.released}:
            if path.resolve().is_relative_to(release.resolve()):
                raise ConfigError(
                    f"{path.absolute()} is inside the release {release}, and memtax never writes there. "
                    "Run this from another folder, or name another place with --out."
                )
        return path.absolute()

    def digests(self, spare: Path) -> Digests:
        """The runs' own, which know most files already. They are kept in `spare` where those may not be written."""
        out = self.stored[0].folder.parent
        usable = not self.released and os.access(work_folder(out) / "digests", os.W_OK)
        return Digests(out if usable else spare, lambda _: None)

    def columns(self, methods: Sequence[MethodResults]) -> list[Column]:
        """Those worth showing for some methods: the asked ones, the paper's, and each other headline."""
        known = columns_among(methods)
        first = [*self.asked, *(column.name for column in paper_columns())]
        names = dict.fromkeys([*first, *(name for name, column in known.items() if column.headline)])
        return [known[name] for name in names if name in known and _measured(methods, name)]


def read_study(
    results: str | Path,
    *,
    methods: Sequence[str] = (),
    names: Mapping[str, str] | None = None,
    metrics: Sequence[str] = (),
    published: bool = False,
) -> Study:
    out = user_path(results).absolute()
    folders, stored = method_folders(out), []
    with progress("Reading results") as update:
        for folder in folders:
            stored.append(read_method(folder))
            update(len(stored), len(folders))

    paper, measured = published_rows(), {one.manifest.method for one in stored}
    rows = [name for name in paper if published or name in measured] + sorted(measured - paper.keys(), key=_by_number)
    check_names(out, "method", [*methods, *(names or ())], rows)
    check_names(out, "metric", metrics, columns_among(stored))
    display = {name: (names or {}).get(name, name) for name in methods or rows}
    if twice := [name for name, count in Counter(display.values()).items() if count > 1]:
        raise ConfigError(f"Two methods would be called '{twice[0]}'. Give each a name of its own.")

    stated = {one.manifest.method: form for one in stored if (form := one.manifest.method_info.labels.memory)}
    memory = {
        shown: stated.get(name) or paper.get(name.lower(), {}).get("memory", "") for name, shown in display.items()
    }
    # Styles are dealt among all of the folder's methods, so that choosing some changes nobody's.
    dealt = [name for name in rows if name in measured]
    styles = {display[name]: style_of(index) for index, name in enumerate(dealt) if name in display}
    chosen = [
        replace(one, manifest=one.manifest.model_copy(update={"method": shown}))
        for name, shown in display.items()
        for one in stored
        if one.manifest.method == name
    ]
    return Study(out, chosen, display, memory, styles, list(dict.fromkeys(metrics)))


def columns_among(methods: Iterable[MethodResults]) -> dict[str, Column]:
    return {name: column for stored in methods for name, column in stored.manifest.columns.items()}


def check_names(out: Path, kind: str, asked: Iterable[str], known: Iterable[str]) -> None:
    known = list(known)
    for name in asked:
        if name not in known:
            raise ConfigError(f"{out} has no results for the {kind} '{name}'. {suggest(name, known)}")


def _by_number(name: str) -> tuple[str, str]:
    """A sweep's memory_2 comes before its memory_16."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name), name


def _measured(methods: Sequence[MethodResults], name: str) -> bool:
    scored = (result.get(name) is not None for stored in methods for result in stored.results.values())
    return any(scored) or any(name in means for stored in methods for means in stored.stated.values())
