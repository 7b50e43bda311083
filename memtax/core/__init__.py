"""Errors, files, text, progress, the protocol and the camera."""
