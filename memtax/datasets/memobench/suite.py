"""The MemoBench suite's samples: the clips of both splits that a download holds."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from memtax.core.camera import Lens, Poses, relative_to
from memtax.core.errors import ConfigError, InputError, MissingInput, some
from memtax.core.protocol import CHUNK, TASKS, Task, modes_of
from memtax.core.text import check_name
from memtax.datasets.disk import children, has_children, subfolders
from memtax.datasets.memobench import sheets
from memtax.datasets.memobench.cameras import PoseSettings, read_lens, read_poses
from memtax.datasets.memobench.conventions import convention_faults
from memtax.datasets.memobench.ids import SPLIT_FOLDERS, clip_id, clip_key
from memtax.datasets.poses import check_steps, interpolate
from memtax.datasets.sample import Listing, Sample
from memtax.datasets.suite import Suite
from memtax.media.folders import VIDEO_SUFFIXES, frame_files, numbered_frames

PROMPT_FOLDER = "sam3_metadata"


@dataclass(frozen=True)
class MemoBenchSample(Sample):
    truths: tuple[Path, ...]
    """The ground truth in each folder that goes by this clip's id. More than one is a fault."""
    prompts: Path
    """Where the prompt file is, or should be."""
    sheet: Path | None
    settings: PoseSettings

    def prompt(self) -> str:
        if not self.prompts.exists():
            raise MissingInput(
                f"{self.prompts}: no such file. Generating needs the prompts: run `memtax download memobench`, "
                f"or copy data/{PROMPT_FOLDER}/ from MemoBench's git repository."
            )
        return sheets.clip_prompt(self.prompts, self.id, self._key)

    def first_frame(self) -> Path:
        truth = self.ground_truth()
        if self.mode == "synthetic":
            return frame_files(truth)[0]
        # By name, since in a partial download the first file of FRAMES may be a later frame.
        image = truth.parent / "FRAMES" / "frame_0001.jpg"
        return image if image.is_file() else truth

    def trajectory(self) -> Poses:
        path = self.camera_file("poses")
        poses = read_poses(path)
        fix = "These poses should be in metres: download the file again."
        if self.mode == "synthetic":
            poses = self.settings.apply(poses)
            if self.settings.units == "m":
                fix = 'If the positions are centimetres, set memobench_units = "cm" under [data].'
            else:
                fix = "That is with [data] memobench_units at its smallest, so download the file again."
        return check_steps(interpolate(relative_to(poses, poses[0]), self.task.frames), path, fix)

    def lens(self) -> Lens:
        return read_lens(self.camera_file("intrinsics"))

    def ground_truth(self) -> Path:
        truth = self._truth
        if self.mode == "synthetic":
            # Every frame's partner depends on the count, and a late start leaves no gap to notice.
            frames = numbered_frames(truth)
            first = truth / next(iter(frames.values()))
            if max(frames) - min(frames) >= len(frames):
                raise MissingInput(f"{truth}: has gaps in the frame numbers. Download the missing frames.")
            numbers = re.findall("[0-9]+", first.stem)
            if numbers and int(numbers[-1]) > 1:
                raise MissingInput(f"{truth}: the frames start at {first.name}. Download the ones before it.")
        return truth

    def phase_bounds(self) -> tuple[int, int] | None:
        return sheets.clip_bounds(self.sheet, self._key) if self.sheet else None

    def check(self) -> None:
        from memtax.media.read import count_frames

        bounds, poses = None, None
        with suppress(InputError):
            bounds = self.phase_bounds()
        with suppress(InputError):
            poses = read_poses(self.camera_file("poses"))
        if bounds is None and poses is None:
            return
        frames = count_frames(self.ground_truth())
        if bounds and bounds[1] >= frames:
            raise InputError(
                f"{self.sheet}: the subject re-enters at frame {bounds[1]}, but the clip's last is {frames - 1}. "
                "Download the whole clip, or mend its row."
            )
        # Scoring needs no poses, but their number is the only sign of ground truth that stops early.
        # MemoBench has also shipped poses that were resampled for 81-frame models.
        if poses is not None and abs(len(poses) - frames) > 1 and len(poses) != CHUNK:
            raise InputError(
                f"{self.camera_file('poses')}: has {len(poses)} poses for {frames} frames, so one of them was cut "
                "short. Download the clip again."
            )

    def checked_files(self) -> list[Path]:
        files = [self.sheet] if self.sheet else []
        with suppress(InputError):
            files.append(self.camera_file("poses"))
        return [*self.truths, *files] if files else []

    def camera_file(self, holding: str) -> Path:
        """The file that holds the clip's "poses" or its "intrinsics"."""
        folder = self._truth.parent
        if self.mode == "real":
            # thresholded/ holds another estimate under the same name.
            places = [folder / "raw" / f"{self.id}_mapanything.npz"]
        else:
            number = int(self.id.rpartition("_")[2])
            names = (f"{number}/{holding}.npy", f"{holding}.npy", f"camera_full{number}.csv")
            places = [folder / name for name in names]
        for place in places:
            if place.is_file():
                return place
        looked = " or ".join(str(place.relative_to(folder)) for place in places)
        raise MissingInput(f"{folder}: has no camera {holding}. Download its {looked}.")

    @property
    def _truth(self) -> Path:
        if len(self.truths) > 1:
            raise InputError(f"{some(self.truths)} are all clip {self.id}. Keep one.")
        return self.truths[0]

    @property
    def _key(self) -> str:
        return str(clip_key(self.mode, self.id))


