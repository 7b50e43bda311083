"""Getting videos and pictures to the browser, by addresses that are relative to the page.

A video that the browser can play is never decoded here.
"""

from __future__ import annotations

import hashlib
import os
import re
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import av
import numpy as np
from pydantic import TypeAdapter, ValidationError

from memtax.core.cpus import thread_share
from memtax.core.errors import InputError
from memtax.core.files import atomic, write_json
from memtax.core.progress import progress
from memtax.core.protocol import FPS
from memtax.media.read import frame_size
from memtax.media.video import open_header
from memtax.media.write import write_video
from memtax.reporting.clips import ChangedFile, ScoredClip
from memtax.store.digests import Digests

_PREVIEW_WIDTH = 480
_MOST_THREADS = 8
_BROWSER_PROFILES = (b"\x42", b"\x4d", b"\x64")  # H.264 Baseline, Main and High, which are all 8-bit 4:2:0.
_OUR_NAME = re.compile(r"[0-9a-f]{24}\.(mp4|jpg)")
NOT_CONVERTED = "Not converted for the browser: --max-previews was reached. Run `memtax report` again."
_RATES = TypeAdapter(dict[str, float | None])


@dataclass(frozen=True)
class _Job:
    rank: int
    slow: bool
    run: Callable[[], None]


