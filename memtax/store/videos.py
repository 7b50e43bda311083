"""A case's generated videos: the current one, and those that it replaced.

A video is never overwritten, and at every moment each one has its generation record beside it, so a run that is killed
between any two steps loses nothing. Callers that write hold the case's lock.
"""

from __future__ import annotations

import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from memtax.core.errors import InputError, MemtaxError
from memtax.core.files import WriteError, atomic
from memtax.store.digests import Digests
from memtax.store.layout import METRICS_FILE, write_record
from memtax.store.schema import Generation, Result

VIDEO = "video.mp4"
ORIGIN = "origin.json"
GENERATION = "generation.json"
SUPERSEDED = "superseded"
REJECTED = "rejected"


@dataclass(frozen=True)
class StoredVideo:
    path: Path
    record: Path

    @classmethod
    def named(cls, folder: Path, stem: str) -> StoredVideo:
        return cls(folder / f"{stem}.mp4", folder / f"{stem}.generation.json")

    def made_at(self) -> float | None:
        """When the video was written, by its file system's clock. None if it has been copied without its times."""
        record = self.generation()
        with suppress(OSError):
            if record and (written := self.path.stat().st_mtime) <= record.created:
                return written
        return None

    def generation(self) -> Generation | None:
        try:
            return Generation.read(self.record)
        except InputError:
            return None


class CaseVideos:
    def __init__(self, folder: Path, digests: Digests) -> None:
        self._folder = folder
        self._digests = digests
        self.current = StoredVideo(folder / VIDEO, folder / GENERATION)
        self.incoming = StoredVideo.named(folder, ".incoming")
        """Where a new video is written. It replaces the current one only when it is whole."""

    def recorded(self) -> Iterator[tuple[StoredVideo, Generation]]:
        """Each video that has a record, the newest first."""
        if record := self.incoming.generation():
            yield self.incoming, record
        if record := self.current_record():
            yield self.current, record
        for path in sorted((self._folder / SUPERSEDED).glob("*.mp4"), reverse=True):
            video = StoredVideo.named(path.parent, path.stem)
            if record := video.generation():
                yield video, record

    def has_superseded(self) -> bool:
        return (self._folder / SUPERSEDED).is_dir()

    def current_record(self) -> Generation | None:
        return self.current.generation() or self._record_from_result()

    def _record_from_result(self) -> Generation | None:
        """A result names its video and its key too, so a lost record need not cost a rollout. It has no `inputs`."""
        try:
            status, result = self.current.path.stat(), Result.read(self._folder / METRICS_FILE)
        except (OSError, InputError):
            return None
        made = result.provenance
        if not made.generation_key or "video" not in made.scored_inputs:
            return None
        return Generation(
            generation_key=made.generation_key,
            inputs={},
            method=made.method,
            video_digest=made.scored_inputs["video"],
            video_bytes=status.st_size,
            created=status.st_mtime,
            timings=result.timings.model_copy(update={"score_s": None}),
            environment={name: value for name, value in made.environment.items() if name.startswith("model ")},
            loaded=made.loaded,
            trimmed_frames=result.trimmed_frames,
            kept=made.kept,
        )

    def is_whole(self, video: StoredVideo, record: Generation) -> bool:
        return video.path.is_file() and self._digests.of(video.path) == record.video_digest

    def damage(self, video: StoredVideo, record: Generation) -> str | None:
        """Why the file is not the one that the record describes, if it is not."""
        if not video.path.exists():
            return f"{video.path} is missing"
        if not self.is_whole(video, record):
            size = video.path.stat().st_size
            return f"{video.path} is truncated or altered: it has {size} of {record.video_bytes} bytes"
        return None

    def finish_incoming(self, record: Generation) -> None:
        write_record(self.incoming.record, record)

    def make_current(self, video: StoredVideo, record: Generation) -> None:
        """A video of another case's folder is copied."""
        if video == self.current:
            if record != video.generation():
                write_record(video.record, record)
            return
        if video.path.parent not in (self._folder, self._folder / SUPERSEDED):
            video = self._copy_in(video, record)
        self.set_aside(self.current)
        write_record(self.current.record, record)
        _move(video.path, self.current.path)
        video.record.unlink()

    def _copy_in(self, video: StoredVideo, record: Generation) -> StoredVideo:
        """The other case's lock is not held, so it may set its video aside meanwhile. It never deletes one."""
        self.set_aside(self.incoming)
        folder = video.path.parent.parent if video.path.parent.name == SUPERSEDED else video.path.parent
        for _ in range(2):
            for other, its_record in CaseVideos(folder, self._digests).recorded():
                if its_record.video_digest == record.video_digest and self._copied(other, record):
                    self.finish_incoming(record)
                    return self.incoming
        raise MemtaxError(f"{video.path} changed while it was being copied to {self._folder}. Run again.")

    def _copied(self, video: StoredVideo, record: Generation) -> bool:
        with atomic(self.incoming.path) as partial:
            try:
                shutil.copy2(video.path, partial)
            except FileNotFoundError:
                partial.touch()
        if self.is_whole(self.incoming, record):
            return True
        self.incoming.path.unlink()
        return False

    def set_aside(self, video: StoredVideo) -> None:
        if not video.path.exists():
            return
        record = self.current_record() if video == self.current else video.generation()
        if video == self.incoming and not record:
            # A run was killed between the encoder's end and the record. Nothing says what made this video.
            self.reject(video.path)
            return
        stem = _new_stem()
        aside = StoredVideo.named(self._folder / SUPERSEDED, stem)
        if record:
            write_record(aside.record, record)
        if video == self.current and (self._folder / METRICS_FILE).exists():
            _move(self._folder / METRICS_FILE, aside.path.with_name(f"{stem}.{METRICS_FILE}"))
        _move(video.path, aside.path)

    def reject(self, source: Path) -> Path:
        """Keep a wrong video, or folder of frames, to look at. It has no record, so nothing reuses it."""
        target = self._folder / REJECTED / f"{_new_stem()}{source.suffix}"
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(source, target)
        except OSError as error:
            raise WriteError(target, error) from error
        return target


def _new_stem() -> str:
    return f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{uuid.uuid4().hex[:6]}"


def _move(source: Path, target: Path) -> None:
    try:
        target.parent.mkdir(exist_ok=True)
        source.rename(target)
    except OSError as error:
        raise WriteError(target, error) from error
