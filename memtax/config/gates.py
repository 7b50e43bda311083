"""The `[[threshold]]` and `[tolerance]` tables."""

from __future__ import annotations

from collections.abc import Collection
from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from memtax.config.values import Count, Margin, Real, Table, one_of
from memtax.core.protocol import SUITES, TASKS
from memtax.metrics.scores import FLAGS


def _as_spelt(names: Collection[str]) -> AfterValidator:
    """The paper's names in any letter case. Whether another name exists is known only with the suites."""
    return AfterValidator(
        lambda given: {name.lower(): name for name in names}.get(given.strip().lower(), given.strip())
    )


class Threshold(Table):
    """Its other keys are `min_` or `max_` and a column's name."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Real] = Field(init=False)

    suite: Annotated[str, _as_spelt(SUITES)] | None = None
    method: str | None = None
    mode: Annotated[str, _as_spelt(TASKS)] | None = None
    scope: Annotated[Literal["mean", "case"], one_of("mean", "case")] = "mean"
    max_flags: dict[Annotated[str, one_of(*FLAGS)], Count] = {}

    @classmethod
    def takes(cls, key: str) -> bool:
        return super().takes(key) or (key.startswith(("min_", "max_")) and key != "max_flag")

    @property
    def bounds(self) -> list[tuple[str, str, float]]:
        """Each limit's side, column and value."""
        return [(key[:3], key[4:], value) for key, value in (self.model_extra or {}).items()]

    @model_validator(mode="after")
    def _has_a_limit(self) -> Threshold:
        if not self.bounds and not self.max_flags:
            raise ValueError("it sets no limit. Add min_psnr, min_ssim, max_lpips or max_flags")
        return self


class Tolerance(Table):
    """By column. Those that are not given keep their metric's own."""

    case: dict[str, Margin] = {}
    mean: dict[str, Margin] = {}
