"""An import path of 0.1.0."""

from memtax.models.magicworld.render import *  # noqa: F403
