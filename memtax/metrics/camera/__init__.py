"""The camera check: whether a video turned as it was told to."""
