"""Tells the memtax plugin where the benchmark suite is."""
