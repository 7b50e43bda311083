"""The project that `memtax rank` writes: a config, and a list of the videos' names."""

from __future__ import annotations

import hashlib
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memtax.config import CONFIG_NAME, parse_config
from memtax.config.scaffold import init
from memtax.core.errors import ConfigError, InputError, MissingInput, some
from memtax.core.files import write_text
from memtax.core.protocol import CHUNK, MOST_FRAMES
from memtax.core.revisits import comes_back
from memtax.core.text import check_name, read_text
from memtax.core.views import Views
from memtax.datasets.disk import children
from memtax.datasets.imported import videos_in
from memtax.datasets.pose_files import PoseOptions, read_path
from memtax.datasets.poses import checked_angle
from memtax.downloads.plan import quoted
from memtax.metrics.memory.plan import ASSUMED_LENS

SUITE = "rollouts"
_LIST = f"{SUITE}.jsonl"
_HEADER = "# `memtax rank` wrote this file and {list}. It replaces them only while they are unedited ({digest}).\n"
_POSE_SUFFIXES = (".npy", ".npz", ".txt", ".csv", ".json")


@dataclass(frozen=True)
class RankProject:
    methods: list[str]
    cases: int
    notes: list[str]
    """What was left out."""


def write_project(
    project: Path, folders: Sequence[Path], truth: Path | None, poses: Path | None, hfov: float | None
) -> RankProject:
    """All paths are absolute. Nothing is written unless all of them can be used."""
    if hfov is not None:
        try:
            checked_angle(hfov)
        except ValueError as error:
            raise ConfigError(f"--hfov: {error}.") from None
    methods = _method_names(folders)
    videos = {method: _videos_of(folder) for method, folder in methods.items()}
    truths = None if truth is None else _videos_of(truth)
    names, notes = _shared_names(videos, truths)
    lines, pose_counts = [], []
    for name, video in names.items():
        line: dict[str, Any] = {"id": check_name(name, video)}
        if truths:
            line["video"] = str(truths[name.casefold()][1])
        if poses:
            pose_file, count = _poses_of(name, poses)
            line["poses"] = str(pose_file)
            pose_counts.append(count)
        if hfov:
            line["hfov"] = hfov
        lines.append(line)

    settings = ['metrics = ["psnr", "ssim"]  # "lpips" is slow on a CPU, and downloads its weights']
    if not truths:
        settings.append('closure_reference = "frame0"')
    settings += ["", f"[datasets.{SUITE}]", f'clips = "{_LIST}"', "returns = true"]
    if poses:
        settings.append(f"frames = {min(max(*pose_counts, 3 * CHUNK), MOST_FRAMES)}")
    for method, folder in methods.items():
        settings += ["", f"[methods.{quoted(method)}]", f"videos = {quoted(folder)}"]
    _write(project, "\n".join(settings) + "\n", "".join(f"{json.dumps(line)}\n" for line in lines))
    return RankProject(list(methods), len(methods) * len(lines), notes)


def _method_names(folders: Sequence[Path]) -> dict[str, Path]:
    """A folder's name. Where those are alike, as in `a/videos` and `b/videos`, the first name above that is not."""
    if twice := [folder for folder, count in Counter(folder.resolve() for folder in folders).items() if count > 1]:
        raise ConfigError(f"{twice[0]} is given twice. Give each model's folder once.")
    parts = [folder.parts[1:] for folder in folders]
    while len(parts) > 1 and len({own[-1:] for own in parts}) == 1:
        parts = [own[:-1] for own in parts]
    for depth in range(1, max(map(len, parts)) + 1):
        names = [re.sub(r"[^\w.+-]+|^\W", "_", "-".join(own[-depth:]))[:80] for own in parts]
        if all(names) and len({name.casefold() for name in names}) == len(names):
            return dict(zip(names, folders, strict=True))
    raise ConfigError(f"{some(folders)}: the models take their folders' names, and these are too alike. Rename one.")


