"""`memtax.download`: choose the folder, state the size, check the disk, and fetch."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.filesize import decimal

from memtax.config import CONFIG_NAME, project_root, read_config
from memtax.config.schema import Data
from memtax.config.values import locate
from memtax.core.errors import ConfigError, suggest
from memtax.core.files import PathLike
from memtax.downloads import paper
from memtax.downloads.casm import plan_casm
from memtax.downloads.memobench import plan_memobench
from memtax.downloads.plan import DATASET_FOLDERS, DownloadError, Plan
from memtax.downloads.weights import WEIGHTS, plan_weights

NAMES = ("paper", "memobench", "casm", *WEIGHTS)


@dataclass(frozen=True)
class Download:
    """A download as it was made or, after a dry run, as it would be."""

    folder: Path
    size: int
    """The bytes of all its files."""
    fetched: int
    """The bytes of those that were not there yet."""
    config: str
    """The lines for memtax.toml. Empty where there is nothing to name yet."""
    next_step: str
    """A shell command."""
    notes: list[str]


class Incomplete(DownloadError):
    """Something is lacking, and the rest, `download`, can be used."""

    def __init__(self, message: str, download: Download) -> None:
        super().__init__(message)
        self.download = download


def download(
    what: str,
    to: PathLike | None = None,
    *,
    dry_run: bool = False,
    methods: str | Sequence[str] = (),
    scores_only: bool = False,
    samples: PathLike | None = None,
    scenes: bool = False,
    poses: bool = False,
) -> Download:
    """Fetch "paper", "memobench", "casm" or a baseline's weights into the folder `to`. A rerun adds what is missing.

    The size and the progress go to stderr. With `dry_run`, nothing is written to the folder.
    "paper" can be limited to some `methods`, and with `scores_only` to its scores.
    "casm" takes what the list `samples` needs, which is the config's by default. With `scenes` it takes no frames,
    and only lists the scenes for `memtax.subset`. `poses` adds every scene's poses.
    """
    name = what.strip().lower()
    if name not in NAMES:
        raise ConfigError(f"There is no download named '{what}'. {suggest(what, NAMES)}")
    if name != "paper" and (methods or scores_only):
        raise ConfigError("--method and --scores-only are for `memtax download paper`. Leave them out.")
    if name != "casm" and (samples or scenes or poses):
        raise ConfigError("--samples, --scenes and --poses are for `memtax download casm`. Leave them out.")
    if samples and scenes:
        raise ConfigError("--scenes fetches no frames, and --samples lists the scenes too. Give one of them.")

    folder = _usable(to or _default_folder(name))
    if name == "paper":
        listed = [methods] if isinstance(methods, str) else methods
        plan = paper.plan_paper(folder, ",".join(listed).replace(",", " ").split(), scores_only)
    elif name == "memobench":
        plan = plan_memobench(folder)
    elif name == "casm":
        plan = plan_casm(folder, None if scenes else _usable(samples or _default_samples()), poses=poses)
    else:
        plan = plan_weights(folder, name)
    return carry_out(plan, folder, dry_run=dry_run)


def carry_out(plan: Plan, folder: Path, *, dry_run: bool = False) -> Download:
    missing = plan.missing()
    size, needed = sum(plan.sizes.values()), sum(missing)
    free = _free_space(folder)
    lines = [*(f"From {source}" for source in plan.sources), f"Into {folder}, which has {decimal(free)} free"]
    if plan.sizes:
        lines.append(f"To fetch: {len(missing):,} of {len(plan.sizes):,} files, {decimal(needed)} of {decimal(size)}")
    print("\n".join(lines), file=sys.stderr, flush=True)
    if needed > free:
        raise DownloadError(
            f"{folder}: the download needs {decimal(needed)}, and the disk has {decimal(free)} free. "
            "Free some space, or name another folder with --to."
        )
    config = "".join(f"{line}\n" for line in plan.config)
    result = Download(folder, size, needed, config, plan.next_step, plan.notes)
    if dry_run:
        return result
    for step in plan.steps:
        step()
    faults = []
    for extra in plan.extras:
        try:
            extra()
        except DownloadError as error:
            faults.append(str(error))
    if faults:
        raise Incomplete("\n".join(faults), result)
    return result


def _free_space(folder: Path) -> int:
    # Path.exists raises where permission is denied.
    nearest = next(filter(os.path.exists, (folder, *folder.parents)))
    if not nearest.is_dir():
        raise ConfigError(f"{nearest}: is a file. Name a folder with --to.")
    return shutil.disk_usage(nearest).free


def _usable(path: PathLike) -> Path:
    """The absolute path, if a config can name it."""
    located = locate(os.fspath(path), Path.cwd())
    if re.search(r"[\x00-\x1f\x7f\ud800-\udfff\ufeff]", str(located)):
        raise ConfigError(
            f"{str(located)!r}: {CONFIG_NAME} cannot name a path that holds a control character or is not UTF-8. "
            "Choose another."
        )
    return located


def _configured() -> Data:
    path = project_root() / CONFIG_NAME
    return read_config(path).data if path.exists() else Data()


def _default_folder(name: str) -> Path:
    root = project_root()
    if name == "casm":
        return _configured().casm or root / DATASET_FOLDERS[name]
    if name == "memobench":
        return _configured().memobench or root / DATASET_FOLDERS[name]
    return root / "data" / paper.NAME if name == "paper" else root / "ckpt"


def _default_samples() -> Path:
    if path := _configured().casm_samples:
        return path
    raise ConfigError(
        f"There is no sample list: name one with --samples, or as casm_samples under [data] in {CONFIG_NAME}. "
        "To draw one, run `memtax download casm --scenes`, and then `memtax subset`."
    )
