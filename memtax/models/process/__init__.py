"""What runs in a model's own interpreter."""
