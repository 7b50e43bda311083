"""The scores of memory: the revisit gain, and the aligned scores."""