class Media:
    """The `media` folder beside the page. Its files are named by content, so a rebuild finds them again."""

    def __init__(self, page_folder: Path, results: Path, digests: Digests, *, standalone: bool) -> None:
        self.problems: dict[str, str] = {}
        """Why the file at each of these addresses is not there."""
        self._page_folder = page_folder
        self._folder = page_folder / "media"
        self._made_before = results / "report" / "media"
        self._digests = digests
        self.standalone = standalone
        self._in_place = page_folder.parent == results and not standalone
        self._jobs: dict[Path, _Job] = {}
        self._wanted: set[Path] = set()
        self._rates_file = self._folder / ".seen.json"
        self._rates: dict[str, float | None] = {}
        self._known_rates: dict[str, float | None] = {}
        with suppress(OSError, ValidationError):
            self._known_rates = _RATES.validate_json(self._rates_file.read_bytes())

    def video(self, clip: ScoredClip, rank: int) -> dict[str, Any]:
        """The address and frame rate of a scored video or of its preview, or the reason why it cannot be shown."""
        trimmed_to = clip.lengths[:1] if clip.lengths[0] != clip.lengths[-1] else ()
        preview = self._file(".mp4", "preview", clip.content, *trimmed_to)
        direct = self._in_place and not clip.outside and clip.path.is_relative_to(self._page_folder.parent)
        place = clip.path if direct else self._file(".mp4", "link", clip.content, clip.path)
        try:
            if not (preview.exists() and clip.path.is_dir()):
                fps = self._rate(clip)
                if fps and not preview.exists() and self._put(place, clip.path, rank):
                    return {"url": self._url(place), "fps": fps}
        except ChangedFile as error:
            self._wanted -= {place}
            return {"problem": str(error), "changed": True}
        except InputError as error:
            # A copy of the results may have the video itself in place of the link.
            if not preview.exists():
                fps = _playable_rate(place, clip)
                return {"url": self._url(place), "fps": fps} if fps else {"problem": str(error)}
        return self._converted(preview, clip, rank) | {"preview": True}

    def target(self, clip: ScoredClip, rank: int) -> dict[str, Any]:
        """A small copy of the ground truth, with one frame for each of the video's, or of the input image."""
        suffix = ".mp4" if len(clip.frames) > 1 else ".jpg"
        return self._converted(self._file(suffix, "target", clip.content, clip.frames, clip.size), clip, rank)

    def make(self, most_slow: int | None, description: str) -> bool:
        """Make the planned files, worst sample first. Return whether that added to `problems`."""
        if self._rates != self._known_rates:
            write_json(self._rates_file, self._rates)
        planned = sorted(self._jobs, key=lambda path: self._jobs[path].rank)
        if not planned:
            return False
        chosen = [path for path in planned if not self._jobs[path].slow]
        chosen += [path for path in planned if self._jobs[path].slow][:most_slow]
        unmade = {self._url(path): NOT_CONVERTED for path in sorted(set(planned) - set(chosen))}
        pool = ThreadPoolExecutor(min(thread_share(1), _MOST_THREADS))
        try:
            with progress(description) as update:
                futures = {path: pool.submit(self._jobs[path].run) for path in chosen}
                for done, (path, future) in enumerate(futures.items(), 1):
                    try:
                        future.result()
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

    def _rate(self, clip: ScoredClip) -> float | None:
        """Check a video, and find its rate if browsers play it. Both are remembered until the file is touched."""
        clip.require()
        status = clip.path.stat()
        stamp = _name(clip.content, clip.lengths, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if stamp not in self._known_rates or clip.path.is_dir():
            clip.check(self._digests)
        self._rates[stamp] = self._known_rates[stamp] if stamp in self._known_rates else _playable_rate(clip.path, clip)
        return self._rates[stamp]

    def _put(self, place: Path, source: Path, rank: int) -> bool:
        """Make `place` lead to `source`, or hold a copy of it. False where the file system has no links."""
        if self.standalone:
            if place.is_symlink() or not place.exists():
                self._jobs[place] = _Job(rank, False, partial(_copy, source, place))
        elif not place.exists():
            try:
                place.parent.mkdir(parents=True, exist_ok=True)
                place.unlink(missing_ok=True)
                place.symlink_to(source)
            except OSError:
                return False
        return True

    def _converted(self, path: Path, clip: ScoredClip, rank: int) -> dict[str, Any]:
        moving = path.suffix == ".mp4" and len(clip.frames) > 1
        if not path.exists() and path not in self._jobs:
            if (made := self._made_before / path.name).exists():
                self._jobs[path] = _Job(rank, False, partial(_copy, made, path))
            else:
                self._jobs[path] = _Job(rank, moving, partial(_convert, clip, path, self._digests))
        return {"url": self._url(path), "fps": FPS if path.suffix == ".mp4" else None}

    def _file(self, suffix: str, *identity: object) -> Path:
        path = self._folder / f"{_name(*identity)}{suffix}"
        self._wanted.add(path)
        return path

    def _url(self, path: Path) -> str:
        return quote(os.fsencode(os.path.relpath(path, self._page_folder)))


def _name(*identity: object) -> str:
    return hashlib.sha256(ascii(identity).encode()).hexdigest()[:24]


def _playable_rate(path: Path, clip: ScoredClip) -> float | None:
    """The rate of a video that every browser plays, and in which a frame's number gives its time. Otherwise None."""
    if path.suffix.lower() != ".mp4":
        return None
    with suppress(av.FFmpegError, IndexError), open_header(path, "mp4") as container:
        stream = container.streams.video[0]
        codec = stream.codec_context
        plays = codec and codec.name == "h264" and (codec.extradata or b"")[1:2] in _BROWSER_PROFILES
        steady = stream.frames in clip.lengths and not stream.start_time and stream.average_rate == stream.base_rate
        if plays and steady and stream.average_rate:
            return float(stream.average_rate)
    return None


def _copy(source: Path, place: Path) -> None:
    with atomic(place) as partial_path:
        shutil.copyfile(source, partial_path)


def _convert(clip: ScoredClip, path: Path, digests: Digests) -> None:
    clip.check(digests)
    # The browser enlarges a small video, and encoding it enlarged would take many times as long.
    pictures = clip.pictures(clip.fitted(min(_PREVIEW_WIDTH, frame_size(clip.source)[0])))
    if path.suffix == ".mp4":
        write_video(path, (np.asarray(picture)[None] for picture in pictures), fps=FPS, lossless=False)
    else:
        picture = next(pictures)
        with atomic(path) as partial_path:
            picture.save(partial_path, "JPEG", quality=92, subsampling=0)
