from memtax.datasets.memobench.suite import MemoBenchSample, PoseSettings, list_memobench

__all__ = ["MemoBenchSample", "PoseSettings", "list_memobench"]
