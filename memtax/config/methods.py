"""The `[methods.NAME]` tables."""

from __future__ import annotations

import itertools
import math
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, JsonValue, ValidationInfo, WrapValidator, model_validator

from memtax.config.sweeps import named_values
from memtax.config.values import Count, Distinct, Listed, Location, Real, Seconds, Seeded, Table
from memtax.core import placeholders
from memtax.core.errors import suggest
from memtax.core.secrets import is_surely_secret
from memtax.core.text import texts_in
from memtax.media.limits import MAX_SIDE
from memtax.models.catalog import BASELINES, BUILT_IN
from memtax.store.schema import Sweep

MOST_SWEPT = 256
MOST_IN_A_STEP = 1000
"""Frames in a step of `length` or `pose_every`."""
SHAPING = {"length", "pose_every", "keys", "size"}
"""The settings that change what a model is asked for. Scoring needs them too."""
_LENGTH = re.compile(r"([1-9]\d{0,2})[kn](?:\+(\d{1,3}))?")


def _arguments(value: object) -> object:
    if isinstance(value, str):
        raise ValueError('no shell runs it, so give each argument by itself, like ["python", "infer.py", "{out}"]')
    if isinstance(value, list):
        return [str(argument) if type(argument) in (int, float) else argument for argument in value]
    return value


def _length(value: object) -> str:
    text = str(value).replace(" ", "").lower()
    if not _LENGTH.fullmatch(text):
        raise ValueError(f'expected the lengths that the model can make, like "4k+1" or "8k", but got {value!r}')
    return text


def _input_size(value: object) -> object:
    sides = value if isinstance(value, list | tuple) else ()
    most = MAX_SIDE // 2
    if len(sides) != 2 or not all(type(side) is int and 1 <= side <= most for side in sides):
        raise ValueError(f"expected [width, height] in pixels, up to {most}, like [832, 480], but got {value!r}")
    return value


def _output(value: object) -> object:
    if isinstance(value, str) and (
        not Path(value).parts
        or Path(value).is_absolute()
        or ".." in Path(value).parts
        or re.search(r"\0|[^/]\*\*|\*\*[^/]|\{\w+\}", value)
    ):
        raise ValueError(f'expected a name or a pattern within {{out_dir}}, like "*_final.mp4", but got {value!r}')
    return value


_Pattern = WrapValidator(lambda value, as_list: value if isinstance(value, str) else as_list(value))
"""Lets a pattern stand for a list. It is expanded with the sweep."""


class KeysTable(Table):
    turn: Annotated[Real, Field(gt=0)]
    move: Annotated[Real, Field(gt=0)] | None = None


class LabelTable(Table):
    memory: str | None = None
    camera_control: str | None = None
    honours_fov: bool | None = None
    licence: str | None = None


class BundledTable(Table):
    """`memtax bundle` writes it, for `videos` that memtax generated."""

    sweep: Sweep | None = None


class MethodTable(Seeded):
    adapter: str | None = None
    command: Annotated[list[str], Field(min_length=1), BeforeValidator(_arguments)] | None = None
    videos: Location | None = None
    bundled: BundledTable | None = None
    repo: Location | None = None
    python: str | None = None
    gpus: Count | None = None
    torchrun: bool | None = None
    options: dict[str, JsonValue] = {}
    sweep: dict[str, Annotated[list[JsonValue], Field(min_length=1), Distinct, _Pattern]] = {}
    watch: Annotated[list[Location], Listed] = []
    ignore: Annotated[list[Annotated[str, Field(min_length=1)]], Listed] = []
    output_range: tuple[Real, Real] | None = None
    trim_tail: bool = False
    length: Annotated[str, BeforeValidator(_length)] | None = None
    pose_every: Annotated[Count, Field(ge=1, le=MOST_IN_A_STEP)] = 1
    keys: KeysTable | None = None
    size: Annotated[tuple[int, int], BeforeValidator(_input_size)] | None = None
    output: Annotated[str, BeforeValidator(_output)] | None = None
    timeout: Seconds = 4 * 3600
    load_timeout: Seconds = 3600
    labels: LabelTable = LabelTable()

    @model_validator(mode="after")
    def _consistent(self) -> MethodTable:
        given = self.model_fields_set
        if self.bundled and not self.videos:
            raise ValueError("`bundled` describes `videos`, and there are none. Remove it")
        for_videos = {"bundled", "seeds", *SHAPING} if self.bundled else {"trim_tail"}
        if self.videos and (unused := sorted(given - {"videos", "labels", *for_videos})):
            raise ValueError(f"`videos` are scored, not generated, so `{unused[0]}` has no effect. Remove one of them")
        if self.command and (unused := sorted(given & {"adapter", "torchrun", "output_range", "load_timeout"})):
            raise ValueError(f"a `command` runs by itself, so `{unused[0]}` has no effect. Remove one of them")
        if self.output_range and self.output_range[0] >= self.output_range[1]:
            raise ValueError("`output_range` is the value of black and then that of white, such as [-1, 1]")
        for option, values in self.sweep.items():
            if any(is_surely_secret(option, text) for text in texts_in(values)):
                raise ValueError(f"`sweep` would put the secret `{option}` into folders' names. Move it to `options`")
        if both := sorted(self.sweep.keys() & self.options.keys()):
            raise ValueError(f"`{both[0]}` is in both `options` and `sweep`. Remove it from one")
        if self.output and not self.command:
            raise ValueError("`output` picks among the files that a `command` writes, and there is none. Remove it")
        if self.command:
            _check_placeholders(self.command, [*self.options, *self.sweep], has_keys=bool(self.keys))
        return self

    def padded_length(self, frames: int) -> int:
        """The shortest length that `length` allows, of at least so many frames."""
        form = _LENGTH.fullmatch(self.length or "1k")
        assert form
        step, rest = int(form[1]), int(form[2] or 0)
        return rest + step * max(math.ceil((frames - rest) / step), 0)

    def shaping(self) -> dict[str, Any]:
        """The settings that change what the model is asked for, or which of its files is scored, where they are set."""
        settings: dict[str, Any] = {
            "length": self.length,
            "keys": self.keys and self.keys.model_dump(),
            "size": self.size and list(self.size),
            "output": self.output,
            "pose_every": self.pose_every if self.pose_every > 1 else None,
        }
        return {name: value for name, value in settings.items() if value}


