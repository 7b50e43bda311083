"""An import path of 0.1.0."""

from memtax.models.worldkv.load import *  # noqa: F403
