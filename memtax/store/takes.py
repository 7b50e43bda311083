"""A sample's generated videos: the current one, and those that it replaced.

A take is a video with its generation record. A video is never overwritten, and at every moment each one has its
record beside it, so a run that is killed between any two steps loses nothing. Callers hold the sample's lock.
"""

from __future__ import annotations

import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from memtax.core.errors import InputError
from memtax.core.files import WriteError, atomic
from memtax.store.digests import Digests
from memtax.store.layout import METRICS_FILE, write_record
from memtax.store.schema import Generation

VIDEO = "video.mp4"
GENERATION = "generation.json"
SUPERSEDED = "superseded"
REJECTED = "rejected"


@dataclass(frozen=True)
class Take:
    video: Path
    record: Path

    @classmethod
    def named(cls, folder: Path, stem: str) -> Take:
        return cls(folder / f"{stem}.mp4", folder / f"{stem}.generation.json")

    def made_at(self) -> float | None:
        """When the video was written, by its file system's clock. None if it has been copied without its times."""
        record = self.generation()
        with suppress(OSError):
            if record and (written := self.video.stat().st_mtime) <= record.created:
                return written
        return None

    def generation(self) -> Generation | None:
        try:
            return Generation.read(self.record)
        except InputError:
            return None


class Takes:
    def __init__(self, folder: Path, digests: Digests) -> None:
        self._folder = folder
        self._digests = digests
        self.current = Take(folder / VIDEO, folder / GENERATION)
        self.incoming = Take.named(folder, ".incoming")
        """Where a new video is written. It replaces the current one only when it is whole."""

    def find(self, fits: Callable[[Take, Generation], bool]) -> tuple[Take, Generation] | None:
        """The newest whole take that fits."""
        for take in self._all():
            record = take.generation()
            if record and fits(take, record) and self.whole(take, record):
                return take, record
        return None

    def _all(self) -> Iterator[Take]:
        yield from (self.incoming, self.current)
        older = sorted((self._folder / SUPERSEDED).glob("*.mp4"), reverse=True)
        yield from (Take.named(video.parent, video.stem) for video in older)

    def borrow(self, take: Take, record: Generation) -> Take | None:
        """Copy in a take of another folder, whose lock is not held. None if it moved meanwhile."""
        self.set_aside(self.incoming)
        with suppress(WriteError), atomic(self.incoming.video) as partial:
            shutil.copy2(take.video, partial)
        if not self.whole(self.incoming, record):
            return None
        self.keep(record)
        return self.incoming

    def whole(self, take: Take, record: Generation) -> bool:
        return take.video.is_file() and self._digests.of(take.video) == record.video_digest

    def keep(self, record: Generation) -> None:
        """Mark the incoming video as finished."""
        write_record(self.incoming.record, record)

    def promote(self, take: Take, record: Generation) -> None:
        """Make a take the current one."""
        if take != self.current:
            self.set_aside(self.current)
            write_record(self.current.record, record)
            _move(take.video, self.current.video)
            take.record.unlink()
        elif record != take.generation():
            write_record(take.record, record)

    def set_aside(self, take: Take) -> None:
        if not take.video.exists():
            return
        if take == self.incoming and not take.generation():
            # A run was killed between the encoder's end and the record. Nothing says what made this video.
            self.reject(take.video)
            return
        stem = _new_stem()
        aside = Take.named(self._folder / SUPERSEDED, stem)
        if record := take.generation():
            write_record(aside.record, record)
        if take == self.current and (self._folder / METRICS_FILE).exists():
            _move(self._folder / METRICS_FILE, aside.video.with_name(f"{stem}.{METRICS_FILE}"))
        _move(take.video, aside.video)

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
