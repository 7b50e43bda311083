"""The memory and time that a baseline needs, known without loading it. docs/baselines.md has the same figures.

A placement says which of its networks and caches stay on the GPU. It never changes a frame.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Options = Mapping[str, Any]

RESIDENT = "on the GPU"
TEXT_ON_HOST = "text encoder on the host"
OFFLOADED = "offloaded"

UMT5_GIB = 10.6
"""The text encoder of every baseline that builds on Wan: 5.7 billion weights in bfloat16."""
_CONTEXT_GIB = 0.5
"""What CUDA itself takes of a GPU."""
_HEADROOM = 1.1
"""The allocator holds more than its tensors need."""


@dataclass(frozen=True)
class Placement:
    name: str
    gpu_gib: float
    """The peak of the tensors on each GPU."""
    host_gib: float
    """The peak of all its processes together."""
    gpu_source: str = "computed"
    host_source: str = "computed"
    from_gib: float | None = None
    """The free memory from which it is chosen, where that is not its peak with some headroom."""

    def fits(self, free: float) -> bool:
        return free >= (_HEADROOM * self.gpu_gib if self.from_gib is None else self.from_gib)


def choose(placements: Sequence[Placement], free: float) -> Placement:
    """The first that fits in this many GiB, or else the last. They come fastest first."""
    return next((placement for placement in placements if placement.fits(free)), placements[-1])


@dataclass(frozen=True)
class Needs:
    placements: Callable[[Options, int, int], list[Placement]]
    """Given options, GPUs and frames: the placements that the options allow, fastest first."""
    seconds: Callable[[Options, int], float] | None = None
    """Given options and frames: the time of one rollout, without loading."""
    seconds_source: str = "computed"
    timed_on: str = ""
    savings: tuple[Options, ...] = ()
    """Settings that take less memory and leave the model as it is, least costly first. `gpus` counts as one."""
    cuts: tuple[Options, ...] = ()
    """Settings that take less memory and give other frames."""

    def place(self, free: float, **options: Any) -> str:
        """The placement for one GPU with this many GiB free, where the length of a rollout plays no part."""
        return choose(self.placements(options, 1, 1), free).name


def guided_passes(options: Options) -> int:
    """The transformer's passes in one call. Classifier-free guidance makes two in each step."""
    return options["steps"] if options["guidance"] == 1 else 2 * options["steps"]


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
    cls: Any, options: Options, *, gpus: int, gpu_gib: float | None, host_gib: float, frames: int
) -> list[str]:
    """A sentence for each memory that a rollout would not fit in. `gpu_gib` is None where the GPU is unknown."""
    needs = _needs_of(cls)
    if needs is None:
        return []

    def lacking(change: Options) -> dict[str, float]:
        """With these settings changed, the GiB that it needs of each memory that is too small."""
        allowed = placements(cls, {**options, **change}, gpus=change.get("gpus", gpus), frames=frames)
        if gpu_gib is None:
            gpu, host = 0.0, min(placement.host_gib for placement in allowed)
        else:
            chosen = choose(allowed, gpu_gib - _CONTEXT_GIB)
            gpu, host = chosen.gpu_gib + _CONTEXT_GIB, chosen.host_gib
        needed, available = {"GPU": gpu, "host": host}, {"GPU": gpu_gib or 0, "host": host_gib}
        return {memory: need for memory, need in needed.items() if need > available[memory]}

    short, sentences = lacking({}), []
    for memory, need in short.items():
        if memory == "GPU":
            fault, larger = f"on each GPU, which has {gpu_gib:.0f}", "use a larger GPU"
        else:
            fault, larger = f"of host memory, and there are {host_gib:.0f}", "give the job more memory"
        # A setting must not merely move the shortfall to the other memory.
        may_stay_short = short.keys() - {memory}
        helpful = (change for change in (*needs.savings, *needs.cuts) if lacking(change).keys() <= may_stay_short)
        if change := next(helpful, None):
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
    defaults = {}
    for base in reversed(cls.__mro__):
        for name, parameter in inspect.signature(base.__init__).parameters.items():
            if parameter.default is not parameter.empty:
                defaults[name] = parameter.default
    return {**defaults, **options}


def _as_toml(change: Options) -> str:
    return " and ".join(f"`{name} = {str(value).lower()}`" for name, value in change.items())
