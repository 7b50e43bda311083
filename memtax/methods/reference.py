"""An import path of 0.1.0."""

from memtax.models.toys.adapters import *  # noqa: F403
