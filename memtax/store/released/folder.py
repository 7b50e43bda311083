"""One method's folder in a release: its samples, their scores and videos, and the means that it states."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from memtax.core.errors import InputError
from memtax.core.protocol import SUITES, TASKS, modes_of, result_prefix
from memtax.core.text import MAX_TEXT_BYTES, read_bytes, read_json
from memtax.datasets.casm.recover import facts_of, place_of, prompt_of, text_of
from memtax.datasets.casm.samplelist import frame_number
from memtax.datasets.disk import children
from memtax.datasets.imported import ImportedVideos
from memtax.datasets.memobench.ids import clip_id, clip_key
from memtax.datasets.sample import AbsentSample
from memtax.media.folders import VIDEO_SUFFIXES
from memtax.store.released.keys import Figure, agreed, cells_of, scores_in
from memtax.store.released.tables import Line, counts_in, is_aggregate, means_in, read_lines

OTHER_MODE = "other"
"""The task of a sample whose name tells none."""

_FOLDER = re.compile(f"({'|'.join(map(result_prefix, SUITES))})(.+)", re.IGNORECASE)
_TABLES = ("per_sample.csv", "summary.csv")
_ID_KEYS = ("sample", "sampleid", "samplename", "clipid", "clip", "id", "name", "videoid", "videoname", "folder", "")
"""As `facts_of` spells them, best first."""
_MODE_KEYS = ("mode", "task", "split", "data_type")


@dataclass
class ReleasedSample:
    id: str
    mode: str
    folder: Path | None = None
    video: Path | None = None
    input_image: Path | None = None
    scene: str | None = None
    start_frame: int | None = None
    prompt: str | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    """What its metrics.json and its row say, as `facts_of` gives it."""
    scores: dict[str, Figure] = field(default_factory=dict)
    fault: str | None = None
    """Why its scores cannot be used."""

    @property
    def closure(self) -> bool | None:
        return TASKS[self.mode].closure if self.mode in TASKS else None


@dataclass(frozen=True)
class ReleasedFolder:
    path: Path
    suite: str
    method: str
    samples: list[ReleasedSample]
    means: dict[str, dict[str, float]]
    """For `all` and each task, the means that the folder itself states."""
    faults: list[str]
    """Why a table could not be read."""
    counts: dict[str, int]
    """How many samples each of those means is over, where the folder says."""


def is_released(folder: Path) -> bool:
    """Whether it is a method's folder with scores, none of which memtax wrote."""
    if not _FOLDER.fullmatch(folder.name) or _is_ours(folder / "manifest.json"):
        return False
    files = [path for name in _TABLES if (path := _file(folder, name))]
    for entry in _entries(folder):
        if metrics := _file(entry, "metrics.json"):
            files.append(metrics)
            break
    return bool(files) and not any(map(_is_ours, files))


def _is_ours(path: Path) -> bool:
    with suppress(InputError):
        content = read_bytes(path, MAX_TEXT_BYTES)
        return b'"settings_key"' in content or content.startswith(b"group,scored,expected,")
    return False


def suite_and_method(folder: Path) -> tuple[str, str]:
    """A method's name is in lower case, as `memtax download paper` gives it."""
    named = _FOLDER.fullmatch(folder.name.casefold())
    assert named
    return next(suite for suite in SUITES if result_prefix(suite) == named[1]), named[2]


def read_folder(folder: Path) -> ReleasedFolder:
    suite, method = suite_and_method(folder)
    samples = _Samples(folder, suite)
    for entry in _entries(folder):
        samples.add_entry(entry)
    means, counts, faults = dict[str, dict[str, float]](), dict[str, int](), []
    for path in filter(None, (_file(folder, name) for name in _TABLES)):
        try:
            per_sample = path.name.lower() == _TABLES[0]
            others = [line for line in read_lines(path) if not samples.add_line(line, path, surely=per_sample)]
            for group, scores in means_in(others, suite, path).items():
                means[group] = means.get(group, {}) | {metric: figure.value for metric, figure in scores.items()}
            counts |= counts_in(others, suite)
        except InputError as error:
            faults.append(str(error))
    found = samples.finished(ImportedVideos(folder, method))
    return ReleasedFolder(folder, suite, method, found, means, faults, counts)


