"""Finding each sample's video in a folder that something else wrote. Nothing here writes to it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from memtax.core.errors import InputError, MissingInput, some
from memtax.core.protocol import result_prefix
from memtax.datasets.disk import children
from memtax.datasets.memobench.ids import SPLIT_FOLDERS, clip_key
from memtax.datasets.sample import Sample
from memtax.media.folders import IMAGE_SUFFIXES, INPUT_IMAGE, VIDEO_SUFFIXES

FRAME_FOLDERS = ("frames", "samples-rgb")


class ImportedVideos:
    """One method's videos under `root`, or under its `res_casm_test_{method}` and `res_memobench_{method}`.

    A sample is `{id}.mp4` or a folder `{id}/`, which may lie in a folder for its suite, its split and its scene.
    In the sample's folder the first of these counts, as in MemoBench's evaluator: `video.mp4` (or `{id}.mp4`),
    `frames/`, `samples-rgb/`, loose images. Any video suffix may stand for mp4, and letter case does not count.
    """

    def __init__(self, root: Path, method: str) -> None:
        self.root = root
        self.method = method
        self._indexes: dict[tuple[Path, str], dict[str, list[Path]]] = {}

    def has_any(self, suite: str, samples: Sequence[Sample]) -> bool:
        """Whether a file or folder is named for any of the suite's samples, usable or not."""
        return any(self._named_for(sample) for sample in samples if sample.task.suite == suite)

    def find(self, sample: Sample) -> Path:
        """The sample's video file or frame folder."""
        return self._locate(sample)[1]

    def input_image(self, sample: Sample) -> Path | None:
        """The input.png in the sample's own folder."""
        entry, _ = self._locate(sample)
        return next((path for path in children(entry) if path.name.lower() == INPUT_IMAGE), None)

    def _locate(self, sample: Sample) -> tuple[Path, Path]:
        """The file or folder that is named for the sample, and the frames that it is or holds."""
        entries = self._named_for(sample)
        found = [(entry, frames) for entry in entries for frames in _frames_in(entry, sample)]
        # The evaluator takes 007.mp4 over the frames in 007/, which were usually unpacked from it.
        flat = {entry.with_suffix("") for entry, frames in found if entry == frames and entry.is_file()}
        found = [(entry, frames) for entry, frames in found if not (entry in flat and frames.is_dir())]
        if len(found) > 1:
            raise InputError(f"{some(frames for _, frames in found)} could each be the video of {sample.id}. Keep one.")
        if found:
            return found[0]
        if entries:
            holds = some(path.name for path in children(entries[0])) or "nothing"
            raise MissingInput(
                f"{entries[0]}: has no video.mp4, frames/, samples-rgb/ or numbered images. It holds {holds}. "
                "Put the generated video there as video.mp4."
            )
        if not self.root.is_dir():
            raise MissingInput(f"{self.root}: no such folder. Check `videos` under [methods.{self.method}].")
        raise MissingInput(
            f"{self.root}: has no video for {sample.id}. Looked for {sample.id}.mp4 and {sample.id}/ in "
            f"{some(self._places(sample))}. Add it, or check `videos` under [methods.{self.method}]."
        )

    def _named_for(self, sample: Sample) -> list[Path]:
        key = _key(sample.mode, sample.id)
        found = [path for place in self._places(sample) for path in self._index(place, sample.mode).get(key, [])]
        return list({path.resolve(): path for path in found}.values())

    def _places(self, sample: Sample) -> list[Path]:
        """The folders in which the sample's file or folder may lie."""
        suite = sample.task.suite
        places = self._inner([self.root], [result_prefix(suite) + self.method]) or [self.root]
        levels = [[suite], SPLIT_FOLDERS.get(sample.mode, [sample.mode])]
        if sample.mode == "synthetic":
            levels.append([str(sample.scene)])
        for names in levels:
            places = places + self._inner(places, names)
        return places

    def _inner(self, folders: list[Path], names: Sequence[str]) -> list[Path]:
        found = [path for folder in folders for name in names for path in self._index(folder).get(name.casefold(), [])]
        return [path for path in found if path.is_dir()]

    def _index(self, folder: Path, mode: str = "") -> dict[str, list[Path]]:
        """A folder's videos and subfolders, by the key of the sample of this mode that each would be."""
        if (folder, mode) not in self._indexes:
            index = defaultdict(list)
            for path in children(folder):
                if path.is_dir():
                    index[_key(mode, path.name)].append(path)
                elif path.suffix.lower() in VIDEO_SUFFIXES:
                    index[_key(mode, path.stem)].append(path)
            self._indexes[folder, mode] = index
        return self._indexes[folder, mode]


def _key(mode: str, name: str) -> str:
    return (clip_key(mode, name) if mode in SPLIT_FOLDERS else None) or name.casefold()


def _frames_in(entry: Path, sample: Sample) -> list[Path]:
    """The best of what a sample's file or folder offers. Other videos in a folder may be ground truth or previews."""
    if not entry.is_dir():
        return [entry]
    inside = children(entry)
    for key in ("video", _key(sample.mode, sample.id)):
        videos = [path for path in inside if path.suffix.lower() in VIDEO_SUFFIXES]
        if named := [path for path in videos if _key(sample.mode, path.stem) == key]:
            return [path for path in named if path.suffix.lower() != ".gif"] or named
    folders = [path for name in FRAME_FOLDERS for path in inside if path.name.lower() == name]
    return [folder for folder in (*folders, entry) if _has_frames(folder)][:1]


def _has_frames(folder: Path) -> bool:
    """One image is a still, such as the input of an unfinished run."""
    images = [path for path in children(folder) if path.suffix.lower() in IMAGE_SUFFIXES]
    return sum(path.name.lower() != INPUT_IMAGE for path in images) > 1
