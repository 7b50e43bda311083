"""One try at a video: from a model's frames, or a command's file, to a stored video or a rejected one."""

from __future__ import annotations

import queue
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from memtax.core.errors import InputError, MemtaxError
from memtax.core.files import atomic
from memtax.core.protocol import Frame
from memtax.machine.supervised import Rollout
from memtax.media.echo import starts_with_context
from memtax.media.read import Picked, Source, count_frames, lazy_frames, read_frames
from memtax.media.write import write_video
from memtax.models.process.frames import WrongFrames, too_few, too_many
from memtax.run.steps.outputs import files_in, video_to_score, videos_in
from memtax.store.schema import Generation
from memtax.store.videos import CaseVideos


@dataclass(frozen=True)
class VideoRequest:
    """A video that is wanted."""

    videos: CaseVideos
    frames: int
    """How many the model is asked for."""
    stored_frames: int
    """The task's. The rest only pad the rollout to the method's `length`."""
    context: Source | None
    """The frames that the model is given, where there are several."""
    fps: int
    lossless: bool
    trim_tail: bool
    output: str | None
    """The pattern that picks among a command's files."""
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
        # Only the padding is dropped. Frames past it make a wrong video, which is kept to be looked at.
        numbers = self.count + np.arange(len(frames))
        is_padding = (numbers >= self._wanted.stored_frames) & (numbers < self._wanted.frames)
        self._pieces.put(frames[~is_padding] if is_padding.any() else frames)
        self.count += len(frames)
        self._wanted.progress(self.count)

    def accept(self, rollout: Rollout, loaded: dict[str, str]) -> None:
        def ending() -> None:
            padding = self._wanted.frames - self._wanted.stored_frames
            trimmed = self._bring_in(rollout.output) if rollout.output else rollout.trimmed_frames + padding
            self._wanted.videos.finish_incoming(self._wanted.record(rollout, loaded, trimmed))

        self._ending = self._ending or ending

    def reject(self, output: Path | None) -> None:
        """Keep what has come, or what a command wrote, under no key."""

        def ending() -> None:
            if output:
                self._keep_output(output)
            else:
                self._keep(self._video)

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
        wanted = self._wanted
        try:
            source = video_to_score(output, wanted.frames, wanted.output)
            # Decoded, and not only counted: a damaged video that was stored would be reused.
            count = sum(1 for _ in lazy_frames(source))
            echoed = self._echoed_frames(source, count)
            count -= echoed
            if count < wanted.frames:
                raise too_few(f"its command wrote {count} frames", wanted.frames)
            if count > wanted.frames and not wanted.trim_tail:
                raise too_many(f"its command wrote {count} frames", wanted.frames)
            if count == wanted.stored_frames and not echoed and _is_mp4(source):
                with atomic(self._video) as partial:
                    shutil.copyfile(source, partial)
            else:
                stored = Picked(source, tuple(range(echoed, echoed + wanted.stored_frames)))
                runs = (frame[None] for frame in read_frames(stored))
                write_video(self._video, runs, fps=wanted.fps, lossless=True)
        except MemtaxError as error:
            self._keep_output(output)
            if isinstance(error, InputError):
                raise WrongFrames(str(error)) from None
            raise
        for other in videos_in(output, wanted.frames):
            if other != source and other.exists():
                self._keep(other)
        return count - wanted.stored_frames

    def _echoed_frames(self, video: Path, count: int) -> int:
        """How many frames of the context a command wrote before its first frame."""
        context = self._wanted.context
        if context is None:
            return 0
        before = count_frames(context) - 1
        return before if count >= before + self._wanted.frames and starts_with_context(video, context) else 0

    def _keep_output(self, output: Path) -> None:
        """All that a command wrote, unless it is empty."""
        files = [file for file in files_in(output) if file.stat().st_size]
        if files:
            self._keep(files[0] if len(files) == 1 else output)

    def _keep(self, path: Path) -> None:
        with suppress(MemtaxError):
            self.rejected = self._wanted.videos.reject(path)


def _is_mp4(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(12)
    return head[4:8] == b"ftyp" and head[8:] != b"qt  "
