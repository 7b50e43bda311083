"""An import path of 0.1.0."""

from memtax.reporting.table import *  # noqa: F403
