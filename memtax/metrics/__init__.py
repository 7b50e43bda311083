"""The metrics, the pipeline that measures them, and the camera check."""
