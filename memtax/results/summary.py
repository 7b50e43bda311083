"""An import path of 0.1.0."""

from memtax.analysis.summary import *  # noqa: F403
