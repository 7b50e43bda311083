"""An import path of 0.1.0."""

from memtax.models.description import *  # noqa: F403
