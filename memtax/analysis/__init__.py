"""Summaries, limits, statistics and comparison, from stored results alone."""
