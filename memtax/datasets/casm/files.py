"""The files of the Context-as-Memory dataset: its folders, scene index, captions and Unreal Engine poses."""

from __future__ import annotations

import math
import os
import re
import reprlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memtax.core.camera import Poses, yaw_poses
from memtax.core.errors import InputError, MissingInput, some
from memtax.core.files import write_json
from memtax.core.text import read_json, read_text
from memtax.datasets.casm.samplelist import frame_number
from memtax.datasets.disk import cached, children, subfolders
from memtax.media.limits import MAX_FRAMES

ARCHIVE_NAME = "Context-as-Memory-Dataset"
SCENES, SCENE_FRAMES = 100, 7601
SCENE_INDEX = "memtax-scenes.json"
"""What `memtax download casm` found in the archive: for each scene, the first and last of each run of frames."""
MAX_TILT_DEG = 1e-3

_ACTOR = "CineCameraActor"
_CAPTION = re.compile(
    r'"?(?:[^/\\\t]*[/\\])*?([^/\\\t"]+)[/\\]([0-9]{1,9})_[0-9]+\.mp4"?(?:[\s,;]+(.*))?', re.IGNORECASE
)


def dataset_root(root: Path) -> Path:
    """The folder that holds `frames/`, or will once they are downloaded."""
    if not root.is_dir():
        raise MissingInput(f"{root}: no such folder. Name the folder that holds CASM's frames/ and jsons/.")
    level = unpacked_level(root)
    if not (level / "frames").is_dir() and not (level / SCENE_INDEX).exists():
        _refuse_packed(root)
    return level


def unpacked_level(root: Path) -> Path:
    """Unpacking the archive often leaves the dataset one level down."""
    marks = [level / name for name in ("frames", SCENE_INDEX) for level in _levels(root)]
    return next((mark.parent for mark in marks if os.path.exists(mark)), root)  # noqa: PTH110 (Path.exists may raise)


def is_part(name: str) -> bool:
    """Whether a file of this name is a slice of the dataset's zip file."""
    return name.startswith(f"{ARCHIVE_NAME}_") and "/" not in name


def _levels(root: Path) -> tuple[Path, ...]:
    return root, root / ARCHIVE_NAME, root / root.name


def _refuse_packed(root: Path) -> None:
    whole = f"{ARCHIVE_NAME}.zip"
    for level in _levels(root):
        if (level / whole).is_file():
            holds, fix = whole, f"Run `unzip {whole}` there"
        elif parts := [path.name for path in children(level) if is_part(path.name) and path.is_file()]:
            holds = f"parts of the archive ({some(parts, 2)})"
            fix = f"Join and unpack them there, with `cat {ARCHIVE_NAME}_* > {whole} && unzip {whole}`"
        else:
            continue
        raise MissingInput(
            f"{level}: has no frames/, only {holds}. {fix}, or fetch just what a sample list needs with "
            "`memtax download casm`."
        )


def write_scene_index(root: Path, scenes: Mapping[str, Iterable[int]]) -> None:
    index = {}
    for scene in sorted(scenes):
        frames = set(scenes[scene])
        firsts = sorted(frame for frame in frames if frame - 1 not in frames)
        lasts = sorted(frame for frame in frames if frame + 1 not in frames)
        index[scene] = list(zip(firsts, lasts, strict=True))
    write_json(root / SCENE_INDEX, index)


def read_scene_index(root: Path) -> dict[str, list[int]]:
    """The frames of each scene of the whole dataset, in the order of `scene_names`."""
    path = root / SCENE_INDEX
    index = read_json(path)
    try:
        if any(not 0 <= first <= last < MAX_FRAMES for runs in index.values() for first, last in runs):
            raise ValueError
        return {
            scene: sorted({frame for first, last in index[scene] for frame in range(first, last + 1)})
            for scene in sorted(index)
        }
    except (AttributeError, TypeError, ValueError):
        raise InputError(
            f"{path}: not an index of scenes. Write it again with `memtax download casm --scenes`."
        ) from None


def scene_names(root: Path) -> list[str]:
    return [folder.name for folder in subfolders(root / "frames")]


def frame_path(root: Path, scene: str, frame: int) -> Path:
    return root / "frames" / scene / f"{frame:04d}.png"


def scene_caption(root: Path, scene: str) -> str:
    """The scene's first caption in the file, whatever the start frame."""
    path = root / "captions.txt"
    if not path.exists():
        raise MissingInput(f'{path}: no such file. Download it, or give each sample a "prompt" in the sample list.')
    captions, strays = _read_captions(path)
    fix = 'Download the file again, or give the sample a "prompt" in the sample list.'
    form = "is not like 'Warehouse_0/0000_0076.mp4<tab>text'"
    if scene.casefold() not in captions:
        if strays:
            raise InputError(f"{path}: no caption for scene {scene}, and line {some(strays)} {form}. {fix}")
        raise MissingInput(f"{path}: no caption for scene {scene}. {fix}")
    line, start, caption = captions[scene.casefold()]
    if start and line - 1 in strays:
        raise InputError(f"{path}: line {line - 1} may be the first caption of scene {scene}, but {form}. {fix}")
    if not caption or "\t" in caption:
        raise InputError(f"{path}, line {line}: the caption of scene {scene} is empty or has a second tab. {fix}")
    return caption


