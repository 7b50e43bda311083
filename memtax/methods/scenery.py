"""An import path of 0.1.0."""

from memtax.models.toys.scenery import *  # noqa: F403
