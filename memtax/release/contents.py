"""What a release holds, and what is at hand to hold its videos against."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from memtax.config import CONFIG_NAME, read_config
from memtax.config.schema import Data
from memtax.config.values import locate
from memtax.core.errors import ConfigError, InputError, MissingInput, quantity, some, suggest
from memtax.core.files import PathLike
from memtax.core.protocol import TASKS, Task, modes_of
from memtax.datasets.casm.recover import matching_image
from memtax.datasets.casm.samplelist import Entry, read_sample_list
from memtax.datasets.casm.subset import open_domain
from memtax.datasets.casm.suite import listing_of
from memtax.datasets.memobench import list_memobench
from memtax.datasets.memobench.ids import clip_key
from memtax.datasets.sample import Sample
from memtax.downloads.plan import DATASET_FOLDERS
from memtax.media.read import Source
from memtax.metrics.scores import METRICS
from memtax.store.layout import method_folders, released_folders
from memtax.store.released.folder import ReleasedFolder, ReleasedSample, read_folder, suite_and_method
from memtax.store.released.keys import rounding

CLOSURE, REPLAY, MEMOBENCH = SCOPES = ("A and OV", "D", "MemoBench")
"""The groups of tasks that a release may have scored with different settings. The cheapest to score is first."""
TOLERANCE = {"psnr": 1e-3, "ssim": 1e-4, "lpips": 1e-4}
"""How far two implementations of one definition may differ."""


@dataclass(frozen=True)
class Truths:
    """Where ground truth and input images may be had."""

    casm: Path | None
    memobench: Path | None
    listed: list[Entry]
    """The user's own sample list."""
    images: list[Entry]
    """OV images, to be matched by name."""

    @classmethod
    def find(
        cls, project: Path, config: Path | None, casm: PathLike | None, memobench: PathLike | None, ov: PathLike | None
    ) -> Truths:
        """What is named goes before the config's, and that before a download's default folder."""
        if not config and (project / CONFIG_NAME).exists():
            config = project / CONFIG_NAME
        data = read_config(config).data if config else Data()
        casm_root = _dataset_root("casm", casm, data.casm or project / DATASET_FOLDERS["casm"])
        memobench_root = _dataset_root("memobench", memobench, data.memobench or project / DATASET_FOLDERS["memobench"])
        listed = read_sample_list(data.casm_samples) if data.casm_samples and data.casm_samples.exists() else []
        return cls(casm_root, memobench_root, listed, open_domain(absolute(ov), None) if ov else [])


def _dataset_root(name: str, given: PathLike | None, default: Path) -> Path | None:
    """A folder that the user gives must exist. The default one counts only if it holds something."""
    if not given:
        return default if default.is_dir() and any(default.iterdir()) else None
    root = absolute(given)
    if not root.is_dir():
        raise MissingInput(f"{root}: no such folder. Check --{name}.")
    return root


@dataclass(frozen=True, eq=False)
class Video:
    """A released video that has scores, and that can be scored again."""

    method: str
    sample: str
    task: Task
    path: Path
    truth: Source | None
    """For closure, the input image, which may not be at hand."""
    scores: dict[str, float]
    rounding: dict[str, float]

    @property
    def name(self) -> str:
        return f"{self.task.suite}/{self.method}/{self.sample}"

    @property
    def scope(self) -> str:
        if self.task.closure:
            return CLOSURE
        return REPLAY if self.task.suite == "casm" else MEMOBENCH

    @property
    def expected_frames(self) -> int | None:
        return None if self.task.any_length else self.task.frames

    def excess(self, metric: str, measured: float) -> float:
        """How far a score is from the released one, beyond its rounding, in tolerances. Up to 1 agrees."""
        return max(abs(measured - self.scores[metric]) - self.rounding[metric], 0) / TOLERANCE[metric]


@dataclass
class Unchecked:
    """The videos that could not be checked, by the reason."""

    names: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def add(self, reason: str, name: str) -> None:
        self.names[reason].append(name)

    def sentences(self) -> list[str]:
        return [
            f"{quantity(len(names), 'sample')} ({some(names, 2)}): {reason}" for reason, names in self.names.items()
        ]


def absolute(path: PathLike) -> Path:
    return locate(os.fspath(path), Path.cwd())


