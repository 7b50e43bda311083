"""An import path of 0.1.0."""

from memtax.models.framepack.load import *  # noqa: F403
