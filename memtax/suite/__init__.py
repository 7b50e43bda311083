"""Import paths of 0.1.0. The code is in `memtax.run`."""
