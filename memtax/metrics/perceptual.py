"""What the three LPIPS engines have in common: one for CPUs, one for GPUs, and the lpips package itself."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

from memtax.core.errors import ConfigError
from memtax.core.protocol import Frame

SMALLEST_SIDE = 31
"""AlexNet's second pooling has no output for a smaller frame."""

SHIFT = (-0.030, -0.088, -0.188)
SCALE = (0.458, 0.448, 0.450)
"""LPIPS takes a pixel p as (p / 127.5 − 1 − SHIFT) / SCALE, by channel."""

EPSILON = 1e-10
"""Added to the length of a feature vector before dividing by it."""


@dataclass(eq=False)
class Picture:
    """A frame at the scoring size, and its AlexNet features once an engine has computed them."""

    pixels: Frame
    features: Any = None


Pair = tuple[Picture, Picture]


class Engine(Protocol):
    """Both methods are called from several threads at once."""

    batch: int
    """How many pairs `distances` would like at a time."""

    def prepare(self, pixels: Frame) -> Picture: ...

    def distances(self, pairs: Sequence[Pair]) -> list[float]: ...


def check_device(device: str) -> None:
    import torch

    if device != "cpu" and (torch.device(device).index or 0) >= (visible := torch.cuda.device_count()):
        raise ConfigError(
            f"Cannot score on {device}: torch {torch.__version__} sees {visible} GPUs. "
            "Check CUDA_VISIBLE_DEVICES and that torch was built with CUDA, or use the device cpu."
        )


def use_one_thread() -> None:
    """Keep torch on the calling thread. A frame's sums then have one order, however many frames run at once."""
    import torch

    torch.set_num_threads(1)


@contextmanager
def exact_torch() -> Iterator[None]:
    """Hold torch to float32 and to repeatable algorithms, then give the caller's process its settings back."""
    import torch

    backends: Any = torch.backends
    wanted: list[tuple[Any, str, object]] = [
        (backends.cudnn, "benchmark", False),
        (backends.cudnn, "deterministic", True),
    ]
    with ExitStack() as stack:
        # torch 2.9 added the first way to set the precision, and raises where a process mixes the two.
        if hasattr(backends.cudnn, "conv"):
            operations = (backends.cudnn.conv, backends.mkldnn.conv, backends.mkldnn.matmul)
            wanted += [(operation, "fp32_precision", "ieee") for operation in operations]
        else:
            wanted.append((backends.cudnn, "allow_tf32", False))
            stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
        for owner, name, value in wanted:
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        yield
