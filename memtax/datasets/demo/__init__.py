"""The demo's data: a small rendered town, written in the layouts of both real datasets."""

from __future__ import annotations

import shutil
from dataclasses import dataclass
from pathlib import Path

from memtax.core.errors import ConfigError
from memtax.core.files import Lock, WriteError, write_text

DEMO_VERSION = 3
"""Raise it with any change to what is rendered, so that existing copies are made again."""


@dataclass(frozen=True)
class DemoData:
    """The values for the `[data]` keys of the same names."""

    casm: Path
    casm_samples: Path
    memobench: Path


def ensure_demo(folder: Path) -> DemoData:
    """The demo's data in `folder`, rendered first unless a finished copy of this version is there."""
    casm = folder / "Context-as-Memory-Dataset"
    data = DemoData(casm, casm / "demo_samples.jsonl", folder / "MemoBench")
    marker = folder / ".demo-version"
    if not _finished(marker, data):
        with Lock(folder / ".demo-lock"):
            if not _finished(marker, data):
                _render(marker, data)
    return data


def _finished(marker: Path, data: DemoData) -> bool:
    try:
        return marker.read_bytes() == b"%d\n" % DEMO_VERSION and data.casm_samples.exists() and data.memobench.exists()
    except OSError:
        return False


def _render(marker: Path, data: DemoData) -> None:
    from memtax.datasets.demo.casm_files import write_casm
    from memtax.datasets.demo.memobench_files import write_memobench
    from memtax.datasets.demo.town import build_town

    present = [root for root in (data.casm, data.memobench) if root.exists()]
    # The real datasets have the same folder names. Only the marker shows that these may be deleted.
    if present and not marker.exists():
        raise ConfigError(
            f"{present[0]}: exists, but is not the demo's data. Move it, or give the demo another folder."
        )
    write_text(marker, "unfinished\n")
    try:
        for root in present:
            shutil.rmtree(root)
        write_casm(data.casm, data.casm_samples)
        write_memobench(data.memobench)
    except OSError as error:
        raise WriteError(marker.parent, error) from error
    finally:
        build_town.cache_clear()
    write_text(marker, f"{DEMO_VERSION}\n")
