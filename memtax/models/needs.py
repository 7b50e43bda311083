"""What a baseline needs of a machine, known without loading it. docs/baselines.md has the same figures."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from memtax.models.placement import Placement, choose

Options = Mapping[str, Any]
_CONTEXT_GIB = 0.5
"""What CUDA itself takes of a card."""


@dataclass(frozen=True)
class Needs:
    placements: Callable[[Options, int, int], list[Placement]]
    """Those that the options allow on this many GPUs for this many frames, fastest first."""
    seconds: Callable[[Options, int], float] | None = None
    """For a rollout of this many frames, without loading."""
    seconds_source: str = "computed"
    timed_on: str = ""
    savings: tuple[Options, ...] = ()
    """Settings that take less memory and leave the model as it is, least costly first. `gpus` counts as one."""
    cuts: tuple[Options, ...] = ()
    """Settings that take less memory and give other frames."""


def seconds(cls: Any, options: Options, frames: int) -> tuple[float, str] | None:
    """One rollout's time on `Needs.timed_on`, and "measured", "computed" or "upstream's". None where it is unknown."""
    needs = _needs_of(cls)
    if needs is None or needs.seconds is None:
        return None
    return needs.seconds(_with_defaults(cls, options), frames), needs.seconds_source


def placements(cls: Any, options: Options, *, gpus: int, frames: int) -> list[Placement]:
    needs = _needs_of(cls)
    return needs.placements(_with_defaults(cls, options), max(gpus, 1), frames) if needs else []


def shortfalls(
    cls: Any, options: Options, *, gpus: int, card_gib: float | None, host_gib: float, frames: int
) -> list[str]:
    """A sentence for each memory that a rollout would not fit in. `card_gib` is None where the card is unknown."""
    needs = _needs_of(cls)
    if needs is None:
        return []

    def lacking(change: Options) -> dict[str, float]:
        allowed = placements(cls, {**options, **change}, gpus=change.get("gpus", gpus), frames=frames)
        if card_gib is None:
            card, host = 0.0, min(one.host_gib for one in allowed)
        else:
            chosen = choose(allowed, card_gib - _CONTEXT_GIB)
            card, host = chosen.card_gib + _CONTEXT_GIB, chosen.host_gib
        both = {"GPU": (card, card_gib or 0), "host": (host, host_gib)}
        return {memory: need for memory, (need, there) in both.items() if need > there}

    short, sentences = lacking({}), []
    for memory, need in short.items():
        if memory == "GPU":
            fault, larger = f"on each GPU, and the card has {card_gib:.0f}", "use a larger card"
        else:
            fault, larger = f"of host memory, and there are {host_gib:.0f}", "give the job more memory"
        # A setting must not merely move the shortfall to the other memory.
        helps = (one for one in (*needs.savings, *needs.cuts) if lacking(one).keys() <= short.keys() - {memory})
        if change := next(helps, None):
            cost = ", which changes the frames" if change in needs.cuts else ""
            fix = f"Set {_as_toml(change)}{cost}, or {larger}."
        else:
            fix = f"No option makes it fit: {larger}."
        sentences.append(f"{frames} frames take about {need:.0f} GiB {fault}. {fix}")
    return sentences


def _needs_of(cls: Any) -> Needs | None:
    return getattr(getattr(cls, "description", None), "needs", None)


def _with_defaults(cls: Any, options: Options) -> Options:
    """A subclass may pass the options of its base on as `**options`."""
    signatures = (inspect.signature(base.__init__).parameters for base in reversed(cls.__mro__))
    defaults = {name: one.default for each in signatures for name, one in each.items() if one.default is not one.empty}
    return {**defaults, **options}


def _as_toml(change: Options) -> str:
    return " and ".join(f"`{name} = {str(value).lower()}`" for name, value in change.items())