@cached
def _read_captions(path: Path) -> tuple[dict[str, tuple[int, int, str]], list[int]]:
    """The line, start frame and text of each scene's first caption, and the lines that are not captions.

    A tab, spaces, a comma or a semicolon may follow the segment's name, and a spreadsheet's quotes are removed.
    """
    captions, strays = dict[str, tuple[int, int, str]](), []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip():
            continue
        match = _CAPTION.fullmatch(line.strip())
        if not match:
            strays.append(number)
        elif (scene := match[1].casefold()) not in captions:
            text = match[3] or ""
            if re.fullmatch(r'"[^"]*(?:""[^"]*)*"', text):
                text = text[1:-1].replace('""', '"').strip()
            captions[scene] = (number, int(match[2]), text)
    return captions, strays


def unreal_to_opencv(positions: NDArray[np.float64], yaws: NDArray[np.float64]) -> Poses:
    """Unreal's left-handed centimetres (X forward, Y right, Z up) and yaw in degrees, as OpenCV poses in metres.

    Both the world's and the camera's axes change. Changing only the camera's would mirror every pose.
    """
    poses = yaw_poses(yaws)
    poses[:, :3, 3] = positions[:, (1, 2, 0)] * (1, -1, 1) / 100
    return poses


def read_poses(path: Path, start: int, count: int) -> Poses:
    """The poses of `count` frames. A fault elsewhere in the track does not matter to them."""
    if not path.exists():
        raise MissingInput(f"{path}: no such file. Generating task D needs the scene's poses: download jsons/.")
    track, faults = _read_track(path)
    frames = range(start, start + count)
    if broken := [frame for frame in frames if frame in faults]:
        raise InputError(f"{path}: pose {broken[0]} {faults[broken[0]]}. Download the file again.")
    if missing := [frame for frame in frames if frame >= len(track) or np.isnan(track[frame, 0])]:
        raise InputError(
            f"{path}: no pose for frame {some(missing)}; the sample needs {start} to {frames[-1]}. "
            "Download the file again, or choose another start frame."
        )
    rows = track[start : start + count]
    return unreal_to_opencv(rows[:, :3], rows[:, 3])


@cached
def _read_track(path: Path) -> tuple[NDArray[np.float64], dict[int, str]]:
    """x, y, z and yaw for each frame (NaN where there is none), and what is wrong with each broken pose."""
    content = read_json(path)
    poses = content.get(_ACTOR) if isinstance(content, dict) else None
    if not isinstance(poses, dict) or not poses:
        raise InputError(f'{path}: holds no poses under "{_ACTOR}". Check that it is a file from CASM\'s jsons/.')
    rows, faults = {}, {}
    for key, pose in poses.items():
        frame = frame_number(key)
        if frame is None or frame >= MAX_FRAMES:
            raise InputError(f"{path}: the key {reprlib.repr(key)} is not a frame number. Download the file again.")
        try:
            if frame in rows:
                raise ValueError("is given twice")
            rows[frame] = _row(pose)
        except ValueError as error:
            faults[frame] = str(error)
    track = np.full((max(rows, default=-1) + 1, 4), np.nan)
    track[list(rows)] = np.reshape(list(rows.values()), (-1, 4))
    return track, faults


def _row(pose: Any) -> tuple[float, ...]:
    position, rotation = _triple(pose, "position"), _triple(pose, "rotation")
    # The dataset has yaw only, so it cannot tell which of the other two angles is pitch.
    if max(abs(rotation[0]), abs(rotation[1])) > MAX_TILT_DEG:
        raise ValueError(f"has the rotation {rotation}, where CASM has [0, 0, yaw]")
    if "scale" in pose and any(abs(factor - 1) > 1e-3 for factor in _triple(pose, "scale")):
        raise ValueError(f"is mirrored or not rigid: its scale is {pose['scale']}")
    return (*position, rotation[2])


def _triple(pose: Any, key: str) -> list[float]:
    values = pose.get(key) if isinstance(pose, dict) else None
    try:
        numbers = [float(value) for value in values if type(value) is not bool] if isinstance(values, list) else []
    except (TypeError, ValueError, OverflowError):
        numbers = []
    if len(numbers) != 3 or len(values or ()) != 3 or not math.hypot(*numbers) < 1e12:
        raise ValueError(f'needs three finite numbers as its "{key}", and has {reprlib.repr(values)}')
    return numbers
