"""The benchmark's cases: what to run, what can be reused, and the steps from a sample to its result."""
