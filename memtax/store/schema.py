"""The stored formats: a sample's metrics.json, generation.json and problem.json, and a method's manifest.json."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from pydantic import AfterValidator, PlainSerializer, ValidationError, model_validator

from memtax.core.errors import InputError, MemtaxError
from memtax.core.files import encodable
from memtax.core.played import PlayedFrames
from memtax.core.protocol import PHASES, Task, modes_of
from memtax.core.records import Record
from memtax.core.secrets import hide, real_secrets_in
from memtax.core.text import read_bytes
from memtax.metrics.catalog import BUILT_IN
from memtax.metrics.columns import CYCLE_PHASES, GAIN_COLUMN, Column, columns_of
from memtax.metrics.memory import GAIN_VERSION
from memtax.metrics.metric import Better, Scope
from memtax.metrics.scores import Revisits, Scores
from memtax.models.description import Labels
from memtax.store.legacy import as_codes, frames_once_played, rename_facts, with_secrets_noted
from memtax.store.values import context_length, words_of_command

FORMAT_VERSION = 4
"""Each format only adds keys to the one before, so one reader serves them all."""
KEY_RULE = 4
"""How a fingerprint and `loaded` are made. `memtax.run.reuse.older` upgrades those of earlier rules."""
MAX_STORED_BYTES = 64 * 2**20
_YAW_POINTS = 49
SCORED_WITHOUT = "scored without this file"
"""How a result's note on a broken file of its sample begins."""

NO_LONGER_IN_CONFIG = "no longer has it"
"""How the notice of a method that was taken out of the config ends. The config's name comes before."""

StoredT = TypeVar("StoredT", bound="Stored")
Text = Annotated[str, AfterValidator(encodable), PlainSerializer(encodable)]
"""What comes from a dataset or a model. Both steps, since `model_copy` validates nothing."""
Definition = Annotated[dict[str, str], AfterValidator(as_codes)]


def is_outdated(column: Column, definition: Mapping[str, str]) -> bool:
    """Whether this column, in scores that were stored with this definition, was measured otherwise than today."""
    return column.kind == "gain" and definition.get("gain_version") != str(GAIN_VERSION)


class NewerFormat(MemtaxError):
    """A later memtax wrote this file. It is not corrupt, so it must not be replaced."""


class _Versioned(Record):
    format_version: int


class Stored(Record):
    """A record that is a file of its own."""

    format_version: int = FORMAT_VERSION

    @classmethod
    def read(cls: type[StoredT], path: Path) -> StoredT:
        content = read_bytes(path, MAX_STORED_BYTES)
        try:
            version = _Versioned.model_validate_json(content).format_version
            if version > FORMAT_VERSION:
                raise NewerFormat(f"{path} has format {version}; this memtax reads {FORMAT_VERSION}. Upgrade memtax.")
            return cls.model_validate_json(content)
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


class Sweep(Record):
    """Where a method stands in a sweep."""

    of: str
    """The name in the config."""
    values: dict[str, Any]


class MethodInfo(Record):
    """What made the videos."""

    kind: Literal["generated", "imported", "released"]
    adapter: str | None = None
    labels: Labels = Labels()
    options: dict[str, Any] = {}
    upstream_commit: str | None = None
    checked_commit: str | None = None
    seed: int | None = None
    lossless: bool | None = None
    fingerprint: dict[str, str] = {}
    """Each thing that shapes all of the method's videos, by name, with its value or digest."""
    key_rule: int = 1
    sweep: Sweep | None = None

    def has_the_table_of(self, other: MethodInfo) -> bool:
        """Seeds aside. From key rule 4 on, a video's `loaded` tells the files apart, so the table's words suffice."""
        has_same_words = (self.adapter, self.options) == (other.adapter, other.options)
        if has_same_words and min(self.key_rule, other.key_rule) >= 4:
            return True
        return self.fingerprint | {"seed": ""} == other.fingerprint | {"seed": ""}

    @model_validator(mode="before")
    @classmethod
    def _without_secrets(cls, fields: Any) -> Any:
        """Also when a record is read, since earlier releases stored them."""
        if not isinstance(fields, dict) or not isinstance(options := fields.get("options", {}), dict):
            return fields
        if not options and " " not in str(fields.get("adapter")):
            return fields
        secrets = real_secrets_in([options, words_of_command(fields.get("adapter"))])
        hidden = {name: hide(fields[name], secrets) for name in ("options", "adapter") if name in fields}
        if isinstance(parts := fields.get("fingerprint"), dict):
            given = {part: text for part, text in parts.items() if part.startswith(("option ", "command"))}
            hidden["fingerprint"] = parts | hide(given, secrets)
        return fields | hidden


