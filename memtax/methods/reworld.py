"""An import path of 0.1.0."""

from memtax.models.reworld.adapter import *  # noqa: F403
