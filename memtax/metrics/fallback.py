"""Scoring again on the CPU when a GPU fails, so that a video's scores all come from one device."""

from __future__ import annotations

import gc
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from memtax.metrics.settings import Scoring

Warn = Callable[[str], None]

_Outcome = TypeVar("_Outcome")


def warn_the_caller(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=2)


def or_on_the_cpu(score: Callable[[Scoring], _Outcome], scoring: Scoring, warn: Warn) -> _Outcome:
    """`warn` is called only if the CPU takes over."""
    if not scoring.uses_gpu:
        return score(scoring)
    try:
        return score(scoring)
    except (
        RuntimeError
    ) as error:  # A full card shows as torch's own subclass, or as any error of CUDA, cuDNN or cuBLAS.
        cause = str(error).strip().partition("\n")[0].partition(". ")[0]
    import torch

    # The error's frames held a batch, and whoever shares the card needs the room.
    gc.collect()
    with suppress(RuntimeError):
        torch.cuda.empty_cache()
    warn(f"scoring on the CPU, which is slower, because {scoring.device} failed: {cause}")
    return score(replace(scoring, device="cpu"))
