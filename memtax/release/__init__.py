"""From the paper's released results to a project that ranks a new method beside them. A release is only read."""
