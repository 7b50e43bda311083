"""`memtax clean`. It deletes no video that today's config would use."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from memtax.config import CONFIG_NAME, project_root, read_config
from memtax.core.errors import MemtaxError
from memtax.core.files import user_path
from memtax.run.context import Context
from memtax.run.reuse.judge import places_of
from memtax.run.status import video_status
from memtax.store.clean import delete_waste, only_videos_of_a_seed
from memtax.store.videos import StoredVideo


def clean(results: str | Path, *, dry_run: bool = False, only: Collection[Path] | None = None) -> dict[Path, int]:
    """Delete superseded, rejected and half-written files, and return their sizes. Samples in use are left alone.

    `only` limits it to these files, such as those that a dry run has shown. A release is never touched.
    """
    out = user_path(results).absolute()
    wanted = list(only_videos_of_a_seed(out))
    if context := _context_of(out):
        wanted += _wanted(context)
    return delete_waste(out, wanted, dry_run=dry_run, only=only)


def _context_of(out: Path) -> Context | None:
    """That of the config in the working folder or beside the results, if these results are its own."""
    for file in (project_root() / CONFIG_NAME, out.parent / CONFIG_NAME):
        if file.is_file() and (config := read_config(file)).out.resolve() in (out.resolve(), out.resolve().parent):
            return Context(file, config)
    return None


def _wanted(context: Context) -> Iterator[StoredVideo]:
    for case in context.cases.values():
        if case.method.imported:
            continue
        places = [videos for _, videos in places_of(case, context)]
        if not any(videos.has_superseded() for videos in places):
            continue
        with suppress(MemtaxError):
            to_do = video_status(case, context)
            if to_do.video:
                yield to_do.video
            if not to_do.doubts:
                continue
        # Its model or its data is not there, or the user has yet to decide. Any of its videos may be the one.
        yield from (video for videos in places for video, _ in videos.recorded())
