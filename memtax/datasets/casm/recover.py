"""Recovering the sample list of a res_casm_test_* folder that memtax may not have written."""

from __future__ import annotations

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from memtax.core.errors import InputError, MissingInput, some
from memtax.core.protocol import result_prefix
from memtax.core.text import check_name, read_json
from memtax.datasets.casm.samplelist import Entry, frame_number
from memtax.datasets.disk import children, subfolders
from memtax.media.folders import INPUT_IMAGE

SCENE_KEYS = ("scene", "scene_name", "scene_id", "video_name", "video_id", "video")
START_KEYS = ("start_frame", "start", "start_idx", "start_index", "frame_start")
PROMPT_KEYS = ("prompt", "caption", "text_prompt", "text")
IMAGE_KEYS = ("image", "image_path", "input_image", "first_frame", "first_frame_image")
"""Keys of metrics.json, best first. They count at its top level or in an object one level down."""

_SAMPLE = re.compile(r"(A|OV|D)_(.+)", re.IGNORECASE)
_PLACE = re.compile(r"(.+)_start_?([0-9]{1,9})")
_ECHO_PLACE = re.compile(r"train_[0-9]+_(.+_[0-9]+)_([0-9]{6})")
"""A scene and a start frame, as Echo-Memory names its A samples."""


def recover_entries(results: Path, images: list[Entry], ov_prompt: str | None) -> tuple[list[Entry], list[str]]:
    """An entry for each sample folder, and sentences on what they lack. `images` are OV images to match by name."""
    folder = _method_folder(results)
    entries, notes, lacks = [], list[str](), defaultdict(list)
    for sample in subfolders(folder):
        named = _SAMPLE.fullmatch(sample.name)
        if not named:
            lacks["Left out, as their names start with none of A_, OV_ and D_"].append(sample.name)
            continue
        mode, name = named[1].upper(), named[2]
        facts = _facts(sample / "metrics.json", notes)
        prompt = prompt_of(facts)
        if mode == "OV":
            match = matching_image(images, name, facts)
            if match:
                image, prompt = match.image, prompt or match.prompt
            else:
                own = sample / INPUT_IMAGE
                image = own if own.is_file() else None
                prompt = prompt or ov_prompt
            entry = Entry(f"OV_{name}", mode, image=image, prompt=prompt)
            if not image:
                lacks["No image, so these can be scored but not generated (give --ov)"].append(entry.id)
            if not prompt:
                lacks["No prompt, so these can be scored but not generated (give --ov-prompt)"].append(entry.id)
        else:
            entry = Entry(f"{mode}_{name}", mode, *place_of(sample, facts, notes), prompt=prompt)
            if entry.scene is None or entry.start_frame is None:
                can = "scored but not generated" if mode == "A" else "neither scored nor generated"
                lacks[f"No scene or no start frame, so these can be {can} until you add them"].append(entry.id)
            elif not prompt:
                lacks["No prompt, so these will use their scene's first caption"].append(entry.id)
        entries.append(entry)
    if not entries:
        raise MissingInput(f"{folder}: has no A_*, OV_* or D_* folders. Name a res_casm_test_* folder.")
    return entries, notes + [f"{lack}: {some(names)}." for lack, names in lacks.items()]


def _method_folder(results: Path) -> Path:
    inner = [path for path in children(results) if path.name.startswith(result_prefix("casm")) and path.is_dir()]
    if len(inner) > 1:
        raise InputError(f"{results}: holds {some(path.name for path in inner)}. Name the one to take the list from.")
    return inner[0] if inner else results


def _facts(path: Path, notes: list[str]) -> dict[str, Any]:
    try:
        return facts_of(read_json(path))
    except MissingInput:
        return {}
    except InputError as error:
        notes.append(f"{error} Only the folder's name was used.")
        return {}


def facts_of(content: object) -> dict[str, Any]:
    """A JSON object's values and those one level down, by their keys in lower case and without separators."""
    top = content if isinstance(content, dict) else {}
    levels = [*(value for value in top.values() if isinstance(value, dict)), top]
    return {_plain(key): value for level in levels for key, value in level.items() if value is not None}


def _plain(key: str) -> str:
    return re.sub(r"[ _-]", "", key.lower())


def _texts(facts: dict[str, Any], keys: tuple[str, ...]) -> list[str]:
    values = [facts.get(_plain(key)) for key in keys]
    return [value.strip() for value in values if isinstance(value, str) and value.strip()]


def text_of(facts: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    return next(iter(_texts(facts, keys)), None)


def prompt_of(facts: dict[str, Any]) -> str | None:
    return text_of(facts, PROMPT_KEYS)


def place_of(sample: Path, facts: dict[str, Any], notes: list[str]) -> tuple[str | None, int | None]:
    """The scene and the start frame of an A or D sample's folder. Its name wins over metrics.json."""
    name = sample.name.partition("_")[2]
    # A key such as "video" may hold the scene, or the path of the generated file.
    scene = next((text for text in _texts(facts, SCENE_KEYS) if re.fullmatch(r"\w[\w -]*", text)), None)
    starts = [frame_number(facts.get(_plain(key))) for key in START_KEYS]
    start = next((number for number in starts if number is not None), None)
    match = _PLACE.fullmatch(name) or _ECHO_PLACE.fullmatch(name)
    if not match:
        return scene, start
    # A name such as 003_Warehouse_1_start76 has a counter before its scene.
    named_scene = scene if scene and match[1].endswith(f"_{scene}") else check_name(match[1], sample)
    named_start = int(match[2])
    if scene not in (None, named_scene) or start not in (None, named_start):
        notes.append(f"{sample}: metrics.json says scene {scene}, frame {start}. The folder's name was used.")
    return named_scene, named_start


def matching_image(images: list[Entry], name: str, facts: dict[str, Any]) -> Entry | None:
    """The one image that is named like the sample, like the image in its metrics.json, or like the end of its name."""
    by_stem = defaultdict(list)
    for entry in images:
        by_stem[entry.id.removeprefix("OV_").casefold()].append(entry)
    recorded = [Path(text.replace("\\", "/")).stem for text in _texts(facts, IMAGE_KEYS)]
    endings = [name[place + 1 :] for place, letter in enumerate(name) if letter == "_"]
    for stem in (name, *recorded, *endings):
        matches = by_stem[stem.casefold()]
        if len(matches) > 1:
            paths = some(entry.image for entry in matches)
            raise InputError(f"{paths} could each be the image of OV_{name}. Keep one.")
        if matches:
            return matches[0]
    return None
