from memtax.models.hydra.adapter import HyDRA

__all__ = ["HyDRA"]