def read_release(path: Path, methods: Sequence[str] = ()) -> list[ReleasedFolder]:
    if not path.is_dir():
        raise MissingInput(f"{path}: no such folder. `memtax download paper` fetches the release.")
    if not (folders := released_folders(path)):
        with suppress(InputError):
            method_folders(path)
            raise ConfigError(f"{path}: memtax wrote these results, and `pytest benchmarks` checks them.")
        raise InputError(
            f"{path}: has no res_casm_test_* or res_memobench_* folder with scores. "
            "Name the folder that holds them, and unpack any archives there."
        )
    known = dict.fromkeys(suite_and_method(folder)[1] for folder in folders)
    for name in methods:
        if name.casefold() not in known:
            raise ConfigError(f"{path} has no method '{name}'. {suggest(name, known)}")
    wanted = [name.casefold() for name in methods] or known
    return [read_folder(folder) for folder in folders if suite_and_method(folder)[1] in wanted]


def casm_entries(folders: Sequence[ReleasedFolder], truths: Truths) -> list[Entry]:
    """Every method's CASM samples, with what any of them says of each. A line of the user's own list stands."""
    copies = defaultdict[str, list[ReleasedSample]](list)
    for folder in folders:
        for sample in folder.samples:
            if sample.mode in modes_of("casm"):
                copies[sample.id.casefold()].append(sample)
    usable = [entry for entry in truths.listed if entry.placed or (entry.image and not entry.stand_in)]
    listed = {entry.id.casefold(): entry for entry in usable}
    entries = [listed.get(key) or _entry(copies[key], truths.images) for key in copies]
    return sorted(entries, key=lambda entry: (modes_of("casm").index(entry.mode), entry.id))


def _entry(copies: Sequence[ReleasedSample], images: list[Entry]) -> Entry:
    best = max(copies, key=lambda copy: (copy.scene is not None) + (copy.start_frame is not None))
    prompt = next((copy.prompt for copy in copies if copy.prompt), None)
    image = next((copy.input_image for copy in copies if copy.input_image), None)
    if best.mode == "OV" and (match := matching_image(images, best.id.removeprefix("OV_"), best.facts)):
        image, prompt = image or match.image, prompt or match.prompt
    entry = Entry(best.id, best.mode, best.scene, best.start_frame, prompt=prompt)
    return entry if entry.placed else replace(entry, image=image)


def videos_of(folders: Sequence[ReleasedFolder], truths: Truths, unchecked: Unchecked) -> list[Video]:
    """The videos that can be checked. The others are added to `unchecked`."""
    at_hand = _samples(folders, truths)
    slack = {suite: _rounding(folders, suite) for suite in {folder.suite for folder in folders}}
    readable = [(folder, sample) for folder in folders for sample in folder.samples if not sample.fault]
    videos = []
    for folder, sample in readable:
        truth = sample.input_image or _truth(at_hand.get(_key(sample.mode, sample.id)))
        name = f"{folder.suite}/{folder.method}/{sample.id}"
        if sample.mode not in TASKS:
            unchecked.add("their names are not those of a task's samples.", name)
        elif not sample.scores.keys() & {"psnr", "ssim"}:
            unchecked.add("the release gives no PSNR or SSIM for them.", name)
        elif not sample.video:
            unchecked.add("their videos are not in this folder. `memtax download paper` fetches them.", name)
        elif not truth and not sample.closure:
            fix = f"Run `memtax download {folder.suite}`, or give --{folder.suite}."
            unchecked.add(f"their ground truth is not at hand. {fix}", name)
        else:
            task, scores = TASKS[sample.mode], {metric: figure.value for metric, figure in sample.scores.items()}
            videos.append(Video(folder.method, sample.id, task, sample.video, truth, scores, slack[folder.suite]))
    return videos


def _samples(folders: Sequence[ReleasedFolder], truths: Truths) -> dict[str, Sample]:
    suites, samples = {folder.suite for folder in folders}, []
    if "casm" in suites:
        samples += listing_of(truths.casm, casm_entries(folders, truths), folders[0].path).samples
    if "memobench" in suites and truths.memobench:
        samples += list_memobench(truths.memobench).samples
    return {_key(sample.mode, sample.id): sample for sample in samples}


def _truth(sample: Sample | None) -> Source | None:
    with suppress(MissingInput):
        if sample:
            return sample.first_frame() if sample.task.closure else sample.ground_truth()
    return None


def _key(mode: str, name: str) -> str:
    return f"{mode}/{clip_key(mode, name) if mode in modes_of('memobench') else name.casefold()}"


def _rounding(folders: Sequence[ReleasedFolder], suite: str) -> dict[str, float]:
    samples = [sample for folder in folders if folder.suite == suite for sample in folder.samples]
    slack = {}
    for metric in METRICS:
        if values := [sample.scores[metric].value for sample in samples if metric in sample.scores]:
            slack[metric] = rounding(metric, values)
    return slack
