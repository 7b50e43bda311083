"""The tables that add a metric, a profile, a task or a dataset."""

from __future__ import annotations

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from memtax.config.values import Listed, Location, Real, Table, one_of
from memtax.core.errors import suggest
from memtax.core.protocol import CHUNK, MOST_FRAMES, PHASES, SUITES, TASKS
from memtax.core.records import Number
from memtax.datasets.pose_files import CONVENTIONS, PoseOptions
from memtax.datasets.poses import checked_angle
from memtax.datasets.turns import READY_MADE
from memtax.media.limits import MAX_SIDE
from memtax.metrics.catalog import BUILT_IN as BUILT_IN_METRICS
from memtax.metrics.columns import CAMERA_COLUMNS, COST_COLUMNS, CYCLE_PHASES
from memtax.metrics.metric import Better, Scope
from memtax.metrics.profiles import FILTERS, PROFILES, SSIM_VARIANTS, STRETCHED_SIZE, Profile
from memtax.metrics.scores import FLAGS
from memtax.store.schema import Result

# The other columns of the CSVs, and the other properties of a JUnit case.
_COLUMNS = (
    "group scored expected absent note seed seeds reused one_minus_lpips hfov_group camera_flag peak_turn_deg "
    "commanded_turn_deg flags first last frame reference_frame details"
)
# Each suite and task is a pytest marker and a word for `-k`.
_MARKERS = "all and or not skip skipif xfail parametrize usefixtures filterwarnings tryfirst trylast benchmark gpu"


class MetricTable(Table):
    function: str
    better: Annotated[Better, one_of("higher", "lower")]
    scope: Annotated[Scope, one_of("frame", "video", "suite")] = "frame"
    watch: Annotated[list[Location], Listed] = []

    @model_validator(mode="after")
    def _names_a_function(self) -> MetricTable:
        source, _, name = self.function.rpartition(":")
        if not name.isidentifier() or not (source.endswith(".py") or all(map(str.isidentifier, source.split(".")))):
            raise ValueError(f'`function` is {self.function!r}. Give "file.py:function" or "module:function"')
        return self


def _profile_size(value: object) -> object:
    if isinstance(value, str) and value.strip().lower() == "native":
        return None
    if isinstance(value, list) and len(value) == 2:
        sides = value
    elif type(value) is int:
        sides = [value]
    else:
        raise ValueError(f'expected [width, height], the most for the long side, or "native", but got {value!r}')
    if not all(side in range(1, MAX_SIDE // 2 + 1) and side is not True for side in sides):
        raise ValueError(f"expected whole numbers from 1 to {MAX_SIDE // 2}, but got {value!r}")
    return value


class ProfileTable(Table):
    size: Annotated[tuple[int, int] | int | None, BeforeValidator(_profile_size)] = STRETCHED_SIZE
    """One number is the most for each video's long side, and None is its own size."""
    filter: Annotated[str, one_of(*FILTERS)] = "bicubic"
    ssim: Annotated[str, one_of(*SSIM_VARIANTS)] = "rgb-uniform"

    def profile(self, name: str) -> Profile:
        return Profile(name, self.size or "native", self.filter, self.ssim)


class _PoseKeys(Table):
    pose_convention: Annotated[str, one_of(*CONVENTIONS)] = CONVENTIONS[0]
    pose_scale: Annotated[float, Field(gt=0, le=1e6), Number] = 1.0

    def pose_options(self, table: str) -> PoseOptions:
        return PoseOptions(table, self.pose_convention, self.pose_scale)


class TaskTable(_PoseKeys):
    yaw: Annotated[list[Real], Field(min_length=2, max_length=MOST_FRAMES // CHUNK + 1)] | None = None
    poses: Location | None = None
    images: Location | None = None
    hfov: Annotated[Real, AfterValidator(checked_angle)] | None = None

    @model_validator(mode="after")
    def _one_path(self) -> TaskTable:
        if self.yaw and self.poses:
            raise ValueError("`yaw` and `poses` each give the whole path. Remove one of them")
        if not self.poses and self.model_fields_set & _PoseKeys.model_fields.keys():
            raise ValueError("`pose_convention` and `pose_scale` say how to read `poses`. Give it, or remove them")
        if self.hfov and not self.images:
            raise ValueError("`hfov` is the lens of `images`. Give them, or remove it: CASM's samples have their own")
        return self


class DatasetTable(_PoseKeys):
    clips: Location
    frames: Annotated[int, Field(ge=8, le=MOST_FRAMES), Number] = 3 * CHUNK
    stride: Annotated[int, Field(ge=1), Number] | None = None
    cycle: bool = False
    returns: bool = False
    context: Annotated[int, Field(ge=0, le=MOST_FRAMES), Number] = 0


def checked_metrics(metrics: dict[str, MetricTable]) -> dict[str, MetricTable]:
    for name in metrics:
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
            raise ValueError(f"the name {name!r} becomes a column's. Use up to 40 lower-case letters, digits and _")
        if _is_taken(name, metrics):
            raise ValueError(f"results have a use for the name '{name}' already. Rename it, as in my_{name}_score")
    return metrics


def _is_taken(name: str, metrics: dict[str, MetricTable]) -> bool:
    """Whether results have a field or a column of this name, or may derive one from another metric."""
    prefix, _, rest = name.partition("_")
    return (
        name in (*BUILT_IN_METRICS, *FLAGS, *_COLUMNS.split(), *Result.model_fields)
        or hasattr(Result, name)
        or any(name == column.name for column in (*CAMERA_COLUMNS, *COST_COLUMNS))
        or (prefix in (*CYCLE_PHASES, "aligned") and rest in (*BUILT_IN_METRICS, *metrics))
        or name.startswith((*PHASES, "revisit", "model_"))
        or name.endswith(("_sd", "_samples"))
    )


def checked_profiles(profiles: dict[str, ProfileTable]) -> dict[str, ProfileTable]:
    for name in profiles:
        if name.lower() in PROFILES:
            raise ValueError(f"'{name}' is built in, and never changes. Rename yours")
    return profiles


def checked_tasks(tasks: dict[str, TaskTable]) -> dict[str, TaskTable]:
    for name, task in tasks.items():
        if not (task.yaw or task.poses) and name not in READY_MADE:
            raise ValueError(f"'{name}' needs `yaw` or `poses`, as it is not ready-made. {suggest(name, READY_MADE)}")
    return tasks


def check_suite_names(names: list[str]) -> None:
    taken = [name.casefold() for name in (*SUITES, *TASKS, *_MARKERS.split())]
    for name in names:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,39}", name):
            raise ValueError(f"the suite {name!r} becomes a marker. Use up to 40 letters, digits and _")
        if name.casefold() in taken or name.casefold().startswith(("casm_test", "memobench_")):
            raise ValueError(f"the name '{name}' is taken, by a suite, a task or pytest. Rename that task or dataset")
        taken.append(name.casefold())
