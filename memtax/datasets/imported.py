"""Finding each sample's video in a folder that something else wrote. Nothing here writes to it."""

from __future__ import annotations

import os
import re
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from memtax.core.errors import InputError, MissingInput, some
from memtax.core.protocol import result_prefix
from memtax.datasets.disk import children
from memtax.datasets.memobench.ids import SPLIT_FOLDERS, clip_key
from memtax.datasets.sample import Sample
from memtax.media.animations import ANIMATION_SUFFIXES, is_animation
from memtax.media.array_files import ARRAY_SUFFIXES, holds_frames
from memtax.media.folders import IMAGE_SUFFIXES, INPUT_IMAGE, VIDEO_SUFFIXES, are_previews
from memtax.media.limits import ARCHIVE_SUFFIXES, PICKLE_SUFFIXES

FRAME_FOLDERS = ("frames", "samples-rgb")
CONTEXT_VIDEO = "context.mp4"

_MAYBE_VIDEO = (*ANIMATION_SUFFIXES, *ARRAY_SUFFIXES)
"""Files with these suffixes are more often stills, poses or depth, so their content decides."""
_INPUT_SUFFIXES = (".npy", ".txt", ".json")
_MOST_SEARCHED = 20_000


class ImportedVideos:
    """One method's videos under `root`, or under its results folder for each suite, such as `res_memobench_{method}`.

    A sample is `{id}.mp4` or a folder `{id}/`, which may lie in a folder for its suite, its mode and its scene.
    In the sample's folder the first of these counts, as in MemoBench's evaluator: `video.mp4` (or `{id}.mp4`),
    `frames/`, `samples-rgb/`, loose images. Any video suffix may stand for mp4, and letter case does not count.
    Where there is none of these, an animation or a NumPy file of frames may have the mp4's place and name.
    """

    def __init__(self, root: Path, method: str) -> None:
        self.root = root
        self.method = method
        self._indexes: dict[tuple[Path, str], dict[str, list[Path]]] = {}

    def has_any(self, suite: str, samples: Sequence[Sample]) -> bool:
        """Whether a file or folder is named for any of the suite's samples, usable or not, exported inputs aside."""
        own = (sample for sample in samples if sample.task.suite == suite)
        return any(not _only_inputs(entry) for sample in own for entry in self._named_for(sample))

    def has_video(self, sample: Sample) -> bool:
        """Unlike a failed `find`, this spends nothing on saying where the video might be."""
        return any(_frames_in(entry, sample.id, _split(sample)) for entry in self._named_for(sample))

    def find(self, sample: Sample) -> Path:
        """The sample's video file or frame folder."""
        return self._locate(sample)[1]

    def input_image(self, sample: Sample) -> Path | None:
        """The input.png in the sample's own folder."""
        entry, _ = self._locate(sample)
        return next((path for path in children(entry) if path.name.lower() == INPUT_IMAGE), None)

    def export_folder(self, sample: Sample) -> Path | None:
        """The sample's folder, if `memtax export` wrote its inputs there."""
        return next(filter(_is_export, self._named_for(sample)), None)

    def _locate(self, sample: Sample) -> tuple[Path, Path]:
        """The file or folder that is named for the sample, and the frames that it is or holds."""
        entries = self._named_for(sample)
        videos = [(entry, frames) for entry in entries for frames in _frames_in(entry, sample.id, _split(sample))]
        if not videos:
            raise MissingInput(self._why_missing(sample, entries))
        if first_choices := [(entry, frames) for entry, frames in videos if not _second_choice(frames)]:
            videos = first_choices
        # The evaluator takes 007.mp4 over the frames in 007/, which were usually unpacked from it.
        unpacked = {entry.with_suffix("") for entry, frames in videos if entry == frames and entry.is_file()}
        videos = [(entry, frames) for entry, frames in videos if not (entry in unpacked and frames.is_dir())]
        if len(videos) > 1:
            paths = some(frames for _, frames in videos)
            raise InputError(f"{paths} could each be the video of {sample.id}. Keep one.")
        return videos[0]

    def _why_missing(self, sample: Sample, entries: list[Path]) -> str:
        setting = f"`videos` under [methods.{self.method}]"
        if entries:
            inside = sorted(children(entries[0]), key=lambda path: path.suffix.lower() not in VIDEO_SUFFIXES)
            return (
                f"{entries[0]}: has no video.mp4, frames/, samples-rgb/ or series of frames. "
                f"It holds {some(path.name for path in inside) or 'nothing'}. "
                f"Put the generated video there as video.mp4.{self._near(sample, entries)}"
            )
        if not self.root.is_dir():
            packed = [self.root, *(Path(f"{self.root}{suffix}") for suffix in (*ARCHIVE_SUFFIXES, ".tar.gz"))]
            if archive := next((path for path in packed if _is_archive(path)), None):
                return f"{archive}: an archive. Unpack it, and name the folder as {setting}."
            if self.root.exists():
                return f"{self.root}: a file, not a folder. Name the folder of all the samples' videos as {setting}."
            return f"{self.root}: no such folder. Check {setting}."
        archives = some(path.name for path in children(self.root) if _is_archive(path))
        hint = self._near(sample, entries)
        if archives and not hint:
            hint = f" If it is in {archives}, unpack that."
        return (
            f"{self.root}: has no video for {sample.id}. Looked for {sample.id}.mp4 and {sample.id}/ in "
            f"{some(self._places(sample))}. Add it, or check {setting}.{hint}"
        )

    def _near(self, sample: Sample, entries: list[Path]) -> str:
        """A sentence on what is named nearly like the sample. It is never taken: it may be the truth."""
        split = _split(sample)
        key = _key(split, sample.id)
        word = re.compile(rf"(?<![^\W_]){re.escape(sample.id)}(?![^\W_])", re.IGNORECASE)
        near = [path for path, name in self._everything if word.search(name) or _key(split, name) == key]
        near = [path for path in near if path.suffix.lower() not in _MAYBE_VIDEO or _is_video(path)]
        near.sort(key=lambda path: not word.match(path.name))
        names = some((path.relative_to(self.root) for path in near if path not in entries), 3)
        return f" Nearest: {names}. If that is its video, rename, move or convert it to match." if names else ""

    @cached_property
    def _everything(self) -> list[tuple[Path, str]]:
        """The folders and the files that may be videos, from the top down, each with its name less any suffix."""
        found, folders, searched = [], deque([self.root]), 0
        while folders and searched < _MOST_SEARCHED:
            with suppress(InputError):
                for path in children(folders.popleft()):
                    searched += 1
                    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises where permission is denied)
                        found.append((path, path.name))
                        if not path.is_symlink() and path.name.lower() not in FRAME_FOLDERS:
                            folders.append(path)
                    elif path.suffix.lower() in (*VIDEO_SUFFIXES, *PICKLE_SUFFIXES, *ARRAY_SUFFIXES, ".webp", ".apng"):
                        found.append((path, path.stem))
        return found

    def _named_for(self, sample: Sample) -> list[Path]:
        split = _split(sample)
        key = _key(split, sample.id)
        found = [path for place in self._places(sample) for path in self._index(place, split).get(key, [])]
        return list({path.resolve(): path for path in found if path.is_dir() or _is_video(path)}.values())

    def _places(self, sample: Sample) -> list[Path]:
        """The folders in which the sample's file or folder may lie."""
        suite, split = sample.task.suite, _split(sample)
        places = self._inner([self.root], [result_prefix(suite) + self.method]) or [self.root]
        levels = [[suite], SPLIT_FOLDERS.get(split, [sample.mode])]
        if split == "synthetic":
            levels.append([str(sample.scene)])
        for names in levels:
            places = places + self._inner(places, names)
        # Another suite's videos must not pass for those of a user's task that starts from the same samples.
        if sample.task.shares_ids:
            own = {(result_prefix(suite) + self.method).casefold(), suite.casefold(), sample.mode.casefold()}
            places = [place for place in places if place.name.casefold() in own]
        return list(dict.fromkeys(places))

    def _inner(self, folders: list[Path], names: Sequence[str]) -> list[Path]:
        found = [path for folder in folders for name in names for path in self._index(folder).get(name.casefold(), [])]
        return [path for path in found if path.is_dir()]

    def _index(self, folder: Path, split: str = "") -> dict[str, list[Path]]:
        """A folder's subfolders and possible videos, by the key of the sample that each would be."""
        if (folder, split) not in self._indexes:
            index = defaultdict(list)
            for path in children(folder):
                if path.is_dir():
                    index[_key(split, path.name)].append(path)
                elif path.suffix.lower() in (*VIDEO_SUFFIXES, *_MAYBE_VIDEO):
                    index[_key(split, path.stem)].append(path)
            self._indexes[folder, split] = index
        return self._indexes[folder, split]


