"""MemoBench's prompt files and phase sheets."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from memtax.core.errors import InputError, MissingInput, some
from memtax.datasets.disk import cached
from memtax.datasets.memobench.ids import clip_id, clip_key
from memtax.datasets.tables import Columns, Row, read_table

TABLE_SUFFIXES = (".xlsx", ".csv", ".tsv", ".xls", ".ods")
ID_HEADERS = ("video_folder", "video_id", "id", "clip_id", "clip")
SKIP_YES = ("yes", "y", "true", "1")
SKIP_NO = ("", "no", "n", "false", "0")

_BOUNDS = {"exits": ("exits", "exit"), "reenters": ("re-enter", "re-enters")}


@dataclass(frozen=True)
class ClipTable:
    """A table's rows by clip key, with each clip's id as the table spells it."""

    path: Path
    rows: dict[str, list[Row]]
    ids: dict[str, str]
    strays: list[int]
    """The rows that name no clip."""

    def notes(self) -> list[str]:
        return [f"{self.path}: row {some(self.strays)} names no clip and is not used."] if self.strays else []


@cached
def read_prompts(path: Path) -> ClipTable:
    return _clip_table(path, {"prompt": ("prompt",)}, {})


@cached
def read_sheet(path: Path) -> ClipTable:
    return _clip_table(path, _BOUNDS, {"skip": ("skip",)})


def clip_prompt(path: Path, clip: str, key: str) -> str:
    """The prompt, unchanged but for spaces at its ends. Two rows for one clip must agree."""
    rows = read_prompts(path).rows.get(key, [])
    for row in rows:
        row.check_width()
    prompts = {row.cells["prompt"] for row in rows} - {""}
    if len(prompts) > 1:
        raise InputError(f"{path}: rows {some(row.line for row in rows)} give clip {clip} different prompts. Keep one.")
    if not prompts:
        raise MissingInput(f"{path}: has no prompt for clip {clip}. Add one, or copy the file again.")
    return prompts.pop()


def clip_bounds(path: Path, key: str) -> tuple[int, int] | None:
    """As in MemoBench's evaluator, fractions are cut off and the last row with two numbers counts."""
    rows = [row for row in read_sheet(path).rows.get(key, []) if not _skips(row) and _bounds(row)]
    if not rows:
        return None
    row = rows[-1]
    row.check_width()
    for name in _BOUNDS:
        if re.fullmatch(r"[1-9][.,][0-9]{3}", row.cells[name]):
            raise InputError(f"{row}: {row.cells[name]} may be a fraction or thousands. Write a whole frame number.")
    bounds = _bounds(row)
    if bounds and not 0 <= bounds[0] <= bounds[1]:
        raise InputError(
            f"{row}: the subject exits at frame {bounds[0]} and re-enters at {bounds[1]}. "
            "Give frame numbers from 0, with the exit first."
        )
    return bounds


def skipped(sheet: ClipTable) -> set[str]:
    """The keys of the clips whose every row says to skip them."""
    return {key for key, rows in sheet.rows.items() if all(map(_skips, rows))}


def sheet_notes(sheet: ClipTable, present: set[str]) -> list[str]:
    """What the sheet changes or leaves open for the clips that are on disk."""
    clips_by_note = defaultdict(list)
    for key in sorted(present & set(sheet.rows)):
        kept = [row for row in sheet.rows[key] if not _skips(row)]
        bounds = set(filter(None, map(_bounds, kept)))
        if not kept:
            clips_by_note["says to skip {}"].append(sheet.ids[key])
        elif not bounds:
            clips_by_note["has no numbers for {}, so there are no phase scores"].append(sheet.ids[key])
        elif len(bounds) > 1:
            clips_by_note["has rows that disagree for {}; the last one counts"].append(sheet.ids[key])
        if any(row.cells.get("skip", "").casefold() not in SKIP_NO for row in kept):
            clips_by_note["has neither yes nor no under skip for {}, which stays in"].append(sheet.ids[key])
    notes = [f"{sheet.path} {sentence.format(some(clips))}." for sentence, clips in clips_by_note.items()]
    if unlisted := len(present - set(sheet.rows)):
        notes.append(f"{sheet.path} has no row for {unlisted} of the clips, so they have no phase scores.")
    return notes


def _skips(row: Row) -> bool:
    return row.cells.get("skip", "").casefold() in SKIP_YES


def _bounds(row: Row) -> tuple[int, int] | None:
    exits, reenters = row.number("exits"), row.number("reenters")
    return None if exits is None or reenters is None else (int(exits), int(reenters))


def _clip_table(path: Path, required: Columns, optional: Columns) -> ClipTable:
    mode = "real" if path.name.casefold().startswith("real") else "synthetic"
    table = ClipTable(path, {}, {}, [])
    for row in read_table(path, {"clip": ID_HEADERS, **required}, {"scene": ("scene",), **optional}):
        name = row.cells["clip"]
        if mode == "synthetic" and not clip_id(mode, name) and row.cells.get("scene"):
            name = f"{row.cells['scene']}_{name}"
        clip, key = clip_id(mode, name), clip_key(mode, name)
        if clip and key:
            table.rows.setdefault(key, []).append(row)
            table.ids.setdefault(key, clip)
        else:
            table.strays.append(row.line)
    if not table.rows:
        raise InputError(f"{path}: no row names a {mode} clip. Check that it is the right file, and is whole.")
    return table
