"""An import path of 0.1.0."""

from memtax.run.case import *  # noqa: F403
