"""What the metrics' kernels share: resizing, batches, compiling and the libraries' settings."""
