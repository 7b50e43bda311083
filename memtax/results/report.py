"""An import path of 0.1.0."""

from memtax.reporting.build import *  # noqa: F403
