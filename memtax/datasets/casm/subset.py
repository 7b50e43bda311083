"""Writing a CASM sample list: drawn from the dataset, or recovered from a folder of results."""

from __future__ import annotations

import random
import re
import shlex
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TypeVar

from memtax.core.camera import Lens
from memtax.core.errors import ConfigError, InputError, MissingInput, some
from memtax.core.files import PathLike, user_path
from memtax.core.protocol import CASM_HFOV, TASKS, modes_of
from memtax.core.revisits import find_revisits, returns
from memtax.core.text import check_name
from memtax.core.views import Views
from memtax.datasets.casm.files import (
    SCENE_FRAMES,
    SCENE_INDEX,
    SCENES,
    dataset_root,
    frame_path,
    read_poses,
    read_scene_index,
    scene_names,
)
from memtax.datasets.casm.recover import recover_entries
from memtax.datasets.casm.samplelist import Entry, dataset_entry, write_sample_list
from memtax.datasets.casm.suite import FRAME_SIZE
from memtax.datasets.disk import file_names
from memtax.datasets.photos import SHARED_PROMPT, photos_in

DEFAULT_COUNTS = {"A": 8, "D": 6}

T = TypeVar("T")


@dataclass(frozen=True)
class Subset:
    """A sample list as it was written."""

    path: Path
    counts: dict[str, int]
    """How many samples each task has."""
    notes: list[str]
    """What was drawn from, left out or could not be recovered."""


def subset(
    out: PathLike = "casm_test.jsonl",
    *,
    casm: PathLike | None = None,
    a: int | None = None,
    d: int | None = None,
    seed: int = 42,
    ov: PathLike | None = None,
    ov_prompt: str | None = None,
    from_results: PathLike | None = None,
    force: bool = False,
    revisits: bool = False,
) -> Subset:
    """Write a CASM sample list to `out`, which is replaced only with `force`.

    From the dataset at `casm`, `a` samples of A (8 by default) and `d` of D (6) are drawn across environments and
    scenes. The same seed and download give the same list, and a higher count only adds samples. A folder
    that `memtax download casm` wrote stands for the whole dataset, whatever frames it holds.
    With `revisits`, D samples that have a revisit gain come first, by the poses of the scenes that have them on disk.
    Each image in the folder `ov` is an OV sample. Its prompt is the .txt file of its name, else `ov_prompt`, else
    the folder's prompt.txt. `from_results` names a res_casm_test_* folder, whose samples are listed in place of a
    draw; `ov` then supplies the images that it lacks.
    """
    path = user_path(out)
    counts = {mode: count for mode, count in (("A", a), ("D", d)) if count is not None}
    if not (casm or ov or from_results):
        raise ConfigError("Nothing to list. Give the dataset (--casm), OV images (--ov) or results (--from-results).")
    if from_results and (casm or counts):
        raise ConfigError("--from-results lists the samples that it finds. Leave out --casm, --a and --d.")
    if min(counts.values(), default=0) < 0:
        raise ConfigError("--a and --d are counts. Give 0 or more.")
    if any(counts.values()) and not casm:
        raise ConfigError("--a and --d draw from the dataset. Name it with --casm.")
    if revisits and (not casm or d == 0):
        raise ConfigError("--revisits chooses among D samples. Give --casm, and a --d above 0.")
    if ov_prompt and not (ov or from_results):
        raise ConfigError("--ov-prompt is for OV images. Name their folder with --ov.")
    if path.is_dir():
        raise ConfigError(f"{path}: is a folder. Name the list itself, such as {path / 'casm_test.jsonl'}.")
    if path.exists() and not force:
        raise ConfigError(f"{path}: exists, and results may depend on it. Choose another --out, or add --force.")

    images = open_domain(user_path(ov), ov_prompt) if ov else []
    if from_results:
        entries, notes = recover_entries(user_path(from_results), images, ov_prompt)
    else:
        if bare := [entry.image.name for entry in images if entry.image and not entry.prompt]:
            raise MissingInput(
                f"{ov}: no prompt for {some(bare)}. Put a .txt file of the same name beside each image, "
                f"or one {SHARED_PROMPT} for all, or give --ov-prompt."
            )
        entries = list(images)
        notes = [] if ov else ["There are no OV samples. To add some, give --ov with a folder of images."]
        if casm:
            scenes = _Scenes(dataset_root(user_path(casm)))
            for mode, count in (DEFAULT_COUNTS | counts).items():
                if revisits and mode == "D":
                    drawn, revisit_notes = _draw_revisits(scenes, count, seed)
                    entries += drawn
                    notes += revisit_notes
                else:
                    entries += _draw(scenes, mode, count, seed)
            notes += scenes.notes(path)
    _check_ids(entries, path)
    write_sample_list(path, sorted(entries, key=lambda entry: modes_of("casm").index(entry.mode)))
    return Subset(path, {mode: sum(entry.mode == mode for entry in entries) for mode in modes_of("casm")}, notes)


def _check_ids(entries: list[Entry], path: Path) -> None:
    if not entries:
        raise ConfigError(f"{path}: would list no samples. Raise --a or --d, or give --ov.")
    uses = Counter(check_name(entry.id, entry.image or path).casefold() for entry in entries)
    if clashes := [entry.image or entry.id for entry in entries if uses[entry.id.casefold()] > 1]:
        raise InputError(f"{some(clashes)} would share a results folder (letter case does not count). Rename one.")


def open_domain(folder: Path, prompt: str | None) -> list[Entry]:
    photos = photos_in(folder, "--ov", prompt)
    return [Entry(f"OV_{image.stem}", "OV", image=image, prompt=own) for image, own in photos.items()]


