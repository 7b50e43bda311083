"""An import path of 0.1.0."""

from memtax.store.schema import *  # noqa: F403
