"""The one place that deletes a video."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path

from memtax.core.files import PARTIAL_SUFFIX, WriteError
from memtax.store.digests import Digests
from memtax.store.layout import MANIFEST, case_lock, method_folders
from memtax.store.released.folder import is_released
from memtax.store.schema import Manifest
from memtax.store.videos import REJECTED, SUPERSEDED, CaseVideos, StoredVideo


def only_videos_of_a_seed(out: Path) -> Iterator[StoredVideo]:
    """The newest superseded video of each listed seed that has no current one, as after `seeds` was reordered."""
    for method in filterfalse(is_released, method_folders(out)):
        manifest = Manifest.read(method / MANIFEST)
        for sample in {folder.relative_to(method).parts[0] for folder in method.glob(f"**/{SUPERSEDED}")}:
            folders = [method / sample, *(method / sample).glob("seed_*")]
            places = [CaseVideos(folder, Digests(out, print)) for folder in folders]
            for seed in {*manifest.seeds, manifest.method_info.seed}:
                if newest := _newest_if_none_is_current(places, seed):
                    yield newest


def _newest_if_none_is_current(places: list[CaseVideos], seed: int | None) -> StoredVideo | None:
    created = {}
    for videos in places:
        for video, record in videos.recorded():
            if record.method.seed == seed:
                if video == videos.current:
                    return None
                created[video] = record.created
    return max(created, key=created.__getitem__, default=None)


def delete_waste(
    out: Path, wanted: Collection[StoredVideo], *, dry_run: bool, only: Collection[Path] | None
) -> dict[Path, int]:
    """Returns the size of each file."""
    sizes: dict[Path, int] = {}
    kept = {path.resolve() for video in wanted for path in (video.path, video.record)}
    for method in filterfalse(is_released, method_folders(out)):
        for folder in sorted(path for path in (*method.glob("*"), *method.glob("*/seed_*")) if path.is_dir()):
            lock = case_lock(method, str(folder.relative_to(method)))
            if not _waste(folder) or not lock.acquire(wait=False):
                continue
            try:
                waste = [path for path in _waste(folder) if path.resolve() not in kept]
                if only is not None:
                    waste = [path for path in waste if path in only]
                sizes |= {path: path.lstat().st_size for path in waste}
                if not dry_run:
                    _delete(waste, folder)
            except OSError as error:
                raise WriteError(folder, error) from error
            finally:
                lock.release()
    return sizes


def _delete(waste: list[Path], folder: Path) -> None:
    for path in waste:
        path.unlink()
    for maybe_empty in (*folder.glob(f"{REJECTED}/*"), folder / REJECTED, folder / SUPERSEDED):
        with suppress(OSError):
            maybe_empty.rmdir()


def _waste(folder: Path) -> list[Path]:
    patterns = (
        f"{SUPERSEDED}/*.mp4",
        f"{SUPERSEDED}/*.json",
        f"{SUPERSEDED}/.*{PARTIAL_SUFFIX}",
        f".*{PARTIAL_SUFFIX}",
        f"{REJECTED}/**/*",
    )
    return sorted(path for pattern in patterns for path in folder.glob(pattern) if not path.is_dir())
