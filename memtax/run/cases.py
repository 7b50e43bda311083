"""The cases of a run. They are plain values: what a run shares is in its `Context`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from memtax.core.camera import Lens, Poses
from memtax.core.errors import InputError, MissingInput
from memtax.core.protocol import Request, sample_seed
from memtax.datasets.sample import Listing, Sample
from memtax.datasets.suite import Suite
from memtax.media.folders import INPUT_IMAGE
from memtax.media.read import Source, Trimmed, first_frame
from memtax.run.method import Method
from memtax.run.shaping import commanded_path, shaped
from memtax.store.videos import VIDEO

T = TypeVar("T")


@dataclass(frozen=True)
class Extras:
    """What scoring can do without. A download may lack any of it."""

    prompt: str | None
    poses: Poses | None
    lens: Lens | None
    phase_bounds: tuple[int, int] | None
    faults: list[str]


@dataclass(frozen=True, eq=False)
class CaseSpec:
    """One method on one sample, at one seed."""

    suite: str
    method: Method
    sample: Sample
    seed: int | None
    """The run's seed. Imported videos have none."""
    method_folder: Path
    place: str
    """The case's folder within the method's."""

    @property
    def series_name(self) -> str:
        return f"{self.suite}/{self.method.name}"

    @property
    def name(self) -> str:
        return f"{self.series_name}/{self.place}"

    @cached_property
    def folder(self) -> Path:
        return self.method_folder / self.place

    def video(self) -> Path:
        imported = self.method.imported
        return imported.find(self.sample) if imported else self.folder / VIDEO

    def frames(self, video: Path) -> Source:
        """What is scored of a video."""
        if self.method.imported and self.method.table.trim_tail:
            return Trimmed(video, self.sample.task.frames)
        return video

    def input_image(self, closure_reference: str | None) -> Path | None:
        """What closure compares the last frame with, given the config's choice. None means frame 0."""
        if closure_reference == "frame0":
            return None
        if not self.method.imported:
            return self.folder / INPUT_IMAGE
        if beside_video := self.method.imported.input_image(self.sample):
            return beside_video
        return self.sample.first_frame() if closure_reference == "input" else None

    def request(self) -> Request:
        sample = self.sample
        assert self.seed is not None
        image, seed = first_frame(sample.first_frame()), sample_seed(self.seed, sample.id)
        request = Request(image, sample.prompt(), sample.trajectory(), sample.lens(), seed, sample.id, sample.mode)
        return shaped(request, self.method, sample)

    @cached_property
    def extras(self) -> Extras:
        faults = []

        def optional(read: Callable[[], T]) -> T | None:
            try:
                return read()
            except InputError as error:
                if not isinstance(error, MissingInput):
                    faults.append(f"scored without this file: {error}")
                return None

        sample = self.sample
        found = optional(sample.prompt), optional(lambda: commanded_path(self.method, sample)), optional(sample.lens)
        return Extras(*found, optional(sample.phase_bounds), list(dict.fromkeys(faults)))


@dataclass(frozen=True, eq=False)
class Series:
    """One method on one suite: a folder of results."""

    suite: Suite
    method: Method
    listing: Listing
    seeds: list[int | None]
    folder: Path

    @property
    def name(self) -> str:
        return f"{self.suite.name}/{self.method.name}"

    def case(self, sample: Sample, seed: int | None) -> CaseSpec:
        """The first seed has the paper's layout."""
        place = sample.id if seed == self.seeds[0] else f"{sample.id}/seed_{seed}"
        return CaseSpec(self.suite.name, self.method, sample, seed, self.folder, place)

    @cached_property
    def cases(self) -> list[CaseSpec]:
        """Seed by seed, so that a run that is cut short has whole seeds."""
        return [self.case(sample, seed) for seed in self.seeds for sample in self.listing.samples]

    def has_videos(self) -> bool:
        """Whether there is any to generate or to score."""
        imported, samples = self.method.imported, self.listing.samples
        return imported.has_any(self.suite.name, samples) if imported else bool(samples)