@dataclass
class MemoBench(Suite):
    root: Path
    poses: PoseSettings
    clips: list[str] | None = None
    """Only these. The default is every clip on disk."""

    name = "memobench"
    tasks = tuple(TASKS[mode] for mode in modes_of("memobench"))

    def __post_init__(self) -> None:
        self.listed = self.clips is not None

    def listing(self) -> Listing:
        on_disk = list_memobench(self.root, self.poses)
        if self.clips is None:
            return on_disk
        wanted = {self._key(clip): clip for clip in self.clips}
        present = {self._key(sample.id): sample for sample in on_disk.samples}
        samples = [sample for key, sample in present.items() if key in wanted]
        absent = [str(clip_id(self.task_of(clip).mode, clip)) for key, clip in wanted.items() if key not in present]
        return Listing(samples, absent, on_disk.notes)

    def _key(self, clip: str) -> str:
        if not (key := clip_key(self.task_of(clip).mode, clip)):
            raise ConfigError(f'[data] memobench_clips holds {clip!r}. Name clips like "007" or "Barnyard_001".')
        return key

    def task_of(self, sample: str) -> Task:
        return TASKS["real" if clip_id("real", sample) else "synthetic"]

    def faults(self, samples: Sequence[Sample]) -> list[str]:
        paths = []
        for clip in samples:
            # A broken file has its own fault already.
            with suppress(InputError):
                if isinstance(clip, MemoBenchSample) and clip.mode == "synthetic":
                    paths.append(read_poses(clip.camera_file("poses")))
        return list(convention_faults(paths, self.poses)) if paths else []


def list_memobench(root: Path, poses: PoseSettings = PoseSettings()) -> Listing:  # noqa: B008
    """The synthetic clips and then the real ones, by id.

    A clip is present when its ground truth is. It is absent when only a prompt file, a phase sheet or an unfinished
    folder names it. `root` holds the splits' folders, itself or in `data/` or `MemoBench/`.
    """
    if not root.is_dir():
        raise MissingInput(f"{root}: no such folder. Set [data] memobench to the folder that holds Real/.")
    bases = [root, root / "data", root / "MemoBench", root / "MemoBench" / "data", root / root.name]
    listing = Listing([])
    splits = {mode: _named(bases, names) for mode, names in SPLIT_FOLDERS.items()}
    if not any(splits.values()):
        names = ", ".join(f"{name}/" for names in SPLIT_FOLDERS.values() for name in names)
        raise MissingInput(f"{root}: holds none of {names}. Set [data] memobench to the folder that does.")
    for mode, folders in splits.items():
        homes = [*folders, *bases]
        prompt_folders = [home / PROMPT_FOLDER for home in (*homes, root.parent)]
        sheet = _table(homes, f"{mode}_ExitReenter")
        prompts = _table(prompt_folders + homes, f"{mode}_metadata") or root / PROMPT_FOLDER / f"{mode}_metadata.csv"
        _add_split(listing, mode, folders, prompts, sheet, poses)
    if selection := _table(bases, "Real_Selected"):
        listing.notes.append(f"{selection} is not read: every real clip on disk is listed.")
    return listing


