from memtax.datasets.clips.suite import Clips

__all__ = ["Clips"]
