"""An import path of 0.1.0."""

from memtax.models.i3dm.load import *  # noqa: F403
