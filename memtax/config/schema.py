"""The keys of memtax.toml."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationInfo,
    model_validator,
)

from memtax.core.errors import suggest
from memtax.core.files import user_path
from memtax.core.protocol import SUITES, TASKS
from memtax.metrics.scores import FLAGS, METRICS
from memtax.models.catalog import BASELINES, BUILT_IN


def locate(path: str | Path, base: Path) -> Path:
    """A path as the user wrote it, made absolute. Links stay: a virtual environment's python is one."""
    joined = base / user_path(path)
    # `..` after a link means the parent of its target, so only the part up to the last `..` is resolved.
    if ".." not in joined.parts:
        return joined
    cut = len(joined.parts) - joined.parts[::-1].index("..")
    return Path(*joined.parts[:cut]).resolve().joinpath(*joined.parts[cut:])


def _located(value: object, info: ValidationInfo) -> Path:
    if not isinstance(value, str) or not value.strip() or re.search(r"[\x00-\x1f]", value):
        raise ValueError(f"expected a path in quotes, with forward slashes, but got {value!r}")
    return locate(value, (info.context or {})["base"])


def _one_of(*names: str) -> BeforeValidator:
    """Accept these names in any letter case, and offer the nearest for any other."""

    def check(value: object) -> str:
        for name in names:
            if str(value).strip().lower() == name.lower():
                return name
        raise ValueError(f"unknown value {value!r}. {suggest(str(value), names)}")

    return BeforeValidator(check)


def _not_a_switch(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("expected a number, but got true or false")
    return value


Location = Annotated[Path, BeforeValidator(_located)]
Listed = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
Number = BeforeValidator(_not_a_switch)
Count = Annotated[int, Field(ge=0), Number]
Seconds = Annotated[float, Field(gt=0), Number]
Margin = Annotated[float, Field(ge=0), Number]


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            raise ValueError(f"expected a table of keys, but got {table!r}")
        for key in table:
            if key not in cls.model_fields:
                misplaced = cls is not Config and key in Config.model_fields
                fix = "It belongs above the first [table]." if misplaced else suggest(key, cls.model_fields)
                raise ValueError(f"unknown key '{key}'. {fix}")
        return table


class Data(Table):
    demo: bool = False
    casm: Location | None = None
    casm_samples: Location | None = None
    memobench: Location | None = None
    memobench_units: Annotated[str, _one_of("m", "cm")] = "m"
    memobench_axes: str = "x,y,z"

    @model_validator(mode="after")
    def _consistent(self) -> Data:
        if self.demo and (self.casm or self.casm_samples or self.memobench):
            raise ValueError("`demo = true` takes the place of the datasets. Remove it, or remove their paths")
        if self.casm and not self.casm_samples:
            raise ValueError("`casm` needs `casm_samples`, a sample list. Write one with `memtax subset`")
        return self


class LabelTable(Table):
    memory: str | None = None
    camera_control: str | None = None
    honours_fov: bool | None = None
    licence: str | None = None


class MethodTable(Table):
    adapter: str | None = None
    videos: Location | None = None
    repo: Location | None = None
    python: str | None = None
    gpus: Count | None = None
    torchrun: bool | None = None
    options: dict[str, JsonValue] = {}
    watch: Annotated[list[Location], Listed] = []
    timeout: Seconds = 4 * 3600
    load_timeout: Seconds = 3600
    labels: LabelTable = LabelTable()

    @model_validator(mode="after")
    def _consistent(self) -> MethodTable:
        unused = sorted(self.model_fields_set - {"videos", "labels"})
        if self.videos and unused:
            raise ValueError(f"`videos` are scored, not generated, so `{unused[0]}` has no effect. Remove one of them")
        return self


class Threshold(Table):
    suite: Annotated[str, _one_of(*SUITES)] | None = None
    method: str | None = None
    mode: Annotated[str, _one_of(*TASKS)] | None = None
    scope: Annotated[Literal["mean", "case"], _one_of("mean", "case")] = "mean"
    min_psnr: Annotated[float, Number] | None = None
    min_ssim: Annotated[float, Number] | None = None
    max_lpips: Annotated[float, Number] | None = None
    max_flags: dict[Annotated[str, _one_of(*FLAGS)], Count] = {}

    @property
    def bounds(self) -> dict[str, float]:
        bounds = zip(METRICS, (self.min_psnr, self.min_ssim, self.max_lpips), strict=True)
        return {metric: bound for metric, bound in bounds if bound is not None}

    @model_validator(mode="after")
    def _has_a_limit(self) -> Threshold:
        if not self.bounds and not self.max_flags:
            raise ValueError("it sets no limit. Add min_psnr, min_ssim, max_lpips or max_flags")
        return self


class CaseTolerance(Table):
    psnr: Margin = 0.5
    ssim: Margin = 0.01
    lpips: Margin = 0.01


class MeanTolerance(Table):
    psnr: Margin = 0.1
    ssim: Margin = 0.002
    lpips: Margin = 0.002


class Tolerance(Table):
    case: CaseTolerance = CaseTolerance()
    mean: MeanTolerance = MeanTolerance()


def _in_order(metrics: list[str]) -> list[str]:
    return [metric for metric in METRICS if metric in metrics]


def _check_methods(methods: dict[str, MethodTable]) -> dict[str, MethodTable]:
    seen: dict[str, str] = {}
    for name, method in methods.items():
        if not re.fullmatch(r"\w[\w.+-]{0,79}", name):
            raise ValueError(f"the name {name!r} becomes a folder's. Use up to 80 letters, digits and . _ + -")
        if seen.setdefault(name.casefold(), name) != name:
            raise ValueError(f"'{name}' and '{seen[name.casefold()]}' differ only in letter case. Rename one")
        if not method.videos and not method.adapter and name not in BUILT_IN:
            raise ValueError(
                f"'{name}' is not built in. {suggest(name, BUILT_IN)} For your own model, set `adapter` or `videos`"
            )
        if name.casefold() in BASELINES and method.adapter not in (None, name.casefold()):
            raise ValueError(f"'{name}' is a published baseline, so no other adapter may use its name. Rename it")
    return methods


class Config(Table):
    out: Location = Field(default="results", validate_default=True)
    seed: Annotated[int, Number] = 42
    profile: Annotated[str, _one_of("memtax", "memobench")] = "memtax"
    metrics: Annotated[
        list[Annotated[str, _one_of(*METRICS)]], Field(min_length=1), Listed, AfterValidator(_in_order)
    ] = list(METRICS)
    lossless: bool = False
    camera_check: bool = True
    kernels: Annotated[Literal["fast", "reference"], _one_of("fast", "reference")] = "fast"
    score_device: Annotated[str, _one_of("auto", "cpu")] = "auto"
    baseline: Location | None = None
    tolerance: Tolerance = Tolerance()
    data: Data = Data()
    methods: Annotated[dict[str, MethodTable], AfterValidator(_check_methods)] = {}
    threshold: Annotated[list[Threshold], Listed] = []
