"""The kinds of value that memtax.toml holds."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator

from memtax.core.errors import suggest
from memtax.core.files import user_path
from memtax.core.records import Number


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


def spelling(value: object, names: Collection[str]) -> str:
    """Accept these names in any letter case, and offer the nearest for any other."""
    for name in names:
        if str(value).strip().lower() == name.lower():
            return name
    raise ValueError(f"unknown value {value!r}. {suggest(str(value), names)}")


def one_of(*names: str) -> BeforeValidator:
    return BeforeValidator(lambda value: spelling(value, names))


def _distinct(values: list[Any]) -> list[Any]:
    if repeated := [value for index, value in enumerate(values) if value in values[:index]]:
        raise ValueError(f"{repeated[0]!r} is given twice. Keep one")
    return values


Location = Annotated[Path, BeforeValidator(_located)]
Listed = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
Count = Annotated[int, Field(ge=0), Number]
Seconds = Annotated[float, Field(gt=0), Number]
Margin = Annotated[float, Field(ge=0), Number]
Real = Annotated[float, Number]
Seed = Annotated[int, Number]
Distinct = AfterValidator(_distinct)


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    top_level: ClassVar[Collection[str]] = ()
    """The keys above the first table, which people put below one by mistake."""

    @classmethod
    def takes(cls, key: str) -> bool:
        return key in cls.model_fields

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            raise ValueError(f"expected a table of keys, but got {table!r}")
        for key in table:
            if not cls.takes(key):
                fix = (
                    "It belongs above the first [table]." if key in Table.top_level else suggest(key, cls.model_fields)
                )
                raise ValueError(f"unknown key '{key}'. {fix}")
        return table


class Seeded(Table):
    seed: Seed = 42
    seeds: Annotated[list[Seed], Field(min_length=1, max_length=100), Listed, Distinct] | None = None

    @model_validator(mode="after")
    def _seed_or_seeds(self) -> Seeded:
        if self.model_fields_set >= {"seed", "seeds"}:
            raise ValueError("`seeds` takes the place of `seed`. Remove one of them")
        return self

    @property
    def given_seeds(self) -> list[int]:
        if "seed" in self.model_fields_set:
            return [self.seed]
        return self.seeds or []
