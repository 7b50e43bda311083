"""The MemoBench suite: its clips, cameras, prompts and phase sheets."""

from memtax.datasets.memobench.cameras import PoseSettings
from memtax.datasets.memobench.suite import MemoBench, list_memobench

__all__ = ["MemoBench", "PoseSettings", "list_memobench"]
