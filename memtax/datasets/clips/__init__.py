"""A user's own clips: their list, their poses and their lenses."""

from memtax.datasets.clips.sample import ClipOptions, ClipSample
from memtax.datasets.clips.suite import Clips

__all__ = ["ClipOptions", "ClipSample", "Clips"]
