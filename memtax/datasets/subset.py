"""An import path of 0.1.0."""

from memtax.datasets.casm.subset import *  # noqa: F403
