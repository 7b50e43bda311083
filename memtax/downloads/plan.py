"""What a download will do, known before anything is written."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from memtax.core.errors import MemtaxError, some
from memtax.datasets.casm.files import ARCHIVE_NAME
from memtax.media.limits import ARCHIVE_SUFFIXES

DATASET_FOLDERS = {"casm": Path("data", ARCHIVE_NAME), "memobench": Path("data", "MemoBench")}
"""Where each dataset goes in a project, unless the config names a folder."""


class DownloadError(MemtaxError):
    """A server could not be reached, refused, or did not have what was asked for."""


@dataclass
class Plan:
    sources: list[str] = field(default_factory=list)
    """Each repository, with its commit."""
    sizes: dict[Path, int] = field(default_factory=dict)
    """Every file that belongs to the download, whether or not it is there already."""
    steps: list[Callable[[], None]] = field(default_factory=list)
    extras: list[Callable[[], None]] = field(default_factory=list)
    """Last steps. If one fails, the rest of the download is still of use."""
    config: list[str] = field(default_factory=list)
    next_step: str = "memtax doctor"
    notes: list[str] = field(default_factory=list)

    def missing(self) -> list[int]:
        """The sizes of the files that are still to be fetched."""
        return [size for path, size in self.sizes.items() if not is_whole(path, size)]

    def note_archives(self, names: Iterable[str]) -> None:
        if packed := [name for name in names if is_archive(name)]:
            self.notes.append(f"memtax reads no archives. Unpack these where they lie: {some(packed)}.")


def is_whole(path: Path, size: int) -> bool:
    try:
        return path.stat().st_size == size
    except OSError:
        return False


def is_archive(name: str) -> bool:
    """Also true of an archive's parts, such as `a.tar.part-aa`."""
    return any(suffix.lower() in ARCHIVE_SUFFIXES for suffix in Path(name).suffixes)


def quoted(text: str | Path) -> str:
    """A TOML string."""
    return json.dumps(str(text), ensure_ascii=False)


def table(name: str, paths: Mapping[str, Path]) -> list[str]:
    return [f"[{name}]", *(f"{key} = {quoted(path)}" for key, path in paths.items())]


def videos_table(method: str, folder: Path) -> list[str]:
    key = method if re.fullmatch(r"[a-z0-9_-]+", method) else quoted(method)
    return table(f"methods.{key}", {"videos": folder})
