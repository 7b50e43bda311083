"""An import path of 0.1.0."""

from memtax.core.protocol import *  # noqa: F403
