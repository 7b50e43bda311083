"""An import path of 0.1.0."""

from memtax.analysis.compare import *  # noqa: F403
