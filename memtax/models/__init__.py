"""Adapters and the model process. This package needs only Python 3.10 and NumPy until a model loads."""
