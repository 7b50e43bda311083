"""One try at a video: from a model's frames, or a command's file, to a stored video or a rejected one."""

from __future__ import annotations

import queue
import shutil
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from memtax.core.errors import InputError, MemtaxError
from memtax.core.files import atomic
from memtax.core.protocol import Frame, Request
from memtax.core.secrets import hide
from memtax.machine.supervised import Rollout
from memtax.media.echo import starts_with_context
from memtax.media.read import Picked, Source, count_frames, lazy_frames, read_frames
from memtax.media.write import write_video
from memtax.models.process.frames import WrongFrames, too_few, too_many
from memtax.run.context import Context
from memtax.run.keys import generation_key
from memtax.run.spec.case_spec import CaseSpec
from memtax.run.steps.logs import secrets_of
from memtax.run.steps.outputs import files_in, video_to_score, videos_in
from memtax.store.schema import Generation, Timings
from memtax.store.videos import CaseVideos


@dataclass(frozen=True)
class VideoJob:
    """A video that is to be generated."""

    case: CaseSpec
    context: Context
    request: Request
    """It may ask for more frames than the task has. Those only pad the rollout to the method's `length`."""
    context_frames: Source | None
    """Where the model is given several. They are found before the rollout, so that nothing after it needs the clip."""
    inputs: dict[str, str]
    given_pixels: str
    """These two are for the video's record."""
    progress: Callable[[int], None]
    """Is told how many frames have come."""


@dataclass(frozen=True)
class _Accepted:
    rollout: Rollout
    loaded: dict[str, str]


@dataclass(frozen=True)
class _Rejected:
    output: Path | None
    """What a command wrote. None for frames that came from an adapter."""


class _Abandoned(Exception):
    """The rollout failed, so the encoder must leave no file."""


class VideoWriter:
    """The files are written by one thread, which outlasts Ctrl-C: a whole video always gets its record."""

    def __init__(self, job: VideoJob) -> None:
        self.count = 0
        self.rejected: Path | None = None
        """Where a wrong video has been kept."""
        self._job, self._method = job, job.case.method
        self._asked_frames, self._stored_frames = job.request.num_frames, job.case.sample.frames
        self._videos = CaseVideos(job.case.folder, job.context.digests)
        self._video = self._videos.incoming.path
        self._pieces: queue.SimpleQueue[Frame | None] = queue.SimpleQueue()
        self._ending: _Accepted | _Rejected | None = None
        """The first of `accept` and `reject` to be called decides."""
        self._thread = ThreadPoolExecutor(1)
        self._written = self._thread.submit(self._write)

    def add(self, frames: Frame) -> None:
        if self._written.done():
            self._written.result()
        # Only the padding is dropped. Frames past it make a wrong video, which is kept to be looked at.
        numbers = self.count + np.arange(len(frames))
        is_padding = (numbers >= self._stored_frames) & (numbers < self._asked_frames)
        self._pieces.put(frames[~is_padding] if is_padding.any() else frames)
        self.count += len(frames)
        self._job.progress(self.count)

    def accept(self, rollout: Rollout, loaded: dict[str, str]) -> None:
        self._ending = self._ending or _Accepted(rollout, loaded)

    def reject(self, output: Path | None) -> None:
        """Keep what has come, or what a command wrote, under no key."""
        self._ending = self._ending or _Rejected(output)

    def close(self) -> None:
        """Wait for the files. Without `accept` or `reject` there are none."""
        self._pieces.put(None)
        try:
            wait([self._written])
        except KeyboardInterrupt:
            wait([self._written])
            raise
        self._thread.shutdown()

    def record(self) -> Generation:
        """Of the accepted video, after `close`. It raises whatever kept that from being stored."""
        record = self._written.result()
        assert record
        return record

    def _write(self) -> Generation | None:
        first = self._pieces.get()
        if first is not None:
            with suppress(_Abandoned):
                fps, lossless = self._method.description.fps, self._job.context.config.lossless
                write_video(self._video, self._from(first), fps=fps, lossless=lossless)
        ending = self._ending
        if isinstance(ending, _Accepted):
            return self._store(ending.rollout, ending.loaded)
        if ending and ending.output:
            self._keep_output(ending.output)
        elif ending:
            self._keep(self._video)
        return None

    def _store(self, rollout: Rollout, loaded: dict[str, str]) -> Generation:
        if rollout.output:
            trimmed_frames = self._bring_in(rollout.output)
        else:
            trimmed_frames = rollout.trimmed_frames + self._asked_frames - self._stored_frames
        job = self._job
        made_by = job.context.fingerprint(self._method).at_seed(job.case.seed)
        environment = {f"model {name}": value for name, value in rollout.environment.items()}
        record = Generation(
            generation_key=generation_key(job.case, made_by, job.inputs),
            inputs=job.inputs,
            given_pixels=job.given_pixels,
            method=made_by,
            video_digest=job.context.digests.of(self._video),
            video_bytes=self._video.stat().st_size,
            created=time.time(),
            timings=Timings(
                load_s=rollout.load_s, generate_s=rollout.generate_s, peak_gpu_bytes=rollout.peak_gpu_bytes
            ),
            environment=hide(environment, secrets_of(self._method)),
            loaded=loaded,
            trimmed_frames=trimmed_frames,
        )
        self._videos.finish_incoming(record)
        return record

    def _from(self, piece: Frame | None) -> Iterator[Frame]:
        while piece is not None:
            yield piece
            piece = self._pieces.get()
        if not self._ending:
            raise _Abandoned

    def _bring_in(self, output: Path) -> int:
        """Store a command's video so that its own pixels are scored, and return how many frames were trimmed."""
        asked, stored, table = self._asked_frames, self._stored_frames, self._method.table
        try:
            source = video_to_score(output, asked, table.output)
            # Decoded, and not only counted: a damaged video that was stored would be reused.
            count = sum(1 for _ in lazy_frames(source))
            echoed = self._echoed_frames(source, count)
            count -= echoed
            if count < asked:
                raise too_few(f"its command wrote {count} frames", asked)
            if count > asked and not table.trim_tail:
                raise too_many(f"its command wrote {count} frames", asked)
            if count == stored and not echoed and _is_mp4(source):
                with atomic(self._video) as partial:
                    shutil.copyfile(source, partial)
            else:
                picked = Picked(source, tuple(range(echoed, echoed + stored)))
                runs = (frame[None] for frame in read_frames(picked))
                write_video(self._video, runs, fps=self._method.description.fps, lossless=True)
        except MemtaxError as error:
            self._keep_output(output)
            if isinstance(error, InputError):
                raise WrongFrames(str(error)) from None
            raise
        for other in videos_in(output, asked):
            if other != source and other.exists():
                self._keep(other)
        return count - stored

    def _echoed_frames(self, video: Path, count: int) -> int:
        """How many frames of the context a command wrote before its first frame."""
        context = self._job.context_frames
        if context is None:
            return 0
        before = count_frames(context) - 1
        if count >= before + self._asked_frames and starts_with_context(video, context):
            return before
        return 0

    def _keep_output(self, output: Path) -> None:
        """All that a command wrote, unless it is empty."""
        files = [file for file in files_in(output) if file.stat().st_size]
        if files:
            self._keep(files[0] if len(files) == 1 else output)

    def _keep(self, path: Path) -> None:
        with suppress(MemtaxError):
            self.rejected = self._videos.reject(path)


def _is_mp4(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(12)
    return head[4:8] == b"ftyp" and head[8:] != b"qt  "
