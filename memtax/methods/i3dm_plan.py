"""An import path of 0.1.0."""

from memtax.models.i3dm.plan import *  # noqa: F403
