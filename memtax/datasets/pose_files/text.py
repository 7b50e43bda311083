"""Text with a pose on each line: RealEstate10K's 19 numbers, or a matrix of 12 or 16, as KITTI and Replica have it."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from memtax.core.errors import InputError
from memtax.core.text import read_text
from memtax.datasets.pose_files.track import MAX_POSE_TEXT_BYTES, Track, check_count, fields_of_view
from memtax.datasets.poses import rigid_poses

_REALESTATE10K = 19
_WIDTHS = (12, 16, _REALESTATE10K)
_MOST_TITLE_LINES = 50
_FIX = "Give 12 or 16 numbers a line (a 3×4 or 4×4 matrix, row by row), or RealEstate10K's 19."


def read_rows(path: Path) -> Track:
    lines = read_text(path, MAX_POSE_TEXT_BYTES).split("\n")
    written = [(number, line) for number, line in enumerate(lines, 1) if line.strip(' \t,;"') and line[0] != "#"]
    first = next((place for place, (_, line) in enumerate(written[:_MOST_TITLE_LINES]) if not _is_title(line)), None)
    if first is None:
        raise InputError(f"{path}: has no line of numbers. {_FIX}")
    written = written[first:]
    check_count(len(written), path)
    rows = [_numbers(line, f"{path}, line {number}") for number, line in written]
    places = [f"line {number}" for number, _ in written]
    for place, row in zip(places, rows, strict=True):
        if len(row) != len(rows[0]):
            raise InputError(f"{path}, {place}: has {len(row)} numbers, and {places[0]} has {len(rows[0])}. Mend it.")
    table = np.array(rows)
    if table.shape[1] != _REALESTATE10K:
        return Track(rigid_poses(table.reshape(len(table), -1, 4), path, places))

    # A timestamp, fx fy cx cy, two zeros, and the matrix.
    if (backwards := np.diff(table[:, 0]) < 0).any():
        place = places[int(backwards.argmax()) + 1]
        raise InputError(f"{path}, {place}: its timestamp is before the last line's. Put the lines in order.")
    matrices = rigid_poses(table[:, 7:].reshape(-1, 3, 4), path, places)
    return Track(matrices, "opencv", "w2c", *fields_of_view(*table[0, 1:5]))


def _fields(line: str) -> list[str]:
    """A comma between two digits is a decimal comma, unless commas are what separates the numbers."""
    line = line.partition("#")[0].replace('"', " ").replace("\u2212", "-")
    spaced = [field.removesuffix(",") for field in re.split(r"[\s;]+", line) if field.strip(",")]
    if len(spaced) in _WIDTHS:
        return [field.replace(",", ".") for field in spaced]
    return line.replace(",", " ").replace(";", " ").split()


def _is_title(line: str) -> bool:
    """Such as a header or a video's address. A line of numbers with a slip in it is not one."""
    fields = _fields(line[:2000])
    numbers = sum(_is_number(field) for field in fields)
    return len(fields) < 3 or numbers < len(fields) / 2


def _is_number(field: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|nan|inf)", field, re.IGNORECASE))


def _numbers(line: str, where: str) -> list[float]:
    fields = _fields(line)
    if len(fields) not in _WIDTHS:
        raise InputError(f"{where}: has {len(fields)} values. {_FIX}")
    for field in fields:
        if not _is_number(field):
            raise InputError(f"{where}: {field[:40]!r} is not a number. Mend it.")
    return list(map(float, fields))
