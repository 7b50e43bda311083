"""The values that an option takes stand in its annotation, so that a config is checked with no model loaded."""

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple

from memtax.core.errors import ConfigError


class Rule(NamedTuple):
    wanted: str
    accepts: Callable[[Any], bool]


def whole(least: int) -> Rule:
    return Rule(f"a whole number, {least} or more", lambda value: type(value) is int and value >= least)


def number(least: float) -> Rule:
    return Rule(f"a number, {least} or more", lambda value: type(value) in (int, float) and least <= value < math.inf)


def one_of(*choices: str) -> Rule:
    return Rule(" or ".join(f'"{choice}"' for choice in choices), choices.__contains__)


def or_unset(rule: Rule) -> Rule:
    return Rule(f"{rule.wanted}, or leave it out", lambda value: value is None or rule.accepts(value))


SWITCH = Rule("true or false", lambda value: type(value) is bool)
Switch = Annotated[bool, SWITCH]
Count = Annotated[int, whole(1)]
Scale = Annotated[float, number(1)]
Positive = Annotated[float, Rule("a number above 0", lambda value: number(0).accepts(value) and value > 0)]


def check_options(cls: Any, options: Mapping[str, Any]) -> None:
    """Check by the rules of the built-in adapter that `cls` is or extends. A rule may be a function of the options."""
    built_in = next((base for base in cls.__mro__ if base.__module__.startswith("memtax.")), object)
    parameters = inspect.signature(built_in, eval_str=True).parameters
    values = {name: options.get(name, parameter.default) for name, parameter in parameters.items()}
    for name, parameter in parameters.items():
        for annotation in getattr(parameter.annotation, "__metadata__", ()):
            rule = annotation if isinstance(annotation, Rule) else annotation(values)
            if not rule.accepts(values[name]):
                raise ConfigError(f"Option '{name}' is {values[name]!r}. Set it to {rule.wanted}.")
