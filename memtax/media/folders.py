"""The order of the frames in a folder. Collection uses this module, so it imports no decoder."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from statistics import median_low

from memtax.core.errors import InputError, MissingInput, some, unreadable
from memtax.media.limits import check_count

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff")
VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".webm", ".gif", ".m4v", ".avi")
INPUT_IMAGE = "input.png"
"""The image that a rollout started from. It may lie among the frames, and is not one of them."""

_NUMBER = re.compile(r"([0-9]+)")
_SECONDS = re.compile(r"([0-9]+)\.([0-9]{5,9})")
_LEAST_TICKS = 15
"""Numbers that usually go up by this much are time stamps: 60 frames a second are 16 milliseconds apart."""


def frame_files(folder: Path) -> list[Path]:
    """The folder's images in the order of their numbers."""
    return [folder / name for name in numbered_frames(folder).values()]


def numbered_frames(folder: Path) -> dict[int, str]:
    """The images' names by number, in order. They must be one series that goes up evenly, or time stamps."""
    names = _image_names(folder)
    by_number = defaultdict(list)
    for name, number in zip(names, _frame_numbers(folder, names), strict=True):
        by_number[number].append(name)
    numbers = sorted(by_number)
    if repeats := [f"{number} ({some(by_number[number])})" for number in numbers if len(by_number[number]) > 1]:
        raise InputError(f"{folder}: duplicate frame numbers: {some(repeats, 3)}. Keep one file for each number.")
    gaps = [f"{a + 1}" if b == a + 2 else f"{a + 1} to {b - 1}" for a, b in pairwise(numbers) if b > a + 1]
    if gaps and not _go_up_evenly(numbers) and not are_time_stamps(numbers):
        raise InputError(
            f"{folder}: gaps in the frame numbers: missing {some(gaps)}. Restore those frames. If the gaps are meant, "
            "renumber the files, and give them a pose file that has just their poses."
        )
    return {number: by_number[number][0] for number in numbers}


def _go_up_evenly(numbers: Sequence[int]) -> bool:
    return len(numbers) > 2 and len({after - before for before, after in pairwise(numbers)}) == 1


def are_time_stamps(numbers: Sequence[float]) -> bool:
    return len(numbers) > 1 and median_low(after - before for before, after in pairwise(numbers)) >= _LEAST_TICKS


def words_and_numbers(name: str) -> tuple[tuple[str, ...], tuple[int, ...]]:
    """The parts of a file's name, without its suffix. Seconds, as in `1305031102.175304.png`, become nanoseconds."""
    stem, _, suffix = name.lower().rpartition(".")
    if not stem or suffix.isdecimal():
        stem = name.lower()
    if seconds := _SECONDS.fullmatch(stem):
        stem = seconds[1] + seconds[2].ljust(9, "0")
    pieces = _NUMBER.split(stem)
    return tuple(pieces[::2]), tuple(map(int, pieces[1::2]))


def are_previews(images: Sequence[str], videos: Sequence[str]) -> bool:
    """Whether images with these names are the thumbnails of the videos beside them, and no series of frames."""
    stems = {name.rpartition(".")[0] for name in videos}
    namesakes = sum(name.rpartition(".")[0] in stems for name in images)
    return bool(videos) and (len(images) <= len(videos) or 2 * namesakes > len(images))


def _image_names(folder: Path) -> list[str]:
    names, videos = [], []
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.name.startswith(".") or entry.name.lower() == INPUT_IMAGE or entry.is_dir():
                    continue
                if entry.name.lower().endswith(IMAGE_SUFFIXES):
                    names.append(entry.name)
                    check_count(folder, len(names))
                elif entry.name.lower().endswith(VIDEO_SUFFIXES):
                    videos.append(entry.name)
    except (FileNotFoundError, NotADirectoryError):
        raise MissingInput(f"{folder}: no such folder. Check the path.") from None
    except OSError as error:
        raise unreadable(folder, error) from error
    if are_previews(names, videos):
        raise InputError(f"{folder}: holds no series of frames. Name the video itself: {some(sorted(videos))}.")
    if not names:
        raise MissingInput(
            f"{folder}: holds no frames ({', '.join(IMAGE_SUFFIXES)}). Name the folder of images, or a video file."
        )
    return sorted(names)


def _frame_numbers(folder: Path, names: list[str]) -> list[int]:
    """Each name's frame number: the one run of digits that changes from name to name."""
    parts = [words_and_numbers(name) for name in names]
    series = defaultdict(list)
    for name, (words, _) in zip(names, parts, strict=True):
        series[words].append(name)
    words, members = max(series.items(), key=lambda item: (len(item[0]) > 1, len(item[1])))
    if len(words) == 1:
        raise InputError(f"{folder}: no frame numbers in {some(names)}, so the order is unknown. Number the files.")
    if strays := sorted(set(names) - set(members)):
        raise InputError(
            f"{folder}: the frames are named like {members[0]}, unlike {some(strays)}. "
            "Keep one series of images in the folder and move the others out."
        )
    columns = [list(column) for column in zip(*(numbers for _, numbers in parts), strict=True)]
    changing = [column for column in columns if len(set(column)) > 1]
    if len(changing) > 1:
        other = next(name for name, number in zip(names, changing[0], strict=True) if number != changing[0][0])
        raise InputError(
            f"{folder}: more than one number changes in the names ({names[0]}, {other}), so the order is unknown. "
            "Keep one series of images in the folder, with one running number."
        )
    return changing[0] if changing else columns[-1]
