"""An import path of 0.1.0."""

from memtax.run.gpu import *  # noqa: F403