def videos_in(folder: Path) -> dict[str, Path]:
    """By the sample's name, each video or frame folder that `ImportedVideos` would find right in this folder."""
    videos: dict[str, Path] = {}
    # The better kinds come last, and take the others' place.
    for entry in sorted(children(folder), key=lambda path: (not _second_choice(path), path.is_file())):
        name = entry.name if entry.is_dir() else entry.stem
        if (entry.is_dir() or _is_video(entry)) and (frames := _frames_in(entry, name)):
            videos[name] = frames[0]
    return videos


def _split(sample: Sample) -> str:
    """MemoBench's split, whose ids have many spellings. A mode of another suite may have the same name."""
    return sample.mode if sample.task.suite == "memobench" else ""


def _key(split: str, name: str) -> str:
    """Equal for all the names that one sample's file or folder may have."""
    if split and (key := clip_key(split, name)):
        return key
    return name.casefold()


def _is_video(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix in ARRAY_SUFFIXES:
        return holds_frames(path)
    return suffix in VIDEO_SUFFIXES or (suffix in ANIMATION_SUFFIXES and is_animation(path))


def _second_choice(frames: Path) -> bool:
    """An animation or an array is usually a copy where there is also a video or a frame folder."""
    return frames.suffix.lower() in _MAYBE_VIDEO and not frames.is_dir()


def _is_archive(path: Path) -> bool:
    return path.suffix.lower() in ARCHIVE_SUFFIXES and path.is_file()


def _is_export(entry: Path) -> bool:
    return all((entry / name).is_file() for name in ("poses_w2c.npy", "poses.npy"))


def _only_inputs(entry: Path) -> bool:
    """Whether it is a folder as `memtax export` leaves it."""
    others = [path for path in children(entry) if path.name.lower() not in (INPUT_IMAGE, CONTEXT_VIDEO)]
    plain = all(path.suffix.lower() in _INPUT_SUFFIXES for path in others)
    return plain and any(path.name == "poses.npy" for path in others) and not any(map(_is_video, others))


def _frames_in(entry: Path, name: str, split: str = "") -> list[Path]:
    """The best of what a sample's file or folder offers. Other videos in a folder may be ground truth or previews."""
    if not entry.is_dir():
        return [entry]
    inside = children(entry)

    def named(suffixes: Sequence[str]) -> list[Path]:
        files = [path for path in inside if path.suffix.lower() in suffixes]
        for key in ("video", _key(split, name)):
            if videos := [path for path in files if _key(split, path.stem) == key and _is_video(path)]:
                return [path for path in videos if path.suffix.lower() != ".gif"] or videos
        return []

    if videos := named(VIDEO_SUFFIXES):
        return videos
    folders = [path for usual in FRAME_FOLDERS for path in inside if path.name.lower() == usual]
    with_frames = [folder for folder in (*folders, entry) if _has_frames(folder)]
    return [with_frames[0]] if with_frames else named(_MAYBE_VIDEO)


def _has_frames(folder: Path) -> bool:
    """One image is a still, such as the input of an unfinished run."""
    inside = [path for path in children(folder) if path.name.lower() not in (INPUT_IMAGE, CONTEXT_VIDEO)]
    images = [path.name for path in inside if path.suffix.lower() in IMAGE_SUFFIXES]
    videos = [path.name for path in inside if path.suffix.lower() in VIDEO_SUFFIXES]
    return len(images) > 1 and not are_previews(images, videos)
