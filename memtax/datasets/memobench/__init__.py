from memtax.datasets.memobench.cameras import PoseSettings
from memtax.datasets.memobench.suite import MemoBench, MemoBenchSample, list_memobench

__all__ = ["MemoBench", "MemoBenchSample", "PoseSettings", "list_memobench"]
