"""A list of the user's own clips: one JSON object a line, or a table."""

from __future__ import annotations

import difflib
import re
import reprlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from memtax.core.errors import InputError, MissingInput, some
from memtax.core.records import Number
from memtax.core.text import check_name
from memtax.datasets.jsonlines import json_lines
from memtax.datasets.poses import checked_angle
from memtax.datasets.tables import read_header, read_table

_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods")
_EXAMPLE = 'Write one a line, like {"id": "a", "video": "a.mp4"}.'


def _with_forward_slashes(path: str) -> str:
    if re.search(r"[\x00-\x1f]", path):
        raise ValueError("the path holds a control character, as a backslash in JSON may give. Use forward slashes")
    return path.replace("\\", "/")


_Whole = Annotated[int, Number]
_Name = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) is int else value)]
_Path = Annotated[str, AfterValidator(_with_forward_slashes)]
_Angle = Annotated[float, AfterValidator(checked_angle)]


class ClipLine(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True, frozen=True)

    id: _Name | None = None
    video: _Path | None = None
    image: _Path | None = None
    prompt: str | None = None
    poses: _Path | None = None
    hfov: _Angle | None = None
    vfov: _Angle | None = None
    scene: _Name | None = None
    start_frame: Annotated[_Whole, Field(ge=0)] | None = None
    end_frame: Annotated[_Whole, Field(ge=0)] | None = None
    stride: Annotated[_Whole, Field(ge=1)] | None = None


KEYS = tuple(ClipLine.model_fields)
_FRAME_NUMBERS = ("start_frame", "end_frame", "stride")
_NUMBERS = ("hfov", "vfov", *_FRAME_NUMBERS)


def read_clip_list(path: Path, table: str, *, ids_suffice: bool = False) -> tuple[dict[str, ClipLine], list[str]]:
    """The lines by id, and a note of any keys that are ignored. `table` is the config's table that names the list.

    With `ids_suffice`, a line needs neither a video nor an image.
    """
    enough = ("video", "image", "id") if ids_suffice else ("video", "image")
    lines: dict[str, ClipLine] = {}
    places: dict[str, str] = {}
    ignored = []
    for place, value in _values(path, table, enough):
        where = f"{path}, {place}"
        line, unknown_keys = _line(value, where, table, enough)
        name = check_name(line.id or Path(str(line.video or line.image)).stem, where)
        if name.casefold() in places:
            raise InputError(f"{where}: the id '{name}' is taken by {places[name.casefold()]}. Give it another.")
        if lines and bool(line.video) != bool(next(iter(lines.values())).video):
            raise InputError(
                f'{where}: of this and {next(iter(places.values()))}, only one has a "video". Lines without one get '
                "other scores, so put them in a list and a [datasets.NAME] of their own."
            )
        lines[name] = line
        places[name.casefold()] = place
        ignored += unknown_keys
    if not lines:
        raise InputError(f"{path}: lists no clips. {_EXAMPLE}")
    if not ignored:
        return lines, []
    return lines, [f"{path}: these keys are ignored: {some(map(reprlib.repr, dict.fromkeys(ignored)), 12)}."]


def _values(path: Path, table: str, enough: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    what = f"list of clips. Check `clips` under [{table}]"
    if path.suffix.lower() not in _TABLE_SUFFIXES:
        yield from json_lines(path, what)
        return
    if not path.exists():
        raise MissingInput(f"{path}: no such {what}.")
    header = read_header(path, lambda name: _key(name) in enough)
    if not header:
        raise InputError(f"{path}: needs a column named video, or one named image. Add a header that names it.")
    for row in read_table(path, {_key(name): (name,) for name in header if _key(name)}):
        row.check_width()
        for key in _FRAME_NUMBERS:
            if re.fullmatch(r"[1-9][0-9]{0,2}[.,][0-9]{3}", row.cells.get(key, "")):
                raise InputError(f"{row}: the {key} {row.cells[key]} could be read in two ways. Write its digits only.")
        numbers = {key: row.number(key) for key in _NUMBERS if key in row.cells}
        yield f"row {row.line}", row.cells | {key: number for key, number in numbers.items() if number is not None}


def _key(written: str) -> str:
    key = re.sub(r"[\W_]+", "_", written.lower()).strip("_")
    return next((known for known in KEYS if known.replace("_", "") == key.replace("_", "")), key)


def _line(value: Any, where: str, table: str, enough: tuple[str, ...]) -> tuple[ClipLine, list[str]]:
    """The line, and its unknown keys. It must have one of the keys in `enough`."""
    if not isinstance(value, dict):
        raise InputError(f"{where}: not an object. {_EXAMPLE}")
    given = {}
    for written, item in value.items():
        if item is None or (isinstance(item, str) and not item.strip()):
            continue
        key = _key(written)
        if key in given and key in KEYS:
            raise InputError(f'{where}: "{key}" is given twice. Keep one.')
        given[key] = item
    unknown_keys = [key for key in given if key not in KEYS]
    # Many lists have an `idx` or a `uid`, and no result is wrong without an id.
    lacking = [key for key in KEYS if key not in given and key != "id"]
    for key in unknown_keys:
        if key in ("pose_convention", "pose_scale"):
            raise InputError(f'{where}: "{key}" is for the whole list. Set it under [{table}].')
        if near := difflib.get_close_matches(key[:60], lacking, n=1, cutoff=0.8):
            raise InputError(f"{where}: unknown key {reprlib.repr(key)}. Did you mean '{near[0]}'?")
    if not any(key in given for key in enough):
        raise InputError(f'{where}: needs "video" or "image", and has {some(map(reprlib.repr, given)) or "no key"}.')
    try:
        line = ClipLine.model_validate(given)
    except ValidationError as error:
        fault = error.errors()[0]
        cause = fault["msg"].removeprefix("Value error, ")
        raise InputError(f'{where}: "{fault["loc"][0]}": {cause}. Mend the line.') from None
    if line.end_frame is not None and line.end_frame <= (line.start_frame or 0):
        raise InputError(f'{where}: "end_frame" is not after "start_frame". Both count from the clip\'s frame 0.')
    return line, unknown_keys
