"""An import path of 0.1.0."""

from memtax.run.gates import *  # noqa: F403
