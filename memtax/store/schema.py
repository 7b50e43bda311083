"""The stored formats: a sample's metrics.json, generation.json and problem.json, and a method's manifest.json."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from memtax.core.errors import InputError, MemtaxError
from memtax.metrics.scores import CameraCheck, PerFrame, Phase
from memtax.models.description import Labels

FORMAT_VERSION = 1

StoredT = TypeVar("StoredT", bound="Stored")


class NewerFormat(MemtaxError):
    """A later memtax wrote this file. It is not corrupt, so it must not be replaced."""


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class _Versioned(Record):
    format_version: int


class Stored(Record):
    """A record that is a file of its own."""

    format_version: int = FORMAT_VERSION

    @classmethod
    def read(cls: type[StoredT], path: Path) -> StoredT:
        try:
            content = path.read_bytes()
            version = _Versioned.model_validate_json(content).format_version
            if version > FORMAT_VERSION:
                raise NewerFormat(f"{path} has format {version}; this memtax reads {FORMAT_VERSION}. Upgrade memtax.")
            return cls.model_validate_json(content)
        except OSError as error:
            raise InputError(f"{path}: cannot read ({error.strerror}). Check the path.") from error
        except ValidationError as error:
            first = error.errors()[0]
            cause = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
            raise InputError(f"{path} is corrupt or was not written by memtax ({cause}).") from error


class Timings(Record):
    """Seconds and bytes from the run that did the work. None where nothing was measured, as for imported videos."""

    load_s: float | None = None
    generate_s: float | None = None
    score_s: float | None = None
    peak_gpu_bytes: int | None = None


class MethodInfo(Record):
    """What made the videos."""

    kind: Literal["generated", "imported"]
    adapter: str | None = None
    labels: Labels = Labels()
    options: dict[str, Any] = {}
    upstream_commit: str | None = None
    checked_commit: str | None = None
    seed: int | None = None
    lossless: bool | None = None
    fingerprint: dict[str, str] = {}
    """Each thing that shapes all of the method's videos, by name, with its value or digest."""


class ScoringInfo(Record):
    """How the videos were scored."""

    profile: str
    metrics: list[str]
    camera_check: bool
    definition: dict[str, str] = {}
    """Each choice that shapes a score: metric version, resize, SSIM variant, PSNR cap, digest of the LPIPS weights."""


class Provenance(Record):
    protocol_version: int
    method: MethodInfo
    scoring: ScoringInfo
    settings_key: str
    """Equals the manifest's while the result is current."""
    generation_key: str | None
    scoring_key: str
    scored_inputs: dict[str, str] = {}
    """Digests of the video, the reference and the rest of what was scored."""
    input_pixels: str | None = None
    """A digest of the input image that closure was scored against. Unlike its file's, it survives being saved again."""
    sample_seed: int | None = None
    environment: dict[str, str] = {}
    """Library versions, devices and kernels. They explain a result and are part of no key."""


class Result(Stored):
    """One sample's metrics.json."""

    suite: str
    method: str
    sample: str
    mode: str
    psnr: float | None
    ssim: float | None
    lpips: float | None
    frames: int
    prompt: str | None
    scene: str | None
    start_frame: int | None
    hfov: float | None
    comparison: Literal["all", "closure"]
    closure_reference: Literal["input", "frame0"] | None
    reference_frames: int | None
    capped_frames: int
    size: tuple[int, int]
    video: str
    """The scored video or frame folder: a name in the sample's folder, or an absolute path if it was imported."""
    reference_end: str | None
    """The image that the last frame was compared with, or the video that ends on it. None if that was frame 0."""
    camera: CameraCheck | None
    phases: dict[str, Phase]
    timings: Timings
    notes: list[str] = []
    provenance: Provenance
    per_frame: PerFrame


class Generation(Stored):
    """The record beside a generated video."""

    generation_key: str
    inputs: dict[str, str]
    """Digests of the first frame, the prompt, the poses and the lens."""
    method: MethodInfo
    video_digest: str
    video_bytes: int
    created: float
    """Seconds since 1970."""
    timings: Timings
    environment: dict[str, str]


class ManifestEntry(Record):
    sample: str
    mode: str


class Manifest(Stored):
    """The sample list and settings that a method folder's summaries stand for."""

    suite: str
    method: str
    settings_key: str
    method_info: MethodInfo
    scoring: ScoringInfo
    demo: bool = False
    """Whether the data is memtax's rendered world, and not the real dataset."""
    samples: list[ManifestEntry]
    absent: list[str] = []
    """Samples that the dataset lists but the download lacks."""


class Problem(Stored):
    """A sample's problem.json: why it has no usable result."""

    reason: str
    voids: str | None
    """The scoring key of the metrics.json that must not be used, if there was one."""
