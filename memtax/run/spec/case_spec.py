"""The cases of a run. They are plain values: what a run shares is in its `Context`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from memtax.core.camera import Lens, Poses
from memtax.core.errors import InputError, MissingInput
from memtax.core.protocol import Request, sample_seed
from memtax.datasets.sample import Listing, Sample
from memtax.datasets.suite import Suite
from memtax.media.echo import starts_with_context
from memtax.media.folders import INPUT_IMAGE
from memtax.media.read import Picked, Source, Trimmed, count_frames, name_of, read_frames
from memtax.run.spec.method import Method
from memtax.run.spec.shaping import commanded_path, shaped
from memtax.store.schema import SCORED_WITHOUT
from memtax.store.videos import VIDEO

T = TypeVar("T")

_LEAST_SURPLUS_ALLOWED = 8
"""Frames. A longer video may have an eighth of its length to spare."""


class CaseId(NamedTuple):
    """The parts of a case's name, which is `suite/method/sample`, with `/seed_N` for a later seed."""

    suite: str
    method: str
    sample: str

    @classmethod
    def parse(cls, name: str) -> CaseId:
        return cls(*name.split("/")[:3])

    @property
    def series_name(self) -> str:
        return f"{self.suite}/{self.method}"


def series_names(case_names: Iterable[str]) -> set[str]:
    return {CaseId.parse(name).series_name for name in case_names}


@dataclass(frozen=True)
class Extras:
    """What scoring can do without. A download may lack any of it."""

    prompt: str | None
    poses: Poses | None
    lens: Lens | None
    phase_bounds: tuple[int, int] | None
    context: tuple[Source, Poses] | None
    """The frames that the model is given, up to its first, and their poses."""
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
        if not imported:
            return self.folder / VIDEO
        if self.method.made_elsewhere:
            return imported.find(self.sample)
        video = imported.root / self.method_folder.name / self.place / VIDEO
        if not video.is_file():
            raise MissingInput(f"{video}: no such file. The bundle's README.md names what it was made without.")
        return video

    def frames(self, video: Path) -> Source:
        """What is scored of a video."""
        if not self.method.imported:
            return video
        source: Source = video
        if echoed := self.echoed_frames(video):
            source = Picked(video, tuple(range(echoed, count_frames(video))))
        if not self.method.table.trim_tail:
            return source
        sample = self.sample
        if sample.task.closure or not sample.task.any_length or self.method.imported.export_folder(sample):
            return Trimmed(source, sample.frames)
        return _without_surplus(source, sample.frames, count_frames(sample.truth()))

    def echoed_frames(self, video: Path) -> int:
        """How many frames of the context an imported video shows before its first frame."""
        before = self.sample.task.context - 1
        if before < 1 or not self.method.made_elsewhere:
            return 0
        frames, lengths = count_frames(video), (self.sample.frames, count_frames(self.sample.truth()))
        if frames - before < min(lengths):
            return 0
        could_be_a_surplus = before <= _LEAST_SURPLUS_ALLOWED or self.method.table.trim_tail
        if frames - before in lengths and frames not in lengths and not could_be_a_surplus:
            return before
        return before if starts_with_context(video, self.sample.given_frames()) else 0

    @property
    def lens_is_a_guess(self) -> bool:
        """Whether the sample's lens is one that the user did not choose, and the model was not given."""
        source, imported = self.sample.lens_source, self.method.imported
        if source == "stated":
            return False
        if self.method.labels.honours_fov is False:
            return True
        # Videos made elsewhere are taken to follow the protocol, or the inputs that memtax exported.
        if source != "default" or not self.method.made_elsewhere:
            return False
        return not (imported and imported.export_folder(self.sample))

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
        seed, context = sample_seed(self.seed, sample.id), self._context()
        inputs = sample.input_frame(), sample.prompt(), sample.trajectory(), sample.lens()
        request = Request(*inputs, seed, sample.id, sample.mode)
        if context:
            frames, poses = context
            request = replace(request, context_frames=np.stack(list(read_frames(frames))), context_poses=poses)
        return shaped(request, self.method, sample)

    @cached_property
    def extras(self) -> Extras:
        faults = []

        def optional(read: Callable[[], T]) -> T | None:
            try:
                return read()
            except InputError as error:
                if not isinstance(error, MissingInput):
                    faults.append(f"{SCORED_WITHOUT}: {error}")
                return None

        sample = self.sample
        return Extras(
            prompt=optional(sample.prompt),
            poses=optional(lambda: commanded_path(self.method, sample)),
            lens=optional(sample.lens),
            phase_bounds=optional(sample.phase_bounds),
            context=optional(self._context),
            faults=list(dict.fromkeys(faults)),
        )

    def _context(self) -> tuple[Source, Poses] | None:
        poses = self.sample.context_poses()
        return None if poses is None else (self.sample.given_frames(), poses)


def _without_surplus(video: Source, asked: int, truth: int) -> Source:
    """A video of any length is spread over its whole truth, so only frames past the truth's end may be dropped."""
    frames = count_frames(video)

    def is_near(length: int) -> bool:
        return abs(frames - length) <= max(_LEAST_SURPLUS_ALLOWED, length // 8)

    if frames in (asked, truth):
        return video
    if is_near(asked):
        return Trimmed(video, asked)
    if is_near(truth):
        return Trimmed(video, truth)
    if frames < asked:
        return video
    raise InputError(
        f"{name_of(video)}: has {frames} frames, which is neither the {asked} that a model is asked for nor the ground "
        f"truth's {truth}, with a few to spare. If it shows the whole clip, remove `trim_tail`. If not, cut it."
    )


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