class _Samples:
    """A folder's samples, as their folders and their rows come in."""

    def __init__(self, folder: Path, suite: str) -> None:
        self._folder, self._suite = folder, suite
        self._by_key: dict[str, ReleasedSample] = {}
        self._figures = defaultdict[str, dict[str, list[Figure]]](lambda: defaultdict(list))

    def add_entry(self, entry: Path) -> None:
        name, path = entry.name if entry.is_dir() else entry.stem, _file(entry, "metrics.json")
        try:
            content, fault = read_json(path) if path else {}, None
        except InputError as error:
            content, fault = {}, str(error)
        facts = facts_of(content)
        if named := _named(self._suite, name) or (path and self._renamed(name, facts)):
            sample = self._sample(*named)
            sample.fault = fault or sample.fault
            if entry.is_dir():
                sample.folder = entry
            if path:
                self._add(sample, content, path)

    def add_line(self, line: Line, path: Path, *, surely: bool) -> bool:
        """Whether the row is a sample's. Unless that is `surely` so, its name must look like a sample's."""
        facts = facts_of(line)
        name = text_of(facts, _ID_KEYS) or ""
        if surely and not name and not facts.keys() & set(_ID_KEYS):
            raise InputError(f"{path}: no column is named like sample or clip_id, so its scores are not used.")
        if is_aggregate(name) or name.casefold() == suite_and_method(self._folder)[1]:
            return False
        named = _named(self._suite, name) or self._renamed(name, facts)
        if not surely and named[1] == OTHER_MODE:
            return False
        self._add(self._sample(*named), line, path)
        return True

    def finished(self, videos: ImportedVideos) -> list[ReleasedSample]:
        for sample in self._by_key.values():
            try:
                self._place(sample)
                figures = self._figures[sample.id].items()
                sample.scores = {
                    metric: _combined(metric, found, self._folder / sample.id) for metric, found in figures
                }
            except InputError as error:
                sample.fault = sample.fault or str(error)
            if sample.mode in TASKS:
                with suppress(InputError):
                    named = AbsentSample(sample.id, TASKS[sample.mode], sample.scene, sample.start_frame)
                    if videos.has_video(named):
                        sample.video = videos.find(named)
                        sample.input_image = videos.input_image(named) if sample.closure else None
        order = [*modes_of(self._suite), OTHER_MODE]
        return sorted(self._by_key.values(), key=lambda sample: (order.index(sample.mode), sample.id))

    def _sample(self, name: str, mode: str) -> ReleasedSample:
        return self._by_key.setdefault(_key(name, mode), ReleasedSample(name, mode))

    def _renamed(self, name: str, facts: dict[str, Any]) -> tuple[str, str]:
        """The id and task of a sample whose name lacks its task, and perhaps its start frame."""
        mode = (text_of(facts, _MODE_KEYS) or "").upper()
        if mode not in modes_of(self._suite):
            return name, OTHER_MODE
        plain, start = f"{mode}_{name}", frame_number(facts.get("startframe"))
        whole = plain if start is None or re.search(r"_start_?[0-9]+$", name) else f"{plain}_start{start}"
        there = (sample_id for sample_id in (plain, whole) if _key(sample_id, mode) in self._by_key)
        return next(there, whole if mode == "D" else plain), mode

    def _add(self, sample: ReleasedSample, content: object, path: Path) -> None:
        sample.facts = facts_of(content) | sample.facts
        try:
            for metric, figure in scores_in(cells_of(content), path, closure=sample.closure).items():
                key = f"'{figure.key}' in {path.name}"
                self._figures[sample.id][metric].append(Figure(figure.value, key, figure.curve, figure.unusual))
        except InputError as error:
            sample.fault = sample.fault or str(error)

    def _place(self, sample: ReleasedSample) -> None:
        sample.prompt = prompt_of(sample.facts)
        if self._suite == "memobench":
            sample.scene = sample.id.rpartition("_")[0] if sample.mode == "synthetic" else None
            sample.start_frame = frame_number(sample.facts.get("startframe"))
        elif sample.mode in ("A", "D"):
            sample.scene, sample.start_frame = place_of(self._folder / sample.id, sample.facts, [])


def _combined(metric: str, figures: list[Figure], where: Path) -> Figure:
    best = agreed(metric, figures, where)
    return Figure(best.value, best.key, figures[0].curve, all(figure.unusual for figure in figures))


def _named(suite: str, name: str) -> tuple[str, str] | None:
    """The id and task that a folder's or a row's name stands for."""
    if suite == "memobench":
        return next(((clip, mode) for mode in ("real", "synthetic") if (clip := clip_id(mode, name))), None)
    mode, _, rest = name.partition("_")
    return (f"{mode.upper()}_{rest}", mode.upper()) if rest and mode.upper() in modes_of(suite) else None


def _key(name: str, mode: str) -> str:
    return (clip_key(mode, name) if mode in modes_of("memobench") else None) or name.casefold()


def _entries(folder: Path, depth: int = 3) -> Iterator[Path]:
    """The folders and videos that may be samples. They may lie in a folder for their task, and one for their scene."""
    for path in children(folder):
        if not path.is_dir():
            if path.suffix.lower() in VIDEO_SUFFIXES:
                yield path
        elif _file(path, "metrics.json") or any(_named(suite, path.name) for suite in SUITES):
            yield path
        elif depth > 1:
            yield from _entries(path, depth - 1)


def _file(folder: Path, name: str) -> Path | None:
    return next((path for path in children(folder) if path.name.lower() == name), None)
