"""One try at a video: from a model's frames, or a command's file, to a stored video or a rejected one."""

from __future__ import annotations

import queue
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from memtax.core.errors import InputError, MemtaxError, some
from memtax.core.files import atomic
from memtax.core.protocol import Frame
from memtax.media.array_files import ARRAY_SUFFIXES
from memtax.media.folders import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from memtax.media.read import Trimmed, lazy_frames, read_frames
from memtax.media.write import write_video
from memtax.models.process.frames import WrongFrames, too_few, too_many
from memtax.runtime.command import OUT_NAME
from memtax.runtime.supervised import Rollout
from memtax.store.schema import Generation
from memtax.store.videos import CaseVideos


@dataclass(frozen=True)
class VideoRequest:
    """A video that is wanted."""

    videos: CaseVideos
    frames: int
    fps: int
    lossless: bool
    trim_tail: bool
    progress: Callable[[int], None]
    record: Callable[[Rollout, dict[str, str], int], Generation]
    """Describes the finished video, given its rollout, the files that were read and the frames that were trimmed."""


class _Abandoned(Exception):
    """The rollout failed, so the encoder must leave no file."""


class VideoWriter:
    """The files are written by one thread, which outlasts Ctrl-C: a whole video always gets its record."""

    def __init__(self, wanted: VideoRequest) -> None:
        self.count = 0
        self.rejected: Path | None = None
        """Where a wrong video has been kept."""
        self._wanted = wanted
        self._video = wanted.videos.incoming.path
        self._pieces: queue.SimpleQueue[Frame | None] = queue.SimpleQueue()
        self._ending: Callable[[], None] | None = None
        self._writer = ThreadPoolExecutor(1)
        self._written = self._writer.submit(self._write)

    def add(self, frames: Frame) -> None:
        if self._written.done():
            self._written.result()
        self._pieces.put(frames)
        self.count += len(frames)
        self._wanted.progress(self.count)

    def accept(self, rollout: Rollout, loaded: dict[str, str]) -> None:
        def ending() -> None:
            trimmed = self._bring_in(rollout.output) if rollout.output else rollout.trimmed_frames
            self._wanted.videos.finish_incoming(self._wanted.record(rollout, loaded, trimmed))

        self._ending = self._ending or ending

    def reject(self, output: Path | None) -> None:
        """Keep what has come, or what a command wrote, under no key."""

        def ending() -> None:
            with suppress(MemtaxError):
                self.rejected = self._wanted.videos.reject(_video_in(output) if output else self._video)

        self._ending = self._ending or ending

    def close(self) -> None:
        """Wait for the files. Without `accept` or `reject` there are none."""
        self._pieces.put(None)
        try:
            wait([self._written])
        except KeyboardInterrupt:
            wait([self._written])
            raise
        self._writer.shutdown()

    def result(self) -> None:
        self._written.result()

    def _write(self) -> None:
        if (first := self._pieces.get()) is not None:
            with suppress(_Abandoned):
                write_video(self._video, self._from(first), fps=self._wanted.fps, lossless=self._wanted.lossless)
        if self._ending:
            self._ending()

    def _from(self, piece: Frame | None) -> Iterator[Frame]:
        while piece is not None:
            yield piece
            piece = self._pieces.get()
        if not self._ending:
            raise _Abandoned

    def _bring_in(self, output: Path) -> int:
        """Store a command's video so that its own pixels are scored, and return how many frames were trimmed."""
        wanted, source = self._wanted, _video_in(output)
        try:
            # Decoded, and not only counted: a damaged video that was stored would be reused.
            count = sum(1 for _ in lazy_frames(source))
            if count < wanted.frames:
                raise too_few(f"its command wrote {count} frames", wanted.frames)
            if count > wanted.frames and not wanted.trim_tail:
                raise too_many(f"its command wrote {count} frames", wanted.frames)
            if count == wanted.frames and _is_mp4(source):
                with atomic(self._video) as partial:
                    shutil.copyfile(source, partial)
            else:
                runs = (frame[None] for frame in read_frames(Trimmed(source, wanted.frames)))
                write_video(self._video, runs, fps=wanted.fps, lossless=True)
        except (InputError, WrongFrames) as error:
            with suppress(MemtaxError):
                self.rejected = wanted.videos.reject(source)
            raise error if isinstance(error, WrongFrames) else WrongFrames(str(error)) from None
        return count - wanted.frames


def _video_in(folder: Path) -> Path:
    """`{out}`, or else the one video or folder of frames, since a script may choose its own name or suffix."""
    if (folder / OUT_NAME).exists():
        return folder / OUT_NAME
    files = sorted(path for path in folder.rglob("*") if path.is_file() and not path.name.startswith("."))
    images = [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
    found = [file for file in files if file.suffix.lower() in VIDEO_SUFFIXES]
    found = found or (list(dict.fromkeys(image.parent for image in images)) if len(images) > 1 else [])
    found = found or [file for file in files if file.suffix.lower() in ARRAY_SUFFIXES] or images
    if len(found) > 1:
        names = some(path.relative_to(folder) for path in found)
        raise WrongFrames(f"its command wrote several videos: {names}. Have it write the one to score to {{out}}.")
    if not found:
        raise WrongFrames("its command ended with status 0, but wrote no video. Have it write to {out}.")
    return found[0]


def _is_mp4(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(12)
    return head[4:8] == b"ftyp" and head[8:] != b"qt  "