class ScoringInfo(Record):
    """How the videos were scored."""

    profile: str
    metrics: list[str]
    camera_check: bool
    definition: Definition = {}
    """Each choice that shapes a score: metric version, resize, SSIM variant, PSNR cap, digest of the LPIPS weights."""
    better: dict[str, Better] = {}
    """The direction of each metric."""
    scopes: dict[str, Scope] = {}
    """Of the metrics that give one number for a video or for a suite."""
    revisit_gain: bool = False
    unmeasured: dict[str, str] = {}
    """Metrics that the config asks for and the run could not measure, with the reason."""
    suite_metrics: dict[str, str] = {}
    """For each metric of a whole suite, a digest of its code. An edit of it scores no video again."""

    def columns(self, *, phases: bool | Sequence[str]) -> dict[str, Column]:
        known = {name: metric.better for name, metric in BUILT_IN.items()} | self.better
        measured = {name: known.get(name, "higher") for name in self.metrics}
        return columns_of(
            measured, phases=phases, gains=self.revisit_gain, camera=self.camera_check, costs=True, scopes=self.scopes
        )


class Kept(Record):
    """A use of `memtax keep` on a video."""

    time: float
    """Seconds since 1970."""
    despite: list[Text]
    """What differed from the method that made it."""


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
    played: PlayedFrames | None = None
    """The frames of the clip that are the reference, unless that is all of it."""
    input_pixels: str | None = None
    """A digest of the input image that closure was scored against. Unlike its file's, it survives being saved again."""
    sample_seed: int | None = None
    loaded: dict[str, str] = {}
    kept: list[Kept] = []
    """These two are as in the generation record."""
    metric_files: dict[str, str] = {}
    """The digest of each file that a custom metric read when it was called, or that its strings name."""
    environment: dict[Text, Text] = {}
    """Library versions, devices and kernels. They explain a result and are part of no key."""

    @property
    def truth(self) -> str | None:
        """What tells the frames that were scored against from any others. None where there was no file to read."""
        reference = self.scored_inputs.get("reference")
        if reference in (None, "frame 0"):
            return None
        return reference if self.played else f"{reference}{frames_once_played(self.scored_inputs)}"

    @property
    def context(self) -> int:
        """How many frames of context the model was given."""
        return context_length(self.scored_inputs)


class Result(Stored, Scores):
    """One sample's metrics.json."""

    suite: str
    method: str
    sample: str
    mode: str
    prompt: Text | None
    scene: Text | None
    start_frame: int | None
    hfov: float | None
    video: Text
    """The scored video or frame folder: a name in the sample's folder, or an absolute path if it was imported."""
    reference_end: Text | None
    """The image that the last frame was compared with, or the video that ends on it. None if that was frame 0."""
    timings: Timings
    notes: list[Text] = []
    warnings: list[Text] = []
    provenance: Provenance

    @model_validator(mode="after")
    def _with_facts_renamed(self) -> Result:
        rename_facts(self.provenance.environment, self.format_version)
        return self

    @property
    def revisits_to_show(self) -> Revisits:
        """`revisits`, or an empty one where there is none or it is outdated, since its pairs then mean other things."""
        if self.revisits is None or is_outdated(GAIN_COLUMN, self.provenance.scoring.definition):
            return Revisits(version=GAIN_VERSION)
        return self.revisits

    def get(self, name: str) -> float | None:
        if name == "generate_s":
            return self.timings.generate_s
        if name == "peak_gpu_gib":
            return self.timings.peak_gpu_bytes and self.timings.peak_gpu_bytes / 2**30
        return super().get(name)


class MethodVersion(Record):
    """A version of a method that gives a video's frames."""

    method: MethodInfo
    loaded: dict[str, str]


