"""An import path of 0.1.0."""

from memtax.models.framepack.adapter import *  # noqa: F403
