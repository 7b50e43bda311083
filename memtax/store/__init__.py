"""The results folder: stored formats, their layout, takes and digests."""
