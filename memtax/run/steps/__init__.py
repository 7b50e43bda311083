"""Doing one case: generate its video, score it, and put its result together."""
