"""Streaming reads and writes of videos, frame folders and images."""
