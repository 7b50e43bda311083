"""The `[methods.NAME]` tables."""

from __future__ import annotations

import itertools
import json
import math
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from memtax.config.values import (
    Count,
    Distinct,
    Listed,
    Location,
    Real,
    Seconds,
    Seeded,
    Table,
)
from memtax.core import placeholders
from memtax.core.errors import suggest
from memtax.models.catalog import BASELINES, BUILT_IN
from memtax.store.schema import Sweep

MOST_SWEPT = 256


def _arguments(value: object) -> object:
    if isinstance(value, str):
        raise ValueError('no shell runs it, so give each argument by itself, like ["python", "infer.py", "{out}"]')
    return [str(one) if type(one) in (int, float) else one for one in value] if isinstance(value, list) else value


class LabelTable(Table):
    memory: str | None = None
    camera_control: str | None = None
    honours_fov: bool | None = None
    licence: str | None = None


class MethodTable(Seeded):
    adapter: str | None = None
    command: Annotated[list[str], Field(min_length=1), BeforeValidator(_arguments)] | None = None
    videos: Location | None = None
    repo: Location | None = None
    python: str | None = None
    gpus: Count | None = None
    torchrun: bool | None = None
    options: dict[str, JsonValue] = {}
    sweep: dict[str, Annotated[list[JsonValue], Field(min_length=1), Distinct]] = {}
    watch: Annotated[list[Location], Listed] = []
    output_range: tuple[Real, Real] | None = None
    trim_tail: bool = False
    timeout: Seconds = 4 * 3600
    load_timeout: Seconds = 3600
    labels: LabelTable = LabelTable()

    @model_validator(mode="after")
    def _consistent(self) -> MethodTable:
        given = self.model_fields_set
        if self.videos and (unused := sorted(given - {"videos", "labels", "trim_tail"})):
            raise ValueError(f"`videos` are scored, not generated, so `{unused[0]}` has no effect. Remove one of them")
        if self.command and (unused := sorted(given & {"adapter", "torchrun", "output_range", "load_timeout"})):
            raise ValueError(f"a `command` runs by itself, so `{unused[0]}` has no effect. Remove one of them")
        if self.output_range and self.output_range[0] >= self.output_range[1]:
            raise ValueError("`output_range` is the value of black and then that of white, such as [-1, 1]")
        if both := sorted(self.sweep.keys() & self.options.keys()):
            raise ValueError(f"`{both[0]}` is in both `options` and `sweep`. Remove it from one")
        if (count := math.prod(map(len, self.sweep.values()))) > MOST_SWEPT:
            raise ValueError(f"`sweep` would make {count} methods, past the limit of {MOST_SWEPT}. Give fewer values")
        if self.command:
            _check_placeholders(self.command, [*self.options, *self.sweep])
        return self


def _check_placeholders(command: list[str], options: list[str]) -> None:
    used, known = placeholders.names_in(command), [*placeholders.BUILT_IN, *options]
    if any("\0" in argument for argument in command) or not command[0]:
        raise ValueError("`command` has an empty program, or a NUL character. Correct it")
    if unknown := [name for name in used if name not in known]:
        name = unknown[0]
        raise ValueError(
            f"`command` has the unknown placeholder {{{name}}}. {suggest(name, known)} "
            f"To pass these braces on, write {{{{{name}}}}}"
        )
    if formatted := [
        name for name in known if re.search(rf"(?<![{{$])\{{{re.escape(name)}[:!]\S*\}}", " ".join(command))
    ]:
        raise ValueError(f"`command` gives {{{formatted[0]}}} a format, which placeholders do not take. Remove it")
    if taken := [name for name in options if name in placeholders.BUILT_IN]:
        raise ValueError(f"memtax fills in {{{taken[0]}}}, so no option may have that name. Rename the option")
    if unused := [name for name in options if name not in used]:
        raise ValueError(f"`command` does not use the option `{unused[0]}`. Add {{{unused[0]}}} to it")
    if varying := [name for name in placeholders.names_in(command[:1]) if name not in options]:
        raise ValueError(f"`command` starts with {{{varying[0]}}}. Start it with a program")
    if not set(used) & set(placeholders.OUTPUTS):
        raise ValueError("`command` is not told where to write its video. Add {out} or {out_dir} to it")


class SweptMethod(MethodTable):
    """One of the methods that a `sweep` makes."""

    point: Sweep


def checked_methods(methods: dict[str, MethodTable]) -> dict[str, MethodTable]:
    """The methods by name, with each sweep's in its place."""
    found: dict[str, MethodTable] = {}
    seen: dict[str, str] = {}
    for given, table in methods.items():
        if not (table.videos or table.adapter or table.command) and given not in BUILT_IN:
            raise ValueError(
                f"'{given}' is not built in. {suggest(given, BUILT_IN)} "
                "For your own model, set `adapter`, `command` or `videos`"
            )
        if given.casefold() in BASELINES and (table.command or table.adapter not in (None, given.casefold())):
            raise ValueError(f"'{given}' is a published baseline, so no other adapter may use its name. Rename it")
        for name, method in _swept(given, table) if table.sweep else [(given, table)]:
            if not re.fullmatch(r"\w[\w.+-]{0,79}", name):
                raise ValueError(f"the name {name!r} becomes a folder's. Use up to 80 letters, digits and . _ + -")
            if name in found:
                raise ValueError(
                    f"a sweep makes the method '{name}', and that name is taken. Rename one, or its values"
                )
            if seen.setdefault(name.casefold(), name) != name:
                raise ValueError(f"'{name}' and '{seen[name.casefold()]}' differ only in letter case. Rename one")
            found[name] = method
    return found


def _swept(name: str, table: MethodTable) -> list[tuple[str, MethodTable]]:
    made: list[tuple[str, MethodTable]] = []
    for chosen in itertools.product(*table.sweep.values()):
        values = dict(zip(table.sweep, chosen, strict=True))
        fields: dict[str, Any] = dict(table) | {"sweep": {}, "options": table.options | values}
        fields |= {"adapter": None if table.command else table.adapter or name, "point": Sweep(of=name, values=values)}
        words = [f"{option}_{_word(value, table.sweep[option])}" for option, value in values.items()]
        made.append(("_".join([name, *words]), SweptMethod.model_construct(table.model_fields_set, **fields)))
    return made


def _word(value: JsonValue, among: list[JsonValue]) -> str:
    """A value as `-k` can select it. A file goes by its stem, where that tells it from the others."""
    text = value if isinstance(value, str) else json.dumps(value)
    if isinstance(value, str) and "/" in value and len({Path(str(one)).stem for one in among}) == len(among):
        text = Path(value).stem
    return re.sub(r"[^\w.+-]+", "_", text).strip("_")
