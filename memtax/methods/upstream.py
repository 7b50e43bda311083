"""An import path of 0.1.0."""

from memtax.models.upstream import *  # noqa: F403
