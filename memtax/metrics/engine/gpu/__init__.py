"""Scoring in batches on a GPU. It is all plain torch, so it runs on CPU tensors too."""
