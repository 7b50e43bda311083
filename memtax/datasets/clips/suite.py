"""A user's own clips, scored frame by frame."""

from __future__ import annotations

import reprlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from memtax.core.camera import Lens, Poses, relative_to
from memtax.core.errors import InputError, MissingInput, suggest
from memtax.core.files import user_path
from memtax.core.protocol import Task
from memtax.core.text import check_name
from memtax.datasets.jsonlines import json_lines
from memtax.datasets.poses import check_steps, interpolate, read_pose_file
from memtax.datasets.sample import Listing, Sample
from memtax.datasets.suite import Suite

_Name = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) is int else value)]


class _Line(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True, frozen=True)

    id: _Name | None = None
    video: str
    prompt: str | None = None
    poses: str | None = None
    hfov: Annotated[float, Field(ge=5, le=170)] | None = None
    scene: _Name | None = None


@dataclass(frozen=True)
class Clip(Sample):
    line: _Line
    clip_list: Path

    def prompt(self) -> str:
        return str(self._given("prompt"))

    def first_frame(self) -> Path:
        return self.ground_truth()

    def trajectory(self) -> Poses:
        path = self._path("poses")
        poses = read_pose_file(path)
        spread = interpolate(relative_to(poses, poses[0]), self.task.frames)
        return check_steps(spread, path, "Give the positions in metres.")

    def lens(self) -> Lens:
        from memtax.media.read import frame_size

        return Lens.square_pixels(self._given("hfov"), *frame_size(self.ground_truth()))

    def ground_truth(self) -> Path:
        return self._path("video")

    def faults(self, truth_frames: int) -> list[str]:
        try:
            rows = len(read_pose_file(self._path("poses")))
        except InputError:
            return []
        fault = f"{self._path('poses')}: has {rows} poses for {truth_frames} frames. Give one for each frame."
        return [fault] * (abs(rows - truth_frames) > 1 and rows != self.task.frames)

    def _given(self, key: str) -> Any:
        if (value := getattr(self.line, key)) is None:
            raise MissingInput(f'{self.clip_list}: {self.id} needs "{key}" to be generated. Complete its line.')
        return value

    def _path(self, key: str) -> Path:
        return self.clip_list.parent / user_path(self._given(key).replace("\\", "/"))


class Clips(Suite):
    def __init__(self, name: str, clip_list: Path, frames: int) -> None:
        self.name = name
        self.tasks = [Task(name, name, frames, any_length=True)]
        self._list = clip_list

    def listing(self) -> Listing:
        """A clip whose video is not there is absent."""
        listing, seen = Listing([]), dict[str, str]()
        for place, value in json_lines(self._list, f"list of clips. Check `clips` under [datasets.{self.name}]"):
            where = f"{self._list}, {place}"
            line = _line(value, where)
            name = check_name(line.id or Path(line.video.replace("\\", "/")).stem, where)
            if (other := seen.setdefault(name.casefold(), place)) != place:
                raise InputError(f"{where}: the id '{name}' is taken by {other}. Give it another.")
            clip = Clip(name, self.tasks[0], line.scene, None, line, self._list)
            if clip.ground_truth().exists():
                listing.samples.append(clip)
            else:
                listing.absent.append(name)
        if not seen:
            raise InputError(f'{self._list}: lists no clips. Write one a line, like {{"id": "a", "video": "a.mp4"}}.')
        return listing


def _line(value: Any, where: str) -> _Line:
    if not isinstance(value, dict):
        raise InputError(f'{where}: not an object. Write one a line, like {{"id": "a", "video": "a.mp4"}}.')
    given = {key.strip().lower(): item for key, item in value.items() if item not in (None, "")}
    for key in given.keys() - _Line.model_fields.keys():
        raise InputError(f"{where}: unknown key {reprlib.repr(key)}. {suggest(key[:60], _Line.model_fields)}")
    try:
        return _Line.model_validate(given)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f'{where}: "{fault["loc"][0]}": {fault["msg"]}. Mend the line.') from None
