"""The scores of memory: the revisit gain, and the aligned scores. This module is imported during collection."""

GAIN_VERSION = 5
"""Raise it with any change that can move a gain or an aligned score. Stored videos are then scored again."""

GAIN_WITHOUT_MEMORY = 0.2
"""The mean gain that a model without memory can reach by chance."""

GAIN_RESOLUTION = 0.02
"""Mean gains that are no further apart than this tie. The same videos at another contrast can differ by as much."""
