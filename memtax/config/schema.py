"""The keys of memtax.toml."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, model_validator

from memtax.config.extensions import (
    DatasetTable,
    MetricTable,
    ProfileTable,
    TaskTable,
    check_suite_names,
    checked_metrics,
    checked_profiles,
    checked_tasks,
)
from memtax.config.gates import Threshold, Tolerance
from memtax.config.methods import MethodTable, check_seeds, checked_methods
from memtax.config.values import Listed, Location, Seeded, Table, one_of, spelling
from memtax.core.errors import suggest
from memtax.core.protocol import Side
from memtax.metrics.catalog import BUILT_IN as BUILT_IN_METRICS
from memtax.metrics.columns import columns_of
from memtax.metrics.profiles import PROFILES, Profile
from memtax.metrics.scores import METRICS
from memtax.metrics.settings import in_order
from memtax.store.saved_run import tolerance_names


class CasmTurns(Table):
    """Which way each closure task turns first."""

    A: Annotated[Side, one_of("left", "right")] = "right"
    OV: Annotated[Side, one_of("left", "right")] = "right"


class Data(Table):
    demo: bool = False
    casm: Location | None = None
    casm_samples: Location | None = None
    casm_turns: CasmTurns = CasmTurns()
    memobench: Location | None = None
    memobench_clips: Annotated[list[str], Field(min_length=1), Listed] | None = None
    memobench_units: Annotated[str, one_of("m", "cm")] = "m"
    memobench_axes: str = "x,y,z"

    @model_validator(mode="after")
    def _consistent(self) -> Data:
        if self.demo and (self.casm or self.casm_samples or self.memobench):
            raise ValueError("`demo = true` takes the place of the datasets. Remove it, or remove their paths")
        if self.casm and not self.casm_samples:
            raise ValueError("`casm` needs `casm_samples`, a sample list. Write one with `memtax subset`")
        return self


class Config(Seeded):
    out: Location = Field(default="results", validate_default=True)
    profiles: Annotated[dict[str, ProfileTable], AfterValidator(checked_profiles)] = {}
    profile: str = "memtax"
    closure_reference: Annotated[Literal["input", "frame0"], one_of("input", "frame0")] | None = None
    custom_metrics: Annotated[dict[str, MetricTable], AfterValidator(checked_metrics)] = {}
    metrics: Annotated[list[str], Field(min_length=1), Listed] = Field(default=list(METRICS))
    revisit_gain: bool = True
    lossless: bool = True
    on_change: Annotated[Literal["ask", "generate"], one_of("ask", "generate")] = "ask"
    camera_check: bool = True
    kernels: Annotated[Literal["fast", "reference"], one_of("fast", "reference")] = "fast"
    score_device: Annotated[str, one_of("auto", "cpu")] = "auto"
    baseline: Location | None = None
    tolerance: Tolerance = Tolerance()
    data: Data = Data()
    tasks: Annotated[dict[str, TaskTable], AfterValidator(checked_tasks)] = {}
    datasets: dict[str, DatasetTable] = {}
    methods: Annotated[dict[str, MethodTable], AfterValidator(checked_methods)] = {}
    threshold: Annotated[list[Threshold], Listed] = []

    @model_validator(mode="after")
    def _consistent(self) -> Config:
        check_suite_names([*self.tasks, *self.datasets])
        for name, task in self.tasks.items():
            if not (task.images or self.data.casm_samples or self.data.demo):
                raise ValueError(
                    f"tasks.{name}: it has no pictures to start from. Set `images` to a folder of them, "
                    "or `casm_samples` under [data]"
                )
        for name, table in self.methods.items():
            check_seeds(name, table, self.seeds_of(table))
        wanted = self.metrics if "metrics" in self.model_fields_set else [*METRICS, *self.custom_metrics]
        known = [*BUILT_IN_METRICS, *self.custom_metrics]
        metrics = [_spelt(f"metrics #{number}", name, known) for number, name in enumerate(wanted, 1)]
        profile = _spelt("profile", self.profile, [*PROFILES, *self.profiles])
        columns = columns_of(dict.fromkeys(known, "higher"), phases=False, gains=True, camera=True, costs=True)
        for scope, margins in self.tolerance:
            for name in margins:
                if name not in tolerance_names(columns):
                    raise ValueError(f"tolerance.{scope}: unknown key '{name}'. {suggest(name, columns)}")
        # The model is frozen, so plain assignment would raise.
        vars(self).update(metrics=in_order(metrics), profile=profile)
        return self

    def scoring_profile(self) -> Profile:
        return PROFILES.get(self.profile) or self.profiles[self.profile].profile(self.profile)

    def seeds_of(self, method: MethodTable) -> list[int]:
        return method.given_seeds or self.given_seeds or [self.seed]


def _spelt(where: str, value: str, names: list[str]) -> str:
    try:
        return spelling(value, names)
    except ValueError as error:
        raise ValueError(f"{where}: {error}") from None


Table.top_level = set(Config.model_fields)