def _check_placeholders(command: list[str], options: list[str], *, has_keys: bool) -> None:
    used, known = placeholders.names_in(command), [*placeholders.BUILT_IN, *options]
    if any("\0" in argument for argument in command) or not command[0]:
        raise ValueError("`command` has an empty program, or a NUL character. Correct it")
    for name in used:
        if name not in known:
            raise ValueError(
                f"`command` has the unknown placeholder {{{name}}}. {suggest(name, known)} "
                f"To pass these braces on, write {{{{{name}}}}}"
            )
    for name in known:
        if re.search(rf"(?<![{{$])\{{{re.escape(name)}[:!]\S*\}}", " ".join(command)):
            raise ValueError(f"`command` gives {{{name}}} a format, which placeholders do not take. Remove it")
    if taken := [name for name in options if name in placeholders.RESERVED]:
        raise ValueError(f"memtax fills in {{{taken[0]}}}, so no option may have that name. Rename the option")
    if unused := [name for name in options if name not in used]:
        raise ValueError(f"`command` does not use the option `{unused[0]}`. Add {{{unused[0]}}} to it")
    if varying := [name for name in placeholders.names_in(command[:1]) if name not in (*options, "config_dir")]:
        raise ValueError(f"`command` starts with {{{varying[0]}}}. Start it with a program")
    if "keys" in used and "keys" not in options and not has_keys:
        raise ValueError("{keys} needs the size of a step. Add keys = { turn = 3, move = 0.08 }, in degrees and metres")
    if not set(used) & set(placeholders.OUTPUTS):
        raise ValueError("`command` is not told where to write its video. Add {out} or {out_dir} to it")


class SweptMethod(MethodTable):
    """One of the methods that a `sweep` makes."""

    point: Sweep


def checked_methods(methods: dict[str, MethodTable], info: ValidationInfo) -> dict[str, MethodTable]:
    """The methods by name, with each sweep's in its place."""
    expanded: dict[str, MethodTable] = {}
    spellings: dict[str, str] = {}
    for given, table in methods.items():
        if not (table.videos or table.adapter or table.command) and given not in BUILT_IN:
            raise ValueError(
                f"'{given}' is not built in. {suggest(given, BUILT_IN)} "
                "For your own model, set `adapter`, `command` or `videos`"
            )
        if given.casefold() in BASELINES and (table.command or table.adapter not in (None, given.casefold())):
            raise ValueError(f"'{given}' is a published baseline, so no other adapter may use its name. Rename it")
        for name, method in _swept(given, table, (info.context or {})["base"]):
            if not re.fullmatch(r"\w[\w.+-]{0,79}", name):
                raise ValueError(f"the name {name!r} becomes a folder's. Use up to 80 letters, digits and . _ + -")
            if name in expanded:
                raise ValueError(
                    f"a sweep makes the method '{name}', and that name is taken. Rename one, or its values"
                )
            spelling = spellings.setdefault(name.casefold(), name)
            if spelling != name:
                raise ValueError(f"'{name}' and '{spelling}' differ only in letter case. Rename one")
            expanded[name] = method
    return expanded


def _swept(name: str, table: MethodTable, base: Path) -> list[tuple[str, MethodTable]]:
    """A method for each combination of the sweep's values, or the table itself if it has no sweep."""
    if not table.sweep:
        return [(name, table)]
    choices = [named_values(given, base) for given in table.sweep.values()]
    if (count := math.prod(map(len, choices))) > MOST_SWEPT:
        raise ValueError(f"`sweep` would make {count} methods, past the limit of {MOST_SWEPT}. Give fewer values")
    made: list[tuple[str, MethodTable]] = []
    for chosen in itertools.product(*choices):
        values = {option: value for option, (_, value) in zip(table.sweep, chosen, strict=True)}
        words = [f"{option}_{word}" for option, (word, _) in zip(table.sweep, chosen, strict=True)]
        fields: dict[str, Any] = vars(table) | {"sweep": {}, "options": table.options | values}
        fields |= {"adapter": None if table.command else table.adapter or name, "point": Sweep(of=name, values=values)}
        made.append(("_".join([name, *words]), SweptMethod.model_construct(table.model_fields_set, **fields)))
    return made


def check_seeds(name: str, table: MethodTable, seeds: list[int]) -> None:
    """Several seeds of a command that cannot know them would report a spread that was never measured."""
    if table.command and len(seeds) > 1 and "seed" not in placeholders.names_in(table.command):
        raise ValueError(
            f"methods.{name}: it has {len(seeds)} `seeds`, but its `command` is never told the seed. "
            f"Add {{seed}} to the command, or give its table `seed = {seeds[0]}` in place of `seeds`"
        )
