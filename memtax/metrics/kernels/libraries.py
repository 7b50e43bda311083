"""Holding torch and OpenCV to repeatable settings while they score, and giving the caller's back."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from memtax.core.errors import ConfigError


def check_device(device: str) -> None:
    import torch

    if device == "cpu":
        return
    visible = torch.cuda.device_count()
    if (torch.device(device).index or 0) >= visible:
        raise ConfigError(
            f"Cannot score on {device}: torch {torch.__version__} sees {visible} GPUs. "
            "Check CUDA_VISIBLE_DEVICES and that torch was built with CUDA, or use the device cpu."
        )


def empty_gpu_cache(device: str) -> None:
    """Give back the memory that torch holds for its next batch. A GPU that has failed may refuse even this."""
    import torch

    gc.collect()
    if not torch.cuda.is_initialized():
        return
    # The call starts CUDA on the thread's current GPU, which is otherwise the first, and may be another user's.
    with suppress(RuntimeError), torch.cuda.device(device):
        torch.cuda.empty_cache()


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
            operations = (backends.cudnn.conv, backends.cuda.matmul, backends.mkldnn.conv, backends.mkldnn.matmul)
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


@contextmanager
def single_threaded_opencv() -> Iterator[None]:
    """The pipeline gives each thread a frame, so OpenCV must not start threads of its own."""
    import cv2

    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(before)
