"""Memory that ReWorld's pipeline would take and never use."""

from __future__ import annotations

from typing import Any


def skip_negative_cache(pipeline: Any) -> None:
    """Without guidance, the pipeline reads only the counters of the negative prompt's cache, which takes 16.9 GB."""
    import torch

    initialize = pipeline._initialize_kv_cache

    def initialize_positive(*, device: Any, **sizes: Any) -> None:
        # Upstream gives the shapes, on a device that takes no memory. All that it makes starts at zero.
        initialize(device="meta", **sizes)
        for layer in pipeline.kv_cache_neg:
            del layer["k"], layer["v"]
        for layer in (*pipeline.kv_cache_pos, *pipeline.kv_cache_neg):
            layer.update({name: torch.zeros_like(tensor, device=device) for name, tensor in layer.items()})

    pipeline._initialize_kv_cache = initialize_positive


def release_pinned_memory() -> None:
    """torch keeps a freed bank for the next of that size, so banks of several sizes would add up. 2.4 cannot let go."""
    import torch

    if torch.cuda.is_initialized() and hasattr(torch._C, "_host_emptyCache"):
        torch._C._host_emptyCache()
