"""A folder of photos, each with the prompt that a text file beside it gives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from memtax.core.camera import Lens
from memtax.core.errors import InputError, MissingInput
from memtax.core.protocol import CASM_HFOV, Task
from memtax.core.text import check_name, read_text
from memtax.datasets.disk import children
from memtax.datasets.sample import ClosureSample, LensSource, Listing, Sample
from memtax.datasets.suite import Suite
from memtax.media.folders import IMAGE_SUFFIXES

SHARED_PROMPT = "prompt.txt"


def photos_in(folder: Path, setting: str, prompt: str | None = None) -> dict[Path, str | None]:
    """Each image with its prompt: the .txt file of its name, else `prompt`, else the folder's prompt.txt.

    `setting` is where the user named the folder.
    """
    files = [path for path in children(folder) if path.is_file()]
    images = [path for path in files if path.suffix.lower() in IMAGE_SUFFIXES]
    if not images:
        raise MissingInput(f"{folder}: not a folder of images ({', '.join(IMAGE_SUFFIXES)}). Check {setting}.")
    texts = {path.name.casefold(): read_text(path).strip() for path in files if path.suffix.lower() == ".txt"}
    shared = (prompt or "").strip() or texts.get(SHARED_PROMPT)
    return {
        image: texts.get(f"{image.stem}.txt".casefold()) or texts.get(f"{image.name}.txt".casefold()) or shared
        for image in images
    }


@dataclass(frozen=True)
class PhotoSample(ClosureSample):
    image: Path
    own_prompt: str | None
    hfov: float | None

    def prompt(self) -> str:
        if not self.own_prompt:
            raise MissingInput(
                f"{self.image}: has no prompt. Put {self.image.stem}.txt beside it, or one {SHARED_PROMPT} for all."
            )
        return self.own_prompt

    def first_frame(self) -> Path:
        return self.image

    def lens(self) -> Lens:
        from memtax.media.images import image_size

        return Lens.square_pixels(self.hfov or CASM_HFOV, *image_size(self.image))

    @property
    def lens_source(self) -> LensSource:
        return "stated" if self.hfov else "default"


@dataclass
class Photos(Suite):
    """What the tasks of `[tasks.NAME]` start from, where it has `images`."""

    name: str
    tasks: Sequence[Task]
    folder: Path
    hfov: float | None

    def listing(self) -> Listing:
        samples: dict[str, Sample] = {}
        for image, prompt in photos_in(self.folder, f"`images` under [tasks.{self.name}]").items():
            name = check_name(image.stem, image)
            if other := samples.get(name.casefold()):
                raise InputError(f"{other.first_frame()} and {image} would share a results folder. Rename one.")
            samples[name.casefold()] = PhotoSample(name, self.tasks[0], None, None, image, prompt, self.hfov)
        return Listing(list(samples.values()))
