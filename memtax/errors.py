"""An import path of 0.1.0."""

from memtax.core.errors import *  # noqa: F403
