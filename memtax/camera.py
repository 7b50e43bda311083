"""An import path of 0.1.0."""

from memtax.core.camera import *  # noqa: F403
