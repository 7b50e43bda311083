"""An import path of 0.1.0."""

from memtax.config.scaffold import *  # noqa: F403
