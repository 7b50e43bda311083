"""CASM sample lists: one JSON object a line."""

from __future__ import annotations

import json
import os
import re
import reprlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from memtax.core.errors import InputError, suggest
from memtax.core.files import user_path, write_text
from memtax.core.protocol import modes_of
from memtax.core.text import check_name
from memtax.datasets.jsonlines import json_lines


@dataclass(frozen=True)
class Entry:
    """One line. With an id it needs nothing else, which is enough to score an existing A or OV video."""

    id: str
    mode: str
    scene: str | None = None
    start_frame: int | None = None
    image: Path | None = None
    prompt: str | None = None
    stand_in: str | None = None
    """The method whose video's frame 0 `image` is, where the real input is not to be had."""

    @property
    def placed(self) -> bool:
        """Whether its frames can be found in the dataset."""
        return self.scene is not None and self.start_frame is not None


KEYS = tuple(field.name for field in fields(Entry))
STAND_IN_PROMPT = "The camera turns on the spot in a still scene."


def stand_in_warning(method: str) -> str:
    """Stored results hold this text, and tables find by it a method that is scored against its own frame 0."""
    return f"The input image is a stand-in: frame 0 of {method}'s video."


def dataset_entry(mode: str, scene: str, start_frame: int) -> Entry:
    return Entry(f"{mode}_{scene}_start{start_frame}", mode, scene, start_frame)


def read_sample_list(path: Path) -> list[Entry]:
    """The entries in the file's order.

    Blank lines and lines that start with #, // or ``` are skipped, and one JSON array may stand for the lines. Keys
    and modes may be in any case, `76`, `76.0` and `"076"` are one frame, and null or "" is no value. An image's path
    starts at the list's folder, and may use ~ or backslashes. Unknown keys are refused, and so are ids that
    repeat or differ only in case.
    """
    entries, seen = [], dict[str, str]()
    for place, value in json_lines(path, "sample list. Write one with `memtax subset`"):
        where = f"{path}, {place}"
        entry = _entry(value, path.parent, where)
        first_place = seen.setdefault(entry.id.casefold(), place)
        if first_place != place:
            raise InputError(
                f"{where}: the id '{entry.id}' is taken by {first_place} (letter case does not count). "
                "Remove one, or give it another id."
            )
        entries.append(entry)
    if not entries:
        raise InputError(f"{path}: lists no samples. Write a list with `memtax subset`.")
    return entries


def write_sample_list(path: Path, entries: Iterable[Entry]) -> None:
    write_text(path, sample_list_text(path.parent, entries))


def sample_list_text(folder: Path, entries: Iterable[Entry]) -> str:
    """The lines of a list that lies in `folder`."""
    lines = []
    for entry in entries:
        value = {key: item for key, item in asdict(entry).items() if item is not None}
        if entry.image:
            value["image"] = _relative(entry.image, folder)
        lines.append(json.dumps(value, ensure_ascii=False) + "\n")
    return "".join(lines)


def frame_number(value: object) -> int | None:
    """The whole number, 0 or more, that a JSON value stands for."""
    if not isinstance(value, int | float | str):
        return None
    match = re.fullmatch(r"([0-9]{1,9})(\.0*)?", str(value).strip())
    return int(match[1]) if match else None


def _relative(image: Path, folder: Path) -> str:
    """A path from the folder to the image. Linked folders are kept, unless `..` would then lead elsewhere.

    The image's own name always is: in a hub's cache it is a link to a file without a suffix.
    """
    plain = os.path.relpath(image, folder)
    if (folder / plain).resolve() == image.resolve():
        return plain
    return os.path.relpath(image.parent.resolve() / image.name, folder.resolve())


def _entry(value: Any, folder: Path, where: str) -> Entry:
    given = _given(value, where)
    mode = given.get("mode", "").upper()
    if mode not in modes_of("casm"):
        raise InputError(f'{where}: "mode" must be A, OV or D, not {reprlib.repr(given.get("mode"))}. Set it.')
    for key in {"OV": ("scene", "start_frame"), "A": (), "D": ("image",)}[mode]:
        if key in given:
            raise InputError(f'{where}: task {mode} takes no "{key}". Remove it, or change the mode.')

    scene = check_name(given["scene"], where) if "scene" in given else None
    start = frame_number(given.get("start_frame"))
    if "start_frame" in given and start is None:
        raise InputError(f'{where}: "start_frame" is {reprlib.repr(given["start_frame"])}. Give a whole number from 0.')
    image = folder / user_path(given["image"].replace("\\", "/")) if "image" in given else None

    if "id" in given:
        name = given["id"]
        if name.upper().startswith(f"{mode}_"):
            name = name[len(mode) + 1 :]
        name = f"{mode}_{name}"
        if mode != "OV":
            scene, start = _place_in_id(name, scene, start, where)
    elif image and mode == "OV":
        name = f"OV_{image.stem}"
    elif scene and start is not None:
        name = dataset_entry(mode, scene, start).id
    else:
        needs = '"image"' if mode == "OV" else '"scene" and "start_frame"'
        raise InputError(f"{where}: task {mode} needs {needs}. Add what is missing.")
    entry = Entry(check_name(name, where), mode, scene, start, image, given.get("prompt"), given.get("stand_in"))
    if image and entry.placed:
        raise InputError(f'{where}: task A takes no "image" beside a scene and a start frame. Remove one of them.')
    if entry.stand_in and not image:
        raise InputError(f'{where}: "stand_in" says where "image" is from, and there is none. Remove it.')
    return entry


def _place_in_id(name: str, scene: str | None, start: int | None, where: str) -> tuple[str | None, int | None]:
    """An id like D_Warehouse_3_start76 gives the scene and the start. Keys that differ would pair the wrong frames."""
    match = re.fullmatch(r"[AD]_(.+)_start([0-9]{1,9})", name)
    if not match:
        return scene, start
    named_scene, named_start = match[1], int(match[2])
    # The id may have a counter before its scene.
    scene_agrees = not scene or f"_{named_scene}".casefold().endswith(f"_{scene}".casefold())
    if not scene_agrees or start not in (None, named_start):
        raise InputError(f"{where}: the id '{name}' names another scene or start frame. Mend it, or remove it.")
    return scene or check_name(named_scene, where), named_start


def _given(value: Any, where: str) -> dict[str, Any]:
    """The keys that have a value, spelt as in KEYS. All but the start frame are text."""
    if not isinstance(value, dict):
        raise InputError(
            f'{where}: not an object. Write one a line, like {{"mode": "A", "scene": "Warehouse_0", ...}}.'
        )
    given = {}
    for written, item in value.items():
        key = re.sub(r"[ -]", "_", written.strip().lower())
        if key not in KEYS:
            raise InputError(f"{where}: unknown key {reprlib.repr(written)}. {suggest(key[:60], KEYS)}")
        if key in given:
            raise InputError(f'{where}: "{key}" is given twice. Keep one.')
        if isinstance(item, str) or (key == "id" and type(item) is int):
            item = str(item).strip()
        elif item is not None and key != "start_frame":
            raise InputError(f'{where}: "{key}" is {reprlib.repr(item)}. Give text in double quotes.')
        if key == "image" and "\0" in (item or ""):
            raise InputError(f'{where}: "image" holds a null character. Mend the path.')
        given[key] = item
    return {key: item for key, item in given.items() if item not in (None, "")}
