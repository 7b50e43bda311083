"""Poses as text: one on each line, or one in each file of a folder."""

from __future__ import annotations

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from memtax.core.errors import InputError, MissingInput
from memtax.core.text import read_text
from memtax.datasets.disk import children
from memtax.datasets.pose_files.track import (
    MAX_POSE_TEXT_BYTES,
    Numbers,
    Track,
    check_count,
    fields_of_view,
    is_a_plain_count,
    name_order,
    quaternion_poses,
)
from memtax.datasets.poses import rigid_poses
from memtax.media.folders import words_and_numbers

MAX_MATRIX_BYTES = 2**20
"""For a file of one pose."""

_TUM, _REALESTATE10K = 8, 19
_WIDTHS = (_TUM, 12, 16, _REALESTATE10K)
_MOST_TITLE_LINES = 50
_FIX = "Give 12 or 16 numbers a line (a 3×4 or 4×4 matrix, row by row), TUM's 8, or RealEstate10K's 19."
_ERROR_CELL = re.compile(r'#(N/[ABD]|NV|¡?[A-Z/0]+[!?])(?=[\s,;"]|$)')
"""What a spreadsheet saves for a formula that failed, such as #N/A or #DIV/0!. It starts no comment."""
_TUM_COLUMNS = "time tx ty tz qx qy qz qw"
_W_FIRST = re.compile(r"\bq\w{0,9}w\W{1,9}q\w{0,9}x\b", re.IGNORECASE)
"""As in EuRoC's header. Such a quaternion has length 1 in either order."""
_LEAST_EPOCH_S = 1e8
"""Whole numbers below this, in the place of TUM's time, count frames."""


def read_rows(path: Path) -> Track:
    text = read_text(path, MAX_POSE_TEXT_BYTES)
    written = _lines(text, path)
    first = next((row for row, (_, line) in enumerate(written[:_MOST_TITLE_LINES]) if not _is_title(line)), None)
    if first is None:
        raise InputError(f"{path}: has no line of numbers. {_FIX}")
    written = written[first:]
    check_count(len(written), path)
    places = [place for place, _ in written]
    rows = [_numbers(_fields(line), f"{path}, {place}", _WIDTHS, _FIX) for place, line in written]
    for place, row in zip(places, rows, strict=True):
        if len(row) != len(rows[0]):
            raise InputError(f"{path}, {place}: has {len(row)} numbers, and {places[0]} has {len(rows[0])}. Mend it.")
    table = np.array(rows)
    if table.shape[1] == _TUM:
        if _W_FIRST.search(text[:4000]):
            raise InputError(f"{path}: its header has w first. Put the columns in TUM's order: {_TUM_COLUMNS}.")
        return _tum(table, path, places)
    if table.shape[1] == _REALESTATE10K:
        return _realestate10k(table, path, places)
    return Track(rigid_poses(table.reshape(len(table), -1, 4), path, places))


def _tum(table: Numbers, path: Path, places: list[str]) -> Track:
    """Seconds, a position and a quaternion."""
    matrices, stamps = quaternion_poses(table[:, 1:], path, places), _time_stamps(table, path, places)
    if (stamps == stamps.round()).all() and stamps[-1] < _LEAST_EPOCH_S:
        return Track(matrices, direction="c2w", names=stamps)
    return Track(matrices, direction="c2w", seconds=stamps)


def _realestate10k(table: Numbers, path: Path, places: list[str]) -> Track:
    """Microseconds, fx fy cx cy, two zeros, and the matrix."""
    matrices = rigid_poses(table[:, 7:].reshape(-1, 3, 4), path, places)
    lenses = np.array([fields_of_view(*row) for row in table[:, 1:5]])
    return Track(matrices, "opencv", "w2c", lenses, seconds=_time_stamps(table, path, places) / 1e6)


def _time_stamps(table: Numbers, path: Path, places: list[str]) -> Numbers:
    stamps = table[:, 0]
    if not np.isfinite(stamps).all():
        raise InputError(f"{path}, {places[np.isfinite(stamps).argmin()]}: its timestamp is not a number. Mend it.")
    backwards = np.diff(stamps) < 0
    if backwards.any():
        place = places[int(backwards.argmax()) + 1]
        raise InputError(f"{path}, {place}: its timestamp is before the last line's. Put the lines in order.")
    return stamps


