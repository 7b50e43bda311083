"""What a case is before it runs: its files, and what says whether they are current."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from memtax.core.camera import Lens, Poses
from memtax.core.errors import InputError, MemtaxError, MissingInput
from memtax.core.protocol import Request, sample_seed
from memtax.datasets.sample import Sample
from memtax.media.folders import INPUT_IMAGE, frame_files
from memtax.media.read import Source, Trimmed, first_frame
from memtax.run.loaded import Loaded
from memtax.store.digests import changes, key_of
from memtax.store.layout import METRICS_FILE
from memtax.store.schema import MethodInfo, Result
from memtax.store.takes import GENERATION, VIDEO, Take

if TYPE_CHECKING:
    from memtax.run.series import Series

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
    series: Series
    sample: Sample
    seed: int | None
    """The run's seed. Imported videos have none."""

    @property
    def place(self) -> str:
        """Its folder in the method's. The first seed has the paper's layout."""
        return self.sample.id if self.seed == self.series.seeds[0] else f"{self.sample.id}/seed_{self.seed}"

    @cached_property
    def name(self) -> str:
        return f"{self.series.name}/{self.place}"

    @cached_property
    def folder(self) -> Path:
        return self.series.folder / self.place

    @cached_property
    def method_info(self) -> MethodInfo:
        return self.series.identity.at_seed(self.seed)

    def video(self) -> Path:
        return self.series.imported.find(self.sample) if self.series.imported else self.folder / VIDEO

    def frames(self, video: Path) -> Source:
        """What is scored of a video."""
        trims = self.series.imported and self.series.method.table.trim_tail
        return Trimmed(video, self.sample.task.frames) if trims else video

    def input_image(self) -> Path | None:
        """What closure compares the last frame with. None means frame 0."""
        wanted, imported = self.series.plan.config.closure_reference, self.series.imported
        if wanted == "frame0":
            return None
        if not imported:
            return self.folder / INPUT_IMAGE
        return imported.input_image(self.sample) or (self.sample.first_frame() if wanted == "input" else None)

    def request(self) -> Request:
        sample = self.sample
        assert self.seed is not None
        image, seed = first_frame(sample.first_frame()), sample_seed(self.seed, sample.id)
        return Request(image, sample.prompt(), sample.trajectory(), sample.lens(), seed, sample.id, sample.mode)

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
        found = optional(sample.prompt), optional(sample.trajectory), optional(sample.lens)
        return Extras(*found, optional(sample.phase_bounds), list(dict.fromkeys(faults)))

    @cached_property
    def inputs(self) -> dict[str, str]:
        """What a model is given. Reading it refuses a bad sample before any GPU time is spent."""
        return {
            "first frame": self._digest(self.sample.first_frame()),
            "prompt": key_of(self.sample.prompt()),
            "poses": _poses_key(self.sample.trajectory()),
            "lens": _lens_key(self.sample.lens()),
        }

    @cached_property
    def generation_key(self) -> str | None:
        return None if self.series.imported else self._key_of(self.method_info)

    def unlike(self, take: Take, method: MethodInfo, key: str | None, loaded: Mapping[str, str]) -> list[str]:
        """How a video differs from the one that is wanted, given its method, generation key and loaded files."""
        changed = self.series.identity.changes_since(method, self.seed, take.made_at)
        changed = changed or Loaded(self.series.method, self.series.plan).changes(loaded)
        if key is None or self.series.imported or key == self._key_of(method):
            return changed
        record = take.generation()
        return changed + ((record and changes(record.inputs, self.inputs)) or ["the sample's inputs"])

    def scored_inputs(self, video: Path, *, afresh: bool = False) -> dict[str, str]:
        """What the scores are made from. A process looks at each ground truth once, unless asked to look `afresh`."""
        if not self.sample.task.closure:
            known, place = self.series.plan.truth_digests, (self.series.suite.name, self.sample.id)
            if afresh or place not in known:
                known[place] = self._digest(self.sample.ground_truth())
            truth = known[place]
        elif image := self.input_image():
            truth = self._digest(image) if image.exists() else "absent"
        else:
            truth = "frame 0"
        extras = self.extras
        return {
            "video": self._digest(video),
            "reference": truth,
            "phase bounds": str(extras.phase_bounds),
            "poses": "none" if extras.poses is None else _poses_key(extras.poses),
            "lens": "none" if extras.lens is None else _lens_key(extras.lens),
        }

    def scoring_key(self, scored_inputs: dict[str, str]) -> str:
        return key_of([scored_inputs, self.series.manifest.settings_key, self.generation_key])

    def stored(self) -> Result | None:
        """The result in the folder, current or not. A corrupt one raises InputError."""
        path = self.folder / METRICS_FILE
        return Result.read(path) if path.exists() else None

    def outdated(self, result: Result) -> str | None:
        """Why a stored result does not stand for the files and settings of today, or None if it does."""
        old, current = result.provenance, Take(self.folder / VIDEO, self.folder / GENERATION)
        try:
            changed = self.unlike(current, old.method, old.generation_key, old.loaded)
            changed += self.series.rescored_for(old.scoring)
            changed += changes(old.scored_inputs, self.scored_inputs(self.video()))
        except MemtaxError as error:
            return str(error)
        changed += ["the sample"] * ((result.sample, result.mode) != (self.sample.id, self.sample.mode))
        return f"{', '.join(dict.fromkeys(changed))} changed" if changed else None

    def _key_of(self, method: MethodInfo) -> str:
        return key_of([method.fingerprint, self.inputs, self.sample.id])

    def _digest(self, source: Path | tuple[Path, ...]) -> str:
        digests = self.series.plan.digests
        if isinstance(source, Path) and not source.is_dir():
            return digests.of(source)
        return key_of(digests.each(frame_files(source) if isinstance(source, Path) else source))


def _poses_key(poses: Poses) -> str:
    # In single precision and whole micrometres, so that another machine's last digits do not redo a rollout.
    return key_of((poses.astype("float32").astype("float64") * 1e6).round().astype("int64").tolist())


def _lens_key(lens: Lens) -> str:
    return "{hfov:.4f}° × {vfov:.4f}°".format(**asdict(lens))