def _add_split(
    listing: Listing, mode: str, folders: list[Path], prompts: Path, sheet: Path | None, poses: PoseSettings
) -> None:
    ids, truths = _clips_on_disk(mode, folders, listing.notes)
    skipped = set[str]()
    for path, read in ((prompts, sheets.read_prompts), (sheet, sheets.read_sheet)):
        if path is None or not path.exists():
            continue
        try:
            table = read(path)
        except InputError as error:
            lost = "phase scores and skips" if path == sheet else "prompts"
            listing.notes.append(f"{error} Until then the {mode} clips have no {lost}.")
            continue
        ids = table.ids | ids
        listing.notes.extend(table.notes())
        if path == sheet:
            skipped = sheets.skipped(table)
            listing.notes.extend(sheets.sheet_notes(table, set(truths)))
    if mode == "synthetic" and truths and sheet and not prompts.exists() and _has_prompts(sheet):
        listing.notes.append(f"There is no {prompts.name}, so the prompts come from {sheet}.")
        prompts = sheet

    for key in sorted(set(ids) - skipped, key=ids.__getitem__):
        if key in truths:
            scene = ids[key].rpartition("_")[0] or None
            listing.samples.append(MemoBenchSample(ids[key], TASKS[mode], scene, 0, truths[key], prompts, sheet, poses))
        else:
            listing.absent.append(ids[key])


def _has_prompts(sheet: Path) -> bool:
    try:
        return bool(sheets.read_prompts(sheet))
    except InputError:
        return False


def _clips_on_disk(
    mode: str, splits: list[Path], notes: list[str]
) -> tuple[dict[str, str], dict[str, tuple[Path, ...]]]:
    """By clip key: the id of each clip folder, and the ground truth of those that have it."""
    ids, truths = dict[str, str](), dict[str, tuple[Path, ...]]()
    for split in splits:
        folders = subfolders(split)
        if mode == "synthetic":
            folders = [clip for top in folders for clip in _clips_of_scene(top) or [top]]
        split_truths = defaultdict(list)
        strays = [path.name for path in children(split) if path.suffix.lower() in VIDEO_SUFFIXES]
        for folder in folders:
            clip, key = clip_id(mode, folder.name), clip_key(mode, folder.name)
            if clip and key:
                ids.setdefault(key, check_name(clip, folder))
                if truth := _ground_truth(mode, folder, clip):
                    split_truths[key].append(truth)
            elif any(path.suffix.lower() in VIDEO_SUFFIXES or path.name.startswith("RGB") for path in children(folder)):
                strays.append(folder.name)
        if strays:
            notes.append(
                f"{split}: {some(strays)} cannot be MemoBench's, whose clips are named like 007 or Barnyard_001, and "
                "will not be scored. List your own clips under [datasets.NAME]."
            )
        if repeated := sorted(ids[key] for key in split_truths if key in truths):
            notes.append(f"{split} repeats {some(repeated)}. The copies in {splits[0]} are used.")
        truths = {key: tuple(paths) for key, paths in split_truths.items()} | truths
    return ids, truths


def _clips_of_scene(folder: Path) -> list[Path]:
    return [inner for inner in subfolders(folder) if clip_id("synthetic", inner.name)]


def _ground_truth(mode: str, folder: Path, clip: str) -> Path | None:
    if mode == "real":
        return next(filter(Path.exists, (folder / f"{clip}.mp4", folder / f"{folder.name}.mp4")), None)
    frames = folder / f"RGB{int(clip.rpartition('_')[2])}"
    return frames if has_children(frames) else None


def _named(folders: Iterable[Path], names: Iterable[str]) -> list[Path]:
    """The folders' entries that have one of the names, in any case. A link and its target count once."""
    order = [name.casefold() for name in names]
    found: dict[Path, Path] = {}
    for folder in folders:
        entries = [path for path in children(folder) if path.name.casefold() in order]
        for path in sorted(entries, key=lambda path: order.index(path.name.casefold())):
            found.setdefault(path.resolve(), path)
    return list(found.values())


def _table(folders: Iterable[Path], stem: str) -> Path | None:
    """MemoBench ships its prompts as CSV and its sheets as workbooks, so those come first."""
    suffixes = (".csv", *sheets.TABLE_SUFFIXES) if stem.endswith("metadata") else sheets.TABLE_SUFFIXES
    return next(iter(_named(folders, [stem + suffix for suffix in suffixes])), None)
