"""One method on one sample: its files, and the two keys that say whether they are current. Nothing here decodes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from memtax.core.camera import Lens, Poses
from memtax.core.errors import InputError, MemtaxError, MissingInput
from memtax.datasets.sample import Sample
from memtax.media.folders import INPUT_IMAGE, frame_files
from memtax.media.read import Source
from memtax.run.plan import Track
from memtax.store.digests import changes, key_of
from memtax.store.layout import METRICS_FILE
from memtax.store.schema import Result
from memtax.store.takes import VIDEO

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
class Subject:
    track: Track
    sample: Sample

    @property
    def name(self) -> str:
        return f"{self.track.name}/{self.sample.id}"

    @property
    def folder(self) -> Path:
        return self.track.folder / self.sample.id

    def video(self) -> Path:
        return self.track.imported.find(self.sample) if self.track.imported else self.folder / VIDEO

    def input_image(self) -> Path | None:
        """What closure compares the last frame with. None means frame 0."""
        return self.track.imported.input_image(self.sample) if self.track.imported else self.folder / INPUT_IMAGE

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
        if self.track.imported:
            return None
        return key_of([self.track.manifest.method_info.fingerprint, self.inputs, self.sample.id])

    def scored_inputs(self, video: Path) -> dict[str, str]:
        """What the scores are made from."""
        if not self.sample.task.closure:
            reference = self._digest(self.sample.ground_truth())
        elif image := self.input_image():
            reference = self._digest(image) if image.exists() else "absent"
        else:
            reference = "frame 0"
        extras = self.extras
        return {
            "video": self._digest(video),
            "reference": reference,
            "phase bounds": str(extras.phase_bounds),
            "poses": "none" if extras.poses is None else _poses_key(extras.poses),
            "lens": "none" if extras.lens is None else _lens_key(extras.lens),
        }

    def scoring_key(self, scored_inputs: dict[str, str]) -> str:
        return key_of([scored_inputs, self.track.manifest.settings_key, self.generation_key])

    def stored(self) -> Result | None:
        """The result in the folder, current or not. A corrupt one raises InputError."""
        path = self.folder / METRICS_FILE
        return Result.read(path) if path.exists() else None

    def outdated(self, result: Result) -> str | None:
        """Why a stored result does not stand for the files and settings of today, or None if it does."""
        try:
            inputs = self.scored_inputs(self.video())
            if result.provenance.scoring_key == self.scoring_key(inputs):
                return None
        except MemtaxError as error:
            return str(error)
        old, new = result.provenance, self.track.manifest
        changed = [
            *changes(old.method.fingerprint, new.method_info.fingerprint),
            *changes({"profile": old.scoring.profile}, {"profile": new.scoring.profile}),
            *changes({"metrics": ",".join(old.scoring.metrics)}, {"metrics": ",".join(new.scoring.metrics)}),
            *changes(old.scored_inputs, inputs),
        ]
        changed = changed or changes(old.scoring.definition, new.scoring.definition) or ["the sample's inputs"]
        return f"{', '.join(changed)} changed"

    def _digest(self, source: Source) -> str:
        digests = self.track.plan.digests
        if isinstance(source, Path) and not source.is_dir():
            return digests.of(source)
        return key_of(digests.each(frame_files(source) if isinstance(source, Path) else source))


def _poses_key(poses: Poses) -> str:
    # In single precision and whole micrometres, so that another machine's last digits do not redo a rollout.
    return key_of((poses.astype("float32").astype("float64") * 1e6).round().astype("int64").tolist())


def _lens_key(lens: Lens) -> str:
    return "{hfov:.4f}° × {vfov:.4f}°".format(**asdict(lens))
