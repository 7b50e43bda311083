"""Scoring videos: each is decoded once, and its frames go to every metric and check."""
