"""Where a baseline keeps its networks and caches. It follows the card, and never alters a frame."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

RESIDENT = "on the card"
TEXT_ON_HOST = "text encoder on the host"
OFFLOADED = "offloaded"

UMT5_GIB = 10.6
"""The text encoder of every baseline that builds on Wan: 5.7 billion weights in bfloat16."""
_HEADROOM = 1.1
"""The allocator holds more than its tensors need."""


@dataclass(frozen=True)
class Placement:
    name: str
    card_gib: float
    """The peak of the tensors on each GPU."""
    host_gib: float
    """The peak of all its processes together."""
    card_source: str = "computed"
    host_source: str = "computed"
    from_gib: float | None = None
    """The free memory from which it is chosen, where that is not its peak with some headroom."""

    def fits(self, free: float) -> bool:
        return free >= (_HEADROOM * self.card_gib if self.from_gib is None else self.from_gib)


def choose(placements: Sequence[Placement], free: float) -> Placement:
    """The first that fits in this many GiB, or else the last. They come fastest first."""
    return next((one for one in placements if one.fits(free)), placements[-1])


def free_gib(device: Any) -> float:
    """Ask before loading anything."""
    if str(device) == "cpu":
        return math.inf
    import torch

    return float(torch.cuda.mem_get_info(torch.device(device).index)[0] / 2**30)


@contextmanager
def visiting(network: Any, device: Any, home: Any) -> Iterator[None]:
    """Bring a network to the card for one use. Nothing moves if the card is its home."""
    try:
        network.to(device)
        yield
    finally:
        network.to(home)


def encode_once(encode: Callable[..., Any]) -> Callable[..., Any]:
    """Keep the last two results: a sample's prompt, which each of its calls repeats, and the negative prompt."""
    kept: dict[str, Any] = {}

    def encoded(*args: Any, **keywords: Any) -> Any:
        key = repr((args, keywords))
        kept[key] = kept.pop(key) if key in kept else encode(*args, **keywords)
        if len(kept) > 2:
            del kept[next(iter(kept))]
        return kept[key]

    return encoded
