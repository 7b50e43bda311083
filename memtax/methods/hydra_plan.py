"""An import path of 0.1.0."""

from memtax.models.hydra.plan import *  # noqa: F403
