"""The built-in methods, by name."""

from __future__ import annotations

import importlib
from typing import Any

BASELINES = {
    "framepack": "memtax.models.framepack:FramePack",
    "hydra": "memtax.models.hydra:HyDRA",
    "i3dm": "memtax.models.i3dm:I3DM",
    "magicworld": "memtax.models.magicworld:MagicWorld",
    "reworld": "memtax.models.reworld:ReWorld",
    "worldkv": "memtax.models.worldkv:WorldKV",
}
TOYS = {
    "freeze": "memtax.models.toys:Freeze",
    "forget": "memtax.models.toys:Forget",
    "recall": "memtax.models.toys:Recall",
}
BUILT_IN = BASELINES | TOYS


def built_in_class(name: str) -> Any:
    """The adapter's class. Importing it loads none of its libraries."""
    module, _, class_name = BUILT_IN[name].partition(":")
    return getattr(importlib.import_module(module), class_name)
