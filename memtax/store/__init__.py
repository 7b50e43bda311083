"""The results folder: stored formats, their layout, videos and digests."""
