"""An import path of 0.1.0."""

from memtax.models.worldkv.adapter import *  # noqa: F403
