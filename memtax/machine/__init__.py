"""GPU slots, model processes and Slurm."""
