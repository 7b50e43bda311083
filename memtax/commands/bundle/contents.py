"""The files of a bundle that is being written."""

from __future__ import annotations

import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

INPUTS = "inputs"


@dataclass
class Contents:
    folder: Path
    sources: dict[Path, Path] = field(default_factory=dict)
    """The original of each copy."""
    lacks: list[str] = field(default_factory=list)
    """A sentence on each thing that scoring needs, and that is not copied."""
    remarks: list[str] = field(default_factory=list)
    """For the one who makes the bundle."""
    _numbers: dict[Path, int] = field(default_factory=dict)

    def copy(self, source: Path, place: Path) -> None:
        """`place` starts at the bundle. A link's target is copied."""
        copy = self.folder / place
        if copy not in self.sources:
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, copy)
            self.sources[copy] = source

    def add_input(self, path: Path, files: Iterable[Path] | None = None) -> Path:
        """Copy a file, or these of the files in or beside `path`, and give the path's place in the bundle.

        Each folder becomes a number, which tells nothing of where it was. What the original lacks, the bundle lacks.
        """
        home = Path(INPUTS, str(self._numbers.setdefault(path.parent, len(self._numbers) + 1)))
        for file in [path] if files is None else files:
            if file.is_file():
                self.copy(file, home / file.relative_to(path.parent))
        return home / path.name