def matrix_files(folder: Path) -> list[Path]:
    """The longest series of numbered text files. Others, such as intrinsics.txt, may lie among them."""
    series = defaultdict(list)
    for path in children(folder):
        words, numbers = words_and_numbers(path.name)
        if path.suffix.lower() == ".txt" and numbers:
            series[words].append(path)
    ranked = sorted(series.values(), key=len, reverse=True)
    if not ranked or len(ranked[0]) < 2:
        raise MissingInput(
            f"{folder}: a folder with no COLMAP model (images.bin or images.txt), and no numbered .txt file for each "
            "frame. Name a file of poses."
        )
    if len(ranked) > 1 and len(ranked[1]) == len(ranked[0]):
        raise InputError(
            f"{folder}: {ranked[0][0].name} and {ranked[1][0].name} could each be a pose. Keep one series."
        )
    check_count(len(ranked[0]), folder)
    return ranked[0]


def read_matrix_files(files: list[Path]) -> Track:
    folder = files[0].parent
    matrices = {file.name: _matrix(file) for file in files}
    names = list(matrices)
    order, numbers = name_order(names, folder)
    # ScanNet writes -inf for a frame in which it lost track.
    kept = [place for place, index in enumerate(order) if np.isfinite(matrices[names[index]][:3]).any()]
    names = [names[order[place]] for place in kept]
    poses = rigid_poses(np.array([matrices[name] for name in names]), folder, names)
    if numbers is None:
        return Track(poses)
    # The lost frames have files too, so a file's place in the whole series is its frame.
    frames = np.array(kept, np.float64) if len(kept) < len(files) and is_a_plain_count(numbers) else None
    return Track(poses, names=numbers[kept], frames=frames)


def _matrix(path: Path) -> Numbers:
    lines = [_fields(line, (4, 12, 16)) for _, line in _lines(read_text(path, MAX_MATRIX_BYTES), path)]
    fields = [field for line in lines for field in line]
    numbers = _numbers(fields, str(path), (12, 16), "Give one 3×4 or 4×4 matrix in each file.")
    return np.array([*numbers, 0, 0, 0, 1][:16]).reshape(4, 4)


def _lines(text: str, path: Path) -> list[tuple[str, str]]:
    """Those that hold more than a comment, each with its place."""
    lines = []
    for number, line in enumerate(text.split("\n"), 1):
        content, _, _ = line.partition("#")
        if error := _ERROR_CELL.match(line, len(content)):
            raise InputError(f"{path}, line {number}: {error[0]} is a spreadsheet's error, and no number. Mend it.")
        if content.strip(' \t,;"[]'):
            lines.append((f"line {number}", content))
    return lines


def _fields(line: str, widths: tuple[int, ...] = _WIDTHS) -> list[str]:
    """A comma between two digits is a decimal comma, unless commas are what separates the numbers."""
    line = re.sub(r'["\[\]]', " ", line).replace("\u2212", "-")
    spaced = [field.removesuffix(",") for field in re.split(r"[\s;]+", line) if field.strip(",")]
    if len(spaced) in widths and all(field.count(",") < 2 for field in spaced):
        return [field.replace(",", ".") for field in spaced]
    return line.replace(",", " ").replace(";", " ").split()


def _is_title(line: str) -> bool:
    """Such as a header or a video's address. A line of numbers with a slip in it is not one."""
    fields = _fields(line[:2000])
    numbers = sum(_is_number(field) for field in fields)
    return len(fields) < 3 or numbers < len(fields) / 2


def _is_number(field: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|nan|inf)", field, re.IGNORECASE))


def _numbers(fields: list[str], where: str, counts: tuple[int, ...], fix: str) -> list[float]:
    if len(fields) not in counts:
        raise InputError(f"{where}: has {len(fields)} values. {fix}")
    for field in fields:
        if not _is_number(field):
            raise InputError(f"{where}: {field[:40]!r} is not a number. Mend it.")
    return list(map(float, fields))