class _Scenes:
    """What a draw chooses from: the scene index where there is one, and otherwise the frames on disk."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.indexed = (root / SCENE_INDEX).exists()
        self.source = root / (SCENE_INDEX if self.indexed else "frames")
        self._frames = read_scene_index(root) if self.indexed else {}
        self.names = list(self._frames) if self.indexed else scene_names(root)

    def frames(self, scene: str) -> list[int]:
        """A scene's folder is read when it is first asked for."""
        if scene not in self._frames:
            names = file_names(self.root / "frames" / scene)
            numbers = {int(name[:-4]) for name in names if re.fullmatch(r"[0-9]+\.png", name)}
            self._frames[scene] = sorted(n for n in numbers if frame_path(self.root, scene, n).name in names)
        return self._frames[scene]

    def notes(self, sample_list: Path) -> list[str]:
        command = ["memtax", "download", "casm", "--to", str(self.root)]
        if self.indexed:
            fetch = shlex.join([*command, "--samples", str(sample_list)])
            return [f"The draw is from the whole dataset, as {self.source} lists it. To fetch its frames: {fetch}"]
        if len(self.names) < SCENES or any(len(frames) < SCENE_FRAMES for frames in self._frames.values()):
            return [
                f"{self.source} holds only part of CASM, so this is not the list that a full download gives. "
                f"For that one, first run: {shlex.join([*command, '--scenes'])}"
            ]
        return []


def _draw(scenes: _Scenes, mode: str, count: int, seed: int) -> list[Entry]:
    entries = list(islice(_spread(scenes, mode, seed, lambda scene: _starts_in(scenes, scene, mode, seed)), count))
    if len(entries) < count:
        more = "" if scenes.indexed else ", unpack more scenes, or run `memtax download casm --scenes`"
        raise MissingInput(
            f"{scenes.source}: has the frames for {len(entries)} samples of task {mode}, not {count}. "
            f"Lower --{mode.lower()}{more}."
        )
    return entries


def _draw_revisits(scenes: _Scenes, count: int, seed: int) -> tuple[list[Entry], list[str]]:
    """The plain draw makes up the count where too few windows have a revisit."""
    plain, folder = _draw(scenes, "D", count, seed), scenes.root / "jsons"
    posed = {scene for scene in scenes.names if (folder / f"{scene}.json").exists()}
    fetch = "Run `memtax download casm --scenes --poses`, or unpack the archive's whole jsons/ there."
    if not posed:
        raise MissingInput(f"{folder}: has no scene's poses, which --revisits searches. {fetch}")

    def starts(scene: str) -> Iterator[int]:
        if scene in posed:
            yield from _with_a_revisit(folder / f"{scene}.json", _starts_in(scenes, scene, "D", seed))

    revisiting = list(islice(_spread(scenes, "D", seed, starts), count))
    notes = [
        f"{len(revisiting)} of the {count} D samples leave a view and come back to it, and so have a revisit gain."
    ]
    if lacking := sorted(set(scenes.names) - posed):
        notes.append(f"{folder} lacks the poses of {some(lacking, 3)}, so those scenes were not searched. {fetch}")
    return list(dict.fromkeys(revisiting + plain))[:count], notes


def _with_a_revisit(track: Path, starts: Sequence[int]) -> Iterator[int]:
    """The starts whose D sample comes back to a view that it wholly left, and has no frame of one already given."""
    if not starts:
        return
    frames, offset = TASKS["D"].frames, min(starts)
    lens = Lens.square_pixels(CASM_HFOV, *FRAME_SIZE)
    poses = read_poses(track, offset, max(starts) + frames - offset)
    # One search of the whole track rules out nearly every window.
    possible = {
        offset + start
        for visit in returns(Views(poses, lens), within=frames)
        for start in range(visit.again - frames + 1, visit.first + 1)
    }
    given: list[int] = []
    for start in starts:
        fresh = start in possible and all(abs(start - earlier) >= frames for earlier in given)
        if fresh and find_revisits(Views(poses[start - offset :][:frames], lens)):
            given.append(start)
            yield start


def _spread(scenes: _Scenes, mode: str, seed: int, starts: Callable[[str], Iterable[int]]) -> Iterator[Entry]:
    """Environments take turns, and so do the scenes of each, so that a short list is as varied as it can be."""

    def entries_in(scene: str) -> Iterator[Entry]:
        for start in starts(scene):
            yield dataset_entry(mode, check_name(scene, scenes.source), start)

    environments = defaultdict(list)
    for scene in _shuffled(scenes.names, f"{seed}:{mode}"):
        environments[re.sub(r"_[0-9]+$", "", scene)].append(entries_in(scene))
    return _in_turn(_in_turn(environments.values()))


def _starts_in(scenes: _Scenes, scene: str, mode: str, seed: int) -> list[int]:
    """Every start that the scene's frames allow, in a seeded order."""
    frames = scenes.frames(scene)
    span = 0 if TASKS[mode].closure else TASKS[mode].frames - 1
    starts = [first for first, last in zip(frames, frames[span:], strict=False) if last - first == span]
    return _shuffled(starts, f"{seed}:{mode}:{scene}")


def _shuffled(items: list[T], seed: str) -> list[T]:
    # Python promises that random() repeats across versions, and does not promise it of shuffle().
    draws = random.Random(seed)
    return sorted(items, key=lambda _: draws.random())


def _in_turn(groups: Iterable[Iterable[T]]) -> Iterator[T]:
    """The first of each group, then the second of each, and so on. A group is advanced only when its turn comes."""
    waiting = deque(map(iter, groups))
    while waiting:
        group = waiting.popleft()
        for item in islice(group, 1):
            yield item
            waiting.append(group)
