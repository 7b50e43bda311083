from memtax.datasets.clips.sample import ClipOptions, ClipSample
from memtax.datasets.clips.suite import Clips

__all__ = ["ClipOptions", "ClipSample", "Clips"]
