"""Which GPUs a run may use. Nothing here starts CUDA."""

from __future__ import annotations

import itertools
import os
import subprocess
from functools import cache

from memtax.core.errors import ConfigError


def allotted_gpus() -> tuple[str, ...]:
    """The entries of the inherited CUDA_VISIBLE_DEVICES, as given, or every GPU where it is unset."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return _installed_gpus()
    # CUDA itself stops at the first entry that names no device, such as -1.
    entries = (entry.strip() for entry in visible.split(","))
    return tuple(dict.fromkeys(itertools.takewhile(lambda e: e.isdigit() or e.startswith(("GPU-", "MIG-")), entries)))


@cache
def _installed_gpus() -> tuple[str, ...]:
    # UUIDs, because nvidia-smi and CUDA may number the same cards differently.
    command = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    try:
        return tuple(subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout.split())
    except (OSError, subprocess.SubprocessError):
        return ()


def require_gpus(method: str, count: int) -> None:
    found = allotted_gpus()
    if count > len(found):
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        source = "nvidia-smi lists" if visible is None else f"CUDA_VISIBLE_DEVICES={visible} allots"
        raise ConfigError(
            f"{method} needs {count} GPU{'s' * (count > 1)}, but {source} {len(found)}. Run it where it has enough, "
            f"or change `gpus` under [methods.{method}]. For a CPU model, set it to 0."
        )