def _videos_of(folder: Path) -> dict[str, tuple[str, Path]]:
    """Each video's name and path, by its name in lower case."""
    if folder.is_file():
        raise InputError(f"{folder}: a file. Give a folder of videos for each model, or try `memtax score --closure`.")
    if not folder.is_dir():
        raise MissingInput(f"{folder}: no such folder. Check the path.")
    if not (videos := videos_in(folder)):
        holds = some(path.name for path in children(folder)) or "nothing"
        raise MissingInput(
            f"{folder}: has no video or folder of frames. It holds {holds}. Name the videos' own folder."
        )
    return {name.casefold(): (name, path) for name, path in videos.items()}


def _shared_names(
    videos: Mapping[str, Mapping[str, tuple[str, Path]]], truths: Mapping[str, object] | None
) -> tuple[dict[str, Path], list[str]]:
    """The names that are ranked, each with one of its videos, and notes on the rest.

    They are the truth's, or else those that half of the folders have. So a model cannot take a hard video from its
    rival by lacking it, and a stray file among many folders unranks nobody.
    """
    holders = Counter(key for own in videos.values() for key in own)
    shared: dict[str, tuple[str, Path]] = {}
    notes = []
    for method, own in videos.items():
        if truths is None:
            others = [key for key in own if 2 * holders[key] < len(videos)]
            why = "Most of the folders have no video of that name."
        else:
            others = [key for key in own if key not in truths]
            why = "--truth has no video of that name."
        if others:
            notes.append(f"Left out of {method}: {some(own[key][0] for key in others)}. {why}")
        shared = {key: video for key, video in own.items() if key not in others} | shared
    if not shared:
        raise InputError("\n".join(["No video can be ranked. Give the same sample one name in every folder.", *notes]))
    return dict(sorted(shared.values())), notes


def _poses_of(name: str, poses: Path) -> tuple[Path, int]:
    """The video's pose file, and how many poses it has.

    `poses` is one path for all videos, or a folder with a file or a COLMAP model for each.
    """
    if poses.is_dir():
        usable = [path for path in children(poses) if path.is_dir() or path.suffix.lower() in _POSE_SUFFIXES]
        own = [path for path in usable if (path.name if path.is_dir() else path.stem).casefold() == name.casefold()]
        if len(own) > 1:
            raise InputError(f"{some(own)} could each be the poses of {name}. Keep one.")
        if own:
            poses = own[0]
    try:
        path = read_path(poses).poses(PoseOptions(f"datasets.{SUITE}"))
    except MissingInput:
        if poses.is_dir():
            raise MissingInput(
                f"{poses}: has no poses for {name}. Add a file such as {name}.npy or {name}.txt."
            ) from None
        raise
    if not comes_back(Views(path, ASSUMED_LENS), 0, len(path) - 1):
        raise InputError(f"{poses}: the path does not end where it began. Give the whole path, with its way back.")
    return poses, len(path)


def _write(project: Path, settings: str, clips: str) -> None:
    config, clip_list = project / CONFIG_NAME, project / _LIST
    parse_config(settings, config)
    if config.exists() or clip_list.exists():
        old_config, old_clips = (read_text(path) if path.exists() else "" for path in (config, clip_list))
        if old_config != _with_header(old_config.partition("\n")[2], old_clips):
            raise ConfigError(
                f"{project} has a {CONFIG_NAME} or {_LIST} that `memtax rank` did not write, or that was edited since. "
                "Run `pytest benchmarks` there to use it, or name another folder with --out."
            )
    init(project)
    write_text(clip_list, clips)
    write_text(config, _with_header(settings, clips))


def _with_header(settings: str, clips: str) -> str:
    digest = hashlib.sha256((settings + clips).encode()).hexdigest()[:8]
    return _HEADER.format(list=_LIST, digest=digest) + settings
