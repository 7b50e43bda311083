"""An import path of 0.1.0."""

from memtax.store.layout import *  # noqa: F403
