"""Getting videos and reference frames to the browser, by addresses that are relative to the page.

The browser takes the still frames from the videos itself, so a video that it can play is never decoded here.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import quote

import av
from PIL import Image

from memtax.core.cpus import thread_share
from memtax.core.errors import InputError
from memtax.core.files import atomic
from memtax.core.progress import progress
from memtax.core.protocol import Frame
from memtax.media.folders import VIDEO_SUFFIXES
from memtax.media.images import resize
from memtax.media.read import lazy_frames, read_frames
from memtax.media.write import write_video
from memtax.store.layout import MethodResults
from memtax.store.schema import Result

_PREVIEW_WIDTH = 480
_PREVIEW_FPS = 16
_MOST_THREADS = 8
_BROWSER_PROFILES = (b"\x42", b"\x4d", b"\x64")  # H.264 Baseline, Main and High, which are all 8-bit 4:2:0.
_OUR_NAME = re.compile(r"[0-9a-f]{24}\.(mp4|jpg)")
_NOT_CONVERTED = "Not converted for the browser: --max-previews was reached. Run `memtax report` again."


@dataclass(frozen=True)
class _Job:
    rank: int
    slow: bool
    run: Callable[[], None]


class Media:
    """The `media` folder beside the page. Its files are named by content, so a rebuild finds them again."""

    def __init__(self, page_folder: Path) -> None:
        self.problems: dict[str, str] = {}
        """Why the file at each of these addresses is not there."""
        self._page_folder = page_folder
        self._folder = page_folder / "media"
        self._jobs: dict[Path, _Job] = {}
        self._wanted: set[Path] = set()

    def video(self, stored: MethodResults, result: Result, rank: int) -> dict[str, object]:
        """The address and the length in seconds of a result's video, or of a preview of it."""
        source = stored.path(result, result.video)
        content = _content(stored, result, "video")
        preview = self._file(".mp4", "preview", content)
        if not preview.exists():
            place = self._file(".mp4", "link", content, source) if Path(result.video).is_absolute() else source
            seconds = _playable_seconds(place if _exists(place) else source, result.frames)
            if seconds and _link(place, source):
                return {"url": self._url(place), "seconds": seconds, "preview": False}
            self._plan(preview, _Job(rank, True, partial(_write_preview, preview, source, result)), source)
        return {"url": self._url(preview), "seconds": result.frames / _PREVIEW_FPS, "preview": True}

    def target(self, stored: MethodResults, result: Result, rank: int) -> str | None:
        """The address of the picture that the last frame was compared with. None if that was frame 0."""
        if result.reference_end is None:
            return None
        source = stored.path(result, result.reference_end)
        if not Path(result.reference_end).is_absolute() and source.suffix == ".png" and _exists(source):
            return self._url(source)
        still = self._file(".jpg", _content(stored, result, "reference"), source.name, result.size)
        if not still.exists():
            slow = source.suffix.lower() in VIDEO_SUFFIXES
            self._plan(still, _Job(rank, slow, partial(_write_last_frame, still, source, result)), source)
        return self._url(still)

    def convert(self, most_slow: int | None, description: str) -> bool:
        """Make the planned files, worst sample first. Return whether that added to `problems`."""
        planned = sorted(self._jobs, key=lambda path: self._jobs[path].rank)
        chosen = [path for path in planned if not self._jobs[path].slow]
        chosen += [path for path in planned if self._jobs[path].slow][:most_slow]
        unmade = {self._url(path): _NOT_CONVERTED for path in sorted(set(planned) - set(chosen))}
        pool = ThreadPoolExecutor(min(thread_share(1), _MOST_THREADS))
        try:
            with progress(description) as update:
                for done, (path, work) in enumerate([(p, pool.submit(self._jobs[p].run)) for p in chosen], 1):
                    try:
                        work.result()
                    except InputError as error:
                        unmade[self._url(path)] = str(error)
                    update(done, len(chosen))
        finally:
            pool.shutdown(cancel_futures=True)
        self.problems |= unmade
        return bool(unmade)

    def prune(self) -> None:
        """Remove the previews and links of results that are no longer in the report."""
        for path in set(self._folder.glob("*")) - self._wanted:
            if _OUR_NAME.fullmatch(path.name):
                path.unlink(missing_ok=True)

    def _file(self, suffix: str, *identity: object) -> Path:
        path = self._folder / f"{hashlib.sha256(ascii(identity).encode()).hexdigest()[:24]}{suffix}"
        self._wanted.add(path)
        return path

    def _plan(self, path: Path, job: _Job, source: Path) -> None:
        if _exists(source):
            self._jobs.setdefault(path, job)
            self.problems.pop(self._url(path), None)
        elif path not in self._jobs:
            self.problems[self._url(path)] = (
                f"{source} is missing or unreadable. Put it back and run `memtax report` again."
            )

    def _url(self, path: Path) -> str:
        return quote(os.fsencode(os.path.relpath(path, self._page_folder)))


def _content(stored: MethodResults, result: Result, name: str) -> str:
    provenance = result.provenance
    return provenance.scored_inputs.get(name) or f"{stored.folder.name}/{result.sample}/{provenance.scoring_key}"


def _exists(path: Path) -> bool:
    """Unlike Path.exists, this does not raise in a folder that only another user may read."""
    return os.access(path, os.R_OK) and (path.is_file() or path.is_dir())


def _playable_seconds(path: Path, frames: int) -> float | None:
    """The length of a video that every browser plays, and in which a frame's number gives its time. Otherwise None."""
    if path.suffix.lower() != ".mp4" or not _exists(path):
        return None
    # With no decoder allowed, opening reads the header alone, which is thirty times faster.
    header_only = {"codec_whitelist": "none"}
    with suppress(av.FFmpegError, IndexError), av.open(f"file:{path}", format="mp4", options=header_only) as container:
        stream = container.streams.video[0]
        codec = stream.codec_context
        plays = codec and codec.name == "h264" and (codec.extradata or b"")[1:2] in _BROWSER_PROFILES
        steady = stream.frames == frames and not stream.start_time and stream.average_rate == stream.base_rate
        if plays and steady and stream.average_rate:
            return float(frames / stream.average_rate)
    return None


def _link(place: Path, source: Path) -> bool:
    """Make `place` lead to `source`, unless it is a file already. False where the file system has no links."""
    try:
        if not place.exists():
            place.parent.mkdir(exist_ok=True)
            place.unlink(missing_ok=True)
            place.symlink_to(source)
    except OSError:
        return False
    return True


def _small(frame: Frame, result: Result) -> Frame:
    """Stretched to the shape in which it was scored, with the even sides that 4:2:0 video needs."""
    width, height = result.size
    half = min(width, _PREVIEW_WIDTH) / 2
    return resize(frame, 2 * max(round(half), 1), 2 * max(round(half * height / width), 1))


def _write_preview(path: Path, source: Path, result: Result) -> None:
    def chunks() -> Iterator[Frame]:
        count = 0
        for frame in read_frames(source):
            count += 1
            yield _small(frame, result)[None]
        if count != result.frames:
            raise InputError(f"{source} has {count} frames, but had {result.frames} when scored. Score it again.")

    write_video(path, chunks(), fps=_PREVIEW_FPS, lossless=False)


def _write_last_frame(path: Path, source: Path, result: Result) -> None:
    with closing(lazy_frames(source)) as frames:
        (last,) = deque(frames, maxlen=1)
        picture = Image.fromarray(_small(last(), result))
    with atomic(path) as partial_path:
        picture.save(partial_path, "JPEG", quality=92, subsampling=0)
