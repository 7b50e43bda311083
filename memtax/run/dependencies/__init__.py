"""What a video or a score depends on: a method's fingerprint, and the files, packages and variables beyond it."""
