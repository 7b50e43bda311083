"""An import path of 0.1.0."""

from memtax.store.clean import *  # noqa: F403
