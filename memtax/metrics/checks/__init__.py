"""Whether a video can stand for its sample at all."""
