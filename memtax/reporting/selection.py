"""The results that a page, a table or a figure is about: which methods, in what order, and under what names."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from memtax.analysis.folders import Folders, folder_paths, method_order, never_run, own_name, read_folders, renamed
from memtax.analysis.leaderboard import columns_among
from memtax.core.errors import ConfigError, some, suggest
from memtax.metrics.columns import Column
from memtax.reporting.published import PAPER_COLUMNS, published_rows
from memtax.reporting.styles import Style, style_of
from memtax.reporting.sweeps import method_labels, with_sweep_named
from memtax.store.digests import Digests
from memtax.store.layout import MethodResults, work_folder


@dataclass(frozen=True)
class SelectedResults:
    """Its methods go by their display names, in their manifests too, so every note and label uses those."""

    folders: list[Path]
    """Only the first is ever written to."""
    stored: list[MethodResults]
    names: dict[str, str]
    """The display name of each row, in order, by the method's own name. A published row may have no results."""
    memory: dict[str, str]
    styles: dict[str, Style]
    asked: list[str]
    """The columns that the user named."""
    left_out: str | None
    """A sentence that names the results which are left out because the config no longer has them."""

    @property
    def starts_with_release(self) -> bool:
        return any(stored.released and stored.folder.is_relative_to(self.folders[0]) for stored in self.stored)

    def writable(self, path: Path) -> Path:
        """The absolute path, unless it lies in a release."""
        for release in {stored.folder.parent for stored in self.stored if stored.released}:
            if path.resolve().is_relative_to(release.resolve()):
                raise ConfigError(
                    f"{path.absolute()} is inside the release {release}, and memtax never writes there. "
                    "Run this from another folder, or name another place with --out."
                )
        return path.absolute()

    def digests(self, spare: Path) -> Digests:
        """The runs' cache of digests, which knows most files already. If it may not be written, one in `spare`."""
        usable = not self.starts_with_release and os.access(work_folder(self.folders[0]) / "digests", os.W_OK)
        return Digests(self.folders[0] if usable else spare, lambda _: None)

    def columns(self, methods: Sequence[MethodResults]) -> list[Column]:
        """Those worth showing for some methods: the asked ones, the paper's, each headline, camera error and cost."""
        known = columns_among(methods)
        usual = [name for name, column in known.items() if column.headline or column.kind in ("camera", "cost")]
        names = dict.fromkeys([*self.asked, *PAPER_COLUMNS, *usual])
        return [known[name] for name in names if name in known]

    def check(self, kind: str, asked: Iterable[str], known: Iterable[str]) -> None:
        _check_names(self.folders, kind, asked, known)


def select(
    results: Folders,
    *,
    methods: Sequence[str] = (),
    names: Mapping[str, str] | None = None,
    metrics: Sequence[str] = (),
    published: bool = False,
) -> SelectedResults:
    names = names or {}
    folders = folder_paths(results)
    every_method = read_folders(folders)
    every_method += never_run(folders[0], every_method)

    paper = published_rows()
    measured = dict.fromkeys(stored.manifest.method for stored in sorted(every_method, key=method_order))
    rows = [name for name in paper if published or name in measured] + [name for name in measured if name not in paper]
    sweeps = [sweep.of for stored in every_method if (sweep := stored.manifest.method_info.sweep)]
    _check_names(folders, "method", methods, rows)
    _check_names(folders, "method", names, [*rows, *sweeps])
    _check_names(folders, "metric", metrics, columns_among(every_method))
    labels = method_labels(every_method, names) | dict(names)
    removed = [stored for stored in every_method if stored.left_the_config]
    current = [stored for stored in every_method if not stored.left_the_config]
    left_out = None
    if removed and current and not methods:
        every_method, kept = current, {stored.manifest.method for stored in current}
        methods = [name for name in rows if name in kept or (published and name in paper)]
        gone = some(dict.fromkeys(stored.manifest.name for stored in removed))
        left_out = f"Left out, since the config no longer has them: {gone}. `--methods` can name them."
    display = {name: labels.get(name, name) for name in methods or rows}
    if twice := [name for name, count in Counter(display.values()).items() if count > 1]:
        raise ConfigError(f"Two methods would be called '{twice[0]}'. Give each a name of its own.")

    stated = {
        stored.manifest.method: form for stored in every_method if (form := stored.manifest.method_info.labels.memory)
    }
    memory = {
        shown: stated.get(name) or paper.get(own_name(name).lower(), {}).get("memory", "")
        for name, shown in display.items()
    }
    # Styles are dealt among all of the folders' methods, so that choosing some changes nobody's.
    dealt = [name for name in rows if name in measured]
    styles = {display[name]: style_of(index) for index, name in enumerate(dealt) if name in display}
    chosen = [
        renamed(stored, shown)
        for name, shown in display.items()
        for stored in every_method
        if stored.manifest.method == name
    ]
    chosen = [with_sweep_named(stored, names) for stored in chosen]
    return SelectedResults(folders, chosen, display, memory, styles, list(dict.fromkeys(metrics)), left_out)


def _check_names(folders: Sequence[Path], kind: str, asked: Iterable[str], known: Iterable[str]) -> None:
    known = list(known)
    for name in asked:
        if name not in known:
            raise ConfigError(f"{some(folders)} has no results for the {kind} '{name}'. {suggest(name, known)}")