class Generation(Stored):
    """The record beside a generated video."""

    generation_key: str
    inputs: dict[str, str]
    """Digests of the first frame, the prompt, the poses and the lens."""
    given_pixels: str | None = None
    """A digest of the first frame and the context. Unlike their file's, it survives a change to the rest of a clip."""
    method: MethodInfo
    video_digest: str
    video_bytes: int
    created: float
    """Seconds since 1970."""
    timings: Timings
    environment: dict[Text, Text]
    loaded: dict[str, str] = {}
    """What the model depends on besides its fingerprint. `memtax.run.dependencies.entries` explains the entries."""
    trimmed_frames: int = 0
    kept: list[Kept] = []
    other_keys: list[MethodVersion] = []
    """The versions that `memtax keep` has declared to give the same frames."""

    @model_validator(mode="before")
    @classmethod
    def _with_secrets_noted(cls, fields: Any) -> Any:
        return with_secrets_noted(fields)

    @model_validator(mode="after")
    def _with_facts_renamed(self) -> Generation:
        rename_facts(self.environment, self.format_version)
        return self

    @property
    def version(self) -> MethodVersion:
        return MethodVersion(method=self.method, loaded=self.loaded)


class Origin(Stored):
    """The record beside a video in a bundle: what only the run that generated it could know."""

    timings: Timings = Timings()
    environment: dict[Text, Text] = {}
    lossless: bool | None = None


class ManifestEntry(Record):
    sample: str
    mode: str


class TaskInfo(Record):
    """Enough of a task to explain it without the config."""

    frames: int
    closure_frame: int | None = None
    """None where each frame is compared with its ground truth."""
    yaw: list[float] = []
    """A closure task's turn to the right in degrees, at evenly spread frames."""
    cycle: bool = False
    """Whether its ground truth is a clip played out and back, which gives the phases `out` and `back`."""
    returns: bool = False
    """Whether each video is meant to end where it began, whatever its length."""

    @classmethod
    def of(cls, task: Task) -> TaskInfo:
        if task.image_only:
            return cls(frames=task.frames, closure_frame=task.frames - 1, returns=task.returns)
        if task.poses is None:
            return cls(frames=task.frames, cycle=task.cycle, returns=task.returns)
        yaw = np.degrees(np.unwrap(np.arctan2(task.poses[:, 0, 2], task.poses[:, 2, 2])))
        points = yaw[np.linspace(0, task.frames - 1, _YAW_POINTS).round().astype(int)]
        # Adding 0 turns -0.0 into 0.0.
        rounded = points.round(1) + 0
        return cls(frames=task.frames, closure_frame=task.closure_frame % task.frames, yaw=rounded.tolist())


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
    earlier_keys: list[str] = []
    """Only in format 2: what format 1 called the same settings."""
    seeds: list[int] = []
    """Empty unless there are several."""
    tasks: dict[str, TaskInfo] = {}
    config: str | None = None
    """The name of the config's file."""
    loaded: dict[str, str] = {}
    """What the method's videos depend on, with its values in the latest run. A result that disagrees is left out."""

    @property
    def name(self) -> str:
        return f"{self.suite}/{self.method}"

    @property
    def modes(self) -> list[str]:
        """The tasks that the sample list has, in the suite's order."""
        listed = dict.fromkeys(entry.mode for entry in self.samples)
        return [mode for mode in dict.fromkeys([*modes_of(self.suite), *self.tasks, *listed]) if mode in listed]

    @property
    def columns(self) -> dict[str, Column]:
        if self.suite == "memobench":
            return self.scoring.columns(phases=PHASES)
        return self.scoring.columns(phases=CYCLE_PHASES if any(task.cycle for task in self.tasks.values()) else ())

    def place(self, sample: str, seed: int | None = None) -> str:
        """Where a case's files are in the method's folder. The first seed has the paper's layout."""
        return f"{sample}/seed_{seed}" if seed in self.seeds[1:] else sample


class SuiteScore(Record):
    value: float
    """With several seeds, the mean over them."""
    samples: int
    key: str
    """Of the metric's code, and of the videos and references that it was given."""
    metric_files: dict[str, str] = {}
    """As in a result's provenance."""


class SuiteScores(Stored):
    """A method folder's suite_scores.json."""

    scores: dict[str, SuiteScore]


class Notice(Stored):
    """A method folder's notice.json: why a run that did not select the method found its results out of date."""

    reason: Text


class Problem(Stored):
    """A sample's problem.json: why it has no usable result."""

    reason: Annotated[Text, AfterValidator(hide)]
    voids: str | None
    """The scoring key of the metrics.json that must not be used, if there was one."""
