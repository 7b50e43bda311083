"""An import path of 0.1.0."""

from memtax.models.catalog import *  # noqa: F403
