"""The one place that deletes a video."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path

from memtax.core.files import PARTIAL_SUFFIX, WriteError, user_path
from memtax.store.layout import case_lock, method_folders
from memtax.store.released.folder import is_released
from memtax.store.videos import REJECTED, SUPERSEDED


def clean(results: str | Path, *, dry_run: bool = False, only: Collection[Path] | None = None) -> dict[Path, int]:
    """Delete superseded, rejected and half-written files, and return their sizes. Samples in use are left alone.

    `only` limits it to these files, such as those that a dry run has shown. A release is never touched.
    """
    found = {}
    for method in filterfalse(is_released, method_folders(user_path(results).absolute())):
        for folder in sorted(path for path in (*method.glob("*"), *method.glob("*/seed_*")) if path.is_dir()):
            lock = case_lock(method, str(folder.relative_to(method)))
            if not _waste(folder) or not lock.acquire(wait=False):
                continue
            try:
                for path in _waste(folder):
                    if only is None or path in only:
                        found[path] = path.lstat().st_size
                        if not dry_run:
                            path.unlink()
                for emptied in (
                    () if dry_run else (*folder.glob(f"{REJECTED}/*"), folder / REJECTED, folder / SUPERSEDED)
                ):
                    with suppress(OSError):
                        emptied.rmdir()
            except OSError as error:
                raise WriteError(folder, error) from error
            finally:
                lock.release()
    return found


def _waste(folder: Path) -> list[Path]:
    patterns = (
        f"{SUPERSEDED}/*.mp4",
        f"{SUPERSEDED}/*.json",
        f"{SUPERSEDED}/.*{PARTIAL_SUFFIX}",
        f".*{PARTIAL_SUFFIX}",
        f"{REJECTED}/**/*",
    )
    return sorted(path for pattern in patterns for path in folder.glob(pattern) if not path.is_dir())
