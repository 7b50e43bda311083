"""An import path of 0.1.0."""

from memtax.run.doctor import *  # noqa: F403
