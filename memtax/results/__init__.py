"""Stored results, and the summaries, gates, statistics and reports made from them."""
